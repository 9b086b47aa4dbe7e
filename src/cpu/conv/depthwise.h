// The output of a convolution that filters each channel by itself, vectorised over the channels.
#pragma once

#include "cpu/conv/problem.h"

namespace rushlight::cpu {

inline bool is_depthwise(const ConvShape& shape) {
  return shape.groups > 1 && shape.in_channels == shape.groups && shape.out_channels == shape.groups;
}

inline int64_t depthwise_packed_size(const ConvShape& shape) { return shape.taps() * shape.groups; }
void pack_depthwise(float* to, const ConvShape& shape, const float* weight);
/// `problem` has a packed weight and an epilogue.
void convolve_depthwise(const ConvProblem<float>& problem);

}  // namespace rushlight::cpu
