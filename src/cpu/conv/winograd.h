// Winograd's F(4x4, 3x3): a 3x3 convolution, or either gradient, with a quarter of the multiplications.
#pragma once

#include "cpu/conv/problem.h"

namespace rushlight::cpu {

bool winograd_can_compute(const ConvShape& shape);
/// Whether the multiplications saved outweigh the transforms.
bool winograd_pays(const ConvShape& shape);
void convolve_by_winograd(const ConvProblem<float>& problem);

/// The floats in transformed filters, which `pack_for_winograd` writes for the output's pass.
int64_t winograd_packed_size(const ConvShape& shape);
void pack_for_winograd(float* to, const ConvShape& shape, const float* weight);

}  // namespace rushlight::cpu
