#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

extern const Op amax, amin, argmax, argmin, max, min, max_along, min_along;

/// As `argmax` reads its argument: None means every dimension.
inline DimSet one_or_all(std::optional<int64_t> dim, int64_t rank) {
  return DimSet::or_all(dim ? Ints(&*dim, 1) : Ints(), rank);
}

/// Raises for uint64, which kernels cannot compare: they compute in int64.
void check_is_ordered(DType dtype);

/// The gradient of values that were taken from `input` at `indices` along `dim`, none of them twice.
Tensor gradient_of_chosen(const Tensor& grad, const Tensor& input, int64_t dim, const Tensor& indices);

}  // namespace rushlight::ops
