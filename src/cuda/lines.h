// How the kernels of cuda/device/lines.cuh share out the lines of a dense array.
#pragma once

#include "cuda/device/lines.h"
#include "cuda/jit/kernel.h"

namespace rushlight::cuda {

struct LinePlan {
  /// `lead` is the array that the kernel gives to its line.
  LinePlan(LineShape shape, DType dtype, const void* lead);

  const char* line;  ///< the name of the type
  DeviceKernel::Extent grid{};
  DeviceKernel::Extent block{};
};

}  // namespace rushlight::cuda
