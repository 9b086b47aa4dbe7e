#pragma once

#include "cpu/conv/problem.h"

namespace rushlight::cpu {

/// Any convolution, as matrix products whose patches are gathered a block at a time. For float, double and int64_t.
template <class T>
void convolve_directly(const ConvProblem<T>& problem);

}  // namespace rushlight::cpu
