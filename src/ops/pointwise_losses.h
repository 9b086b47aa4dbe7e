#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

extern const Op mse_loss, l1_loss, smooth_l1_loss, huber_loss, binary_cross_entropy, binary_cross_entropy_with_logits;
/// The loss of each element, with no weight and no reduction.
extern const Op squared_error, huber, huber_backward, probability_entropy, logit_entropy;

}  // namespace rushlight::ops
