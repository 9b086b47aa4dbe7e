#pragma once

#include <cstdint>

namespace rushlight::cuda {

/// The windows along one dimension. Adaptive ones have no kernel.
struct PooledAxis {
  int64_t inputs, outputs;
  int64_t kernel, stride, padding, dilation;
  int64_t input_step, output_step;  ///< in vectors of channels
};

}  // namespace rushlight::cuda
