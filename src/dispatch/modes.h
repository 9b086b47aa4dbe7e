#pragma once

#include <utility>

#include "core/function_ref.h"
#include "dispatch/op.h"

namespace rushlight {

class Backlog;

enum class CallForm : uint8_t { Plain, InPlace, Out };

/// Sees every operator call on its thread, nested ones included, so that a mode needs no list of operators.
class Interceptor {
 public:
  Interceptor() = default;
  Interceptor(const Interceptor&) = delete;
  Interceptor& operator=(const Interceptor&) = delete;
  virtual ~Interceptor() { set_active(false); }

  /// Joins or leaves this thread's chain of interceptors, in which the newest sees a call first.
  void set_active(bool active);
  /// Passes a call through this interceptor and the rest of the chain, and then to `run`.
  Tensors offer(const Op& op, Args args, CallForm form, FunctionRef<Tensors(Args)> run);

 private:
  /// `proceed` makes the call, with these arguments or others.
  virtual Tensors intercept(const Op& op, Args args, CallForm form, FunctionRef<Tensors(Args)> proceed) = 0;

  Interceptor* next_ = nullptr;
};

struct Modes {
  bool grad_enabled = true;
  /// Whether calls are steps of an operator or of its gradient, rather than the user's. Only kept up for autocast.
  bool is_inside_operator = false;
  Interceptor* interceptor = nullptr;
  /// While this is set, kernels are put off (`backlog.h`).
  Backlog* backlog = nullptr;
};

inline constinit thread_local Modes modes;

/// Sets one of the modes until the end of the scope.
template <bool Modes::* Flag>
class ScopedMode {
 public:
  explicit ScopedMode(bool value) : previous_(std::exchange(modes.*Flag, value)) {}
  ScopedMode(const ScopedMode&) = delete;
  ScopedMode& operator=(const ScopedMode&) = delete;
  ~ScopedMode() { modes.*Flag = previous_; }

 private:
  bool previous_;
};

using GradMode = ScopedMode<&Modes::grad_enabled>;
using InsideOperator = ScopedMode<&Modes::is_inside_operator>;

}  // namespace rushlight
