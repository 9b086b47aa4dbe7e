#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

/// The traits of a real function of each element.
inline constexpr uint32_t kElementary = Pointwise | FloatResult | InPlace;

extern const Op exp, exp2, expm1, log, log2, log10, log1p, sqrt, rsqrt, pow;
extern const Op tanh, tanh_backward, sigmoid, sigmoid_backward;

/// What the trait `FloatOnly` checks, for operators that are not pointwise.
void check_floating_input(const Tensor& input);

}  // namespace rushlight::ops
