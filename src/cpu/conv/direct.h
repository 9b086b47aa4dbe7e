#pragma once

#include "cpu/conv/problem.h"

namespace rushlight::cpu {

/// Any convolution, as matrix products whose patches are gathered a block at a time. For float, double and int64_t.
template <class T>
void convolve_directly(const ConvProblem<T>& problem);

/// Of the weight for the output's pass, as `pack_directly` writes it.
PackedFormat direct_format(const ConvShape& shape);
void pack_directly(float* to, const ConvShape& shape, const float* weight);

}  // namespace rushlight::cpu
