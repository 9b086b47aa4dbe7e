#pragma once

#include <memory>

#include "core/tensor.h"

namespace rushlight::distributed {

class ProcessGroup;

/// Batch normalisation in training, over the batches of all ranks together. They may differ in size, or be empty.
/// All tensors but the input are optional. The result can be differentiated once, by all ranks together.
Tensor synchronized_batch_norm(const std::shared_ptr<ProcessGroup>& group, const Tensor& input,
                               const Tensor& running_mean, const Tensor& running_var, const Tensor& weight,
                               const Tensor& bias, double momentum, double eps);

}  // namespace rushlight::distributed
