// Operator calls and kernels, as a profiler hears of them.
#pragma once

#include "core/observer.h"
#include "dispatch/op.h"

namespace rushlight {

/// Opens the span of a call, whose name is the operator's between `prefix` and `suffix`.
void open_call(Span& span, std::string_view prefix, const Op& op, std::string_view suffix, Args args);

Tensors run_observed(const Kernel& kernel, const Launch& launch, Args args, Device device);

/// How every kernel is run.
[[gnu::always_inline]] inline Tensors run_kernel(const Kernel& kernel, const Launch& launch, Args args, Device device) {
  if (is_observed(Spans | KernelTime)) [[unlikely]] {
    return run_observed(kernel, launch, args, device);
  }
  return kernel(launch, args);
}

struct KernelTotals {
  int64_t nanoseconds = 0;
  int64_t launches = 0;
};

/// Adds up the time that all threads spend within kernels while `work` runs. It records nothing else, so it adds only
/// two readings of the clock to a launch. For a GPU, that is the time to queue the kernels.
KernelTotals kernel_time(FunctionRef<void()> work);

}  // namespace rushlight
