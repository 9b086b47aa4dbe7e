#pragma once

#include <string>

#include "dispatch/op.h"

namespace rushlight::cpu {

/// Chooses the instruction set and registers every CPU kernel. Call it once, before any operator.
void initialize();

/// The vector instructions that the kernels use: "AVX512", "AVX2", "NEON" or "DEFAULT".
std::string instruction_set();

inline void implement(const Op& op, Kernel kernel) { register_kernel(op, DeviceType::CPU, kernel); }

/// Each file of kernels defines one of these, with the function that calls `implement` for them. `initialize` runs it.
struct KernelFamily {
  explicit KernelFamily(void (*implement_all)());
};

}  // namespace rushlight::cpu
