// Putting kernels off, so that a compiler can see many before it runs any.
#pragma once

#include "dispatch/modes.h"
#include "dispatch/node.h"

namespace rushlight {

// Kernels that touch fewer elements keep the host's lock: they take a few microseconds, and getting the lock back
// from a busy Python thread takes milliseconds.
inline constexpr int64_t kElementsWorthUnlocking = 32768;

/// The threads that now put launches off.
inline constinit std::atomic<int32_t> backlogs_in_use{0};

/// The launches that a thread has put off. While `modes.backlog` names one, `call` offers it each launch.
class Backlog : public Debt {
 public:
  /// Notes a launch that fills new `results`, or else, if `is_in_place`, writes to its first argument. False if the
  /// caller must launch the kernel after all, in which case everything earlier has run.
  virtual bool note(const Op& op, Args args, TensorList results, bool is_in_place) = 0;
  /// Runs what has been noted. `pay` does too, when the reason is that someone needs a value.
  virtual void flush() = 0;
  /// For the autograd nodes that are made meanwhile.
  virtual Ref<BackwardScope> backward_scope() = 0;
  /// For the tensors that they save: null, or where the values are to be had.
  virtual Ref<PackedTensor> follow_saved(const Tensor& saved) = 0;

 protected:
  Backlog() = default;
  ~Backlog() = default;
};

/// Whether the kernel checks these values: its record says so, or it may be given indices.
bool may_raise(const Op& op, Args args, TensorList results);

/// Call it before reading or changing state that kernels depend on and that is not a tensor, such as a generator's.
inline void pay_backlog() {
  if (modes.backlog != nullptr) modes.backlog->flush();
}

}  // namespace rushlight
