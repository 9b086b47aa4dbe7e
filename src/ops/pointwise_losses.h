#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

extern const Op binary_cross_entropy_with_logits;
/// The loss of each element, with no weight and no reduction.
extern const Op squared_error, huber, huber_backward, probability_entropy, logit_entropy;

}  // namespace rushlight::ops
