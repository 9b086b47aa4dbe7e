// Winograd's F(4x4, 3x3): a 3x3 convolution, or either gradient, with a quarter of the multiplications.
#pragma once

#include "cpu/conv/problem.h"

namespace rushlight::cpu {

bool winograd_can_compute(const ConvShape& shape);
/// Whether the multiplications saved outweigh the transforms.
bool winograd_pays(const ConvShape& shape);
void convolve_by_winograd(const ConvProblem<float>& problem);

}  // namespace rushlight::cpu
