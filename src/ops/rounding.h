#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

extern const Op floor, ceil, trunc, round;

/// The gradient rule of an operator whose result does not follow small changes in its input.
Tensor flat_gradient(const Tensor& grad);

double largest_finite(DType floating_dtype);

}  // namespace rushlight::ops
