// Batch norms that also add a tensor and apply ReLU. Only `compile` calls these.
#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

/// Each has the parameters and the results of the record without `fused_`, and then its own.
extern const Op fused_batch_norm_training, fused_batch_norm_inference, fused_batch_norm_backward;
extern const Op renormalize;

}  // namespace rushlight::ops
