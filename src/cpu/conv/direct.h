#pragma once

#include "cpu/conv/problem.h"

namespace rushlight::cpu {

/// Any convolution, as matrix products whose patches are gathered a block at a time. For float, double and int64_t.
template <class T>
void convolve_directly(const ConvProblem<T>& problem);

/// The floats in a packed weight, which `pack_directly` writes for the output's pass; 0 if packing would gain nothing.
int64_t direct_packed_size(const ConvShape& shape);
void pack_directly(float* to, const ConvShape& shape, const float* weight);

}  // namespace rushlight::cpu
