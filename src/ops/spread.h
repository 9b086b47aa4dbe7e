#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

extern const Op var, var_mean, moments, norm, euclidean_norm;

/// `numerator / divisor`, but 0 with no gradient of any order where the divisor is 0.
Tensor quotient_or_zero(const Tensor& numerator, const Tensor& divisor);

}  // namespace rushlight::ops
