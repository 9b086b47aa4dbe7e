#pragma once

#include <utility>

#include "core/function_ref.h"
#include "dispatch/op.h"

namespace rushlight {

/// Sees every operator call on its thread, nested ones included, so that a mode needs no list of operators.
class Interceptor {
 public:
  Interceptor() = default;
  Interceptor(const Interceptor&) = delete;
  Interceptor& operator=(const Interceptor&) = delete;
  virtual ~Interceptor() = default;

  /// `proceed` makes the call, with these arguments or others.
  virtual Tensors intercept(const Op& op, Args args, FunctionRef<Tensors(Args)> proceed) = 0;
};

struct Modes {
  bool grad_enabled = true;
  Interceptor* interceptor = nullptr;
};

inline constinit thread_local Modes modes;

/// Turns the recording of gradients on or off until the end of the scope.
class GradMode {
 public:
  explicit GradMode(bool enabled) : previous_(std::exchange(modes.grad_enabled, enabled)) {}
  GradMode(const GradMode&) = delete;
  GradMode& operator=(const GradMode&) = delete;
  ~GradMode() { modes.grad_enabled = previous_; }

 private:
  bool previous_;
};

}  // namespace rushlight
