#pragma once

#include "dispatch/op.h"

namespace rushlight::cuda {

/// Makes "cuda" a device that tensors can be on. It opens no library: that waits for the first use.
void initialize();

/// The kernel runs with its tensors' device current, and puts its work on the current stream. Its tensors are all on
/// that device, except for 0-d CPU tensors that it writes, or that a `Pointwise` or `Overwrites` record reads.
void implement(const Op& op, Kernel kernel);

/// Each file of kernels defines one of these, with the function that calls `implement` for them.
struct KernelFamily {
  explicit KernelFamily(void (*implement_all)());
};

/// Runs the CPU's kernel on copies of the arguments, and warns once for each operator. It serves the records that
/// have neither a kernel nor a composite, and kernels that decline a case.
Tensors through_cpu(const Launch& launch, Args args);
/// How often each operator has gone through the CPU, by name.
std::vector<std::pair<std::string, int64_t>> cpu_detours();

/// Registers the kernels, unless that has been done.
void register_kernels();

}  // namespace rushlight::cuda
