#pragma once

#include "core/tensor.h"

namespace rushlight::ops {

/// What becomes of a loss's elements.
enum class LossReduction : uint8_t { None, Mean, Sum };

/// Raises unless `name` is "none", "mean" or "sum".
LossReduction parse_reduction(std::string_view name);

/// The mean divides by the sum of `weights` if there are any. The result has `dtype`.
Tensor reduce_loss(const Tensor& losses, LossReduction reduction, DType dtype, const Tensor& weights = {});

}  // namespace rushlight::ops
