#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

/// Their points are `[batch, count, coordinates]`. The second gives the gradient of `x1`.
extern const Op row_distances, row_distances_backward;

}  // namespace rushlight::ops
