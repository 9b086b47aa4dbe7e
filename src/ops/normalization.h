#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

extern const Op batch_norm, group_norm, instance_norm, layer_norm, rms_norm;

// The operators that have kernels. Each forward one also returns the `statistics` that its backward one reads: a
// float64 tensor of two rows, the means and the reciprocal standard deviations.
extern const Op batch_norm_training, batch_norm_inference, batch_norm_backward;
extern const Op group_norm_forward, group_norm_backward;
extern const Op layer_norm_forward, layer_norm_backward;

/// Raises unless the optional statistics and parameters have the shape and the dtype that the input needs.
void check_batch_norm(const Tensor& input, const Tensor& mean, const Tensor& variance, const Tensor& weight,
                      const Tensor& bias, bool training);

}  // namespace rushlight::ops
