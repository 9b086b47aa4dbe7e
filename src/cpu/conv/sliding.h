// Convolutions in which a channel of the result reads few channels: depthwise layers, narrow groups, and stems.
//
// A matrix product would spend longer on gathering their patches than on multiplying them. Here a vector holds adjacent
// channels of the result, and a tile is eight such vectors along a row. Each vector that is loaded from the source
// meets, in registers, all the taps of a kernel row that see it. Activations are read where they lie.
#pragma once

#include "cpu/conv/problem.h"

namespace rushlight::cpu {

bool can_slide(const ConvShape& shape);
/// For a layer with few channels in a group: whether this is quicker than gathering patches, and than oneDNN.
bool suits_sliding(const ConvShape& shape);
bool sliding_pays(const ConvShape& shape, ConvPass pass);

/// Any pass. The bits of the result do not depend on the number of threads.
void convolve_by_sliding(const ConvProblem<float>& problem);

/// Of the weight for the output's pass, as `pack_for_sliding` writes it.
PackedFormat sliding_format(const ConvShape& shape);
void pack_for_sliding(float* to, const ConvShape& shape, const float* weight);

}  // namespace rushlight::cpu
