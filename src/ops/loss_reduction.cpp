#include "ops/loss_reduction.h"

#include "ops/arithmetic.h"
#include "ops/precision.h"
#include "ops/sum.h"

namespace rushlight::ops {

LossReduction parse_reduction(std::string_view name) {
  if (name == "mean") return LossReduction::Mean;
  if (name == "sum") return LossReduction::Sum;
  check<ErrorKind::Value>(name == "none", "'", name,
                          "' is not a valid value for reduction: use 'none', 'mean' or 'sum'");
  return LossReduction::None;
}

Tensor reduce_loss(const Tensor& losses, LossReduction reduction, DType dtype, const Tensor& weights) {
  if (reduction == LossReduction::None) return in_dtype(losses, dtype);
  if (reduction == LossReduction::Sum) return in_dtype(sum(losses), dtype);
  return in_dtype(weights.defined() ? sum(losses) / sum(weights) : mean(losses), dtype);
}

}  // namespace rushlight::ops
