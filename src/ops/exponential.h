#pragma once

#include "ops/elementwise.h"

namespace rushlight::ops {

extern const Op exp, exp2, expm1, log, log2, log10, log1p, sqrt, rsqrt, pow;
extern const Op tanh, tanh_backward, sigmoid, sigmoid_backward;
extern const Op logaddexp, logaddexp2, clamped_logit, xlogy, xlog1py;

}  // namespace rushlight::ops
