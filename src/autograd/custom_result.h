#pragma once

#include "core/tensor.h"

namespace rushlight::autograd {

/// The tensor that the caller of a user's Function gets for a result, with no history yet. A tensor that the caller
/// already has cannot be given a new one, so another that shares its memory stands for it.
Tensor fresh_result(const Tensor& result, TensorList inputs);

}  // namespace rushlight::autograd
