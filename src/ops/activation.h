#pragma once

#include <numbers>

#include "dispatch/op.h"

namespace rushlight::ops {

extern const Op relu, threshold, threshold_backward, hardtanh, hardtanh_backward, hardsigmoid;
extern const Op leaky_relu, leaky_relu_in_place, leaky_relu_backward, elu, elu_in_place, elu_backward;
extern const Op exact_gelu, exact_gelu_backward, tanh_gelu, tanh_gelu_backward, silu, silu_backward;
extern const Op hardswish, hardswish_backward, hardshrink, softshrink, softplus, logsigmoid, scale_kept;
extern const Op hardsigmoid_backward, elu_result_backward, softplus_backward, mish, mish_backward;

/// GELU's approximation is x * sigmoid(kGeluLinear * x + kGeluCubic * x³), as (1 + tanh(u)) / 2 is sigmoid(2 u).
inline constexpr double kGeluLinear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
inline constexpr double kGeluCubic = 0.044715 * kGeluLinear;
/// The standard normal density at 0.
inline constexpr double kNormalPeak = std::numbers::inv_sqrtpi / std::numbers::sqrt2;

}  // namespace rushlight::ops
