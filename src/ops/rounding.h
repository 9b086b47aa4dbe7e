#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

extern const Op floor, ceil, trunc, round;

double largest_finite(DType floating_dtype);

}  // namespace rushlight::ops
