#include "ops/activation.h"

#include "ops/logic.h"

namespace rushlight::ops {

const Op relu{{
    .signature = "relu(Tensor input)",
    .doc = "max(input, 0).",
    .traits = Pointwise | NoBool | InPlace,
    .saves = "result",
    .gradient = [](const Backward& b) { return threshold_backward(b.grad(), b.result(), 0); },
}};

const Op threshold_backward{{
    .signature = "_threshold_backward(Tensor grad, Tensor input, Scalar threshold)",
    .traits = Pointwise | FloatOnly | Internal,
    .composite = [](const Tensor& grad, const Tensor& input, Scalar limit) { return where(input <= limit, 0, grad); },
}};

}  // namespace rushlight::ops
