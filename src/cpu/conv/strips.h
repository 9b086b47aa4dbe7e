// The output of a convolution with few input channels, such as the first layer of a network.
//
// Its patches are made of runs too short to copy quickly. So the input rows under one output row are interleaved, pixel
// by pixel, into a strip. There each patch is a single run that overlaps the next, and the product reads it in place.
#pragma once

#include "cpu/conv/problem.h"

namespace rushlight::cpu {

bool suits_strips(const ConvShape& shape);
int64_t strips_packed_size(const ConvShape& shape);
void pack_for_strips(float* to, const ConvShape& shape, const float* weight);
void convolve_by_strips(const ConvProblem<float>& problem);

}  // namespace rushlight::cpu
