#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

extern const Op amax, amin, aminmax, argmax, argmin, max, min, max_along, min_along;

/// As `argmax` reads its argument: None means every dimension.
inline DimSet one_or_all(std::optional<int64_t> dim, int64_t rank) {
  return DimSet::or_all(dim ? Ints(&*dim, 1) : Ints(), rank);
}

/// Raises for uint64, which kernels cannot compare: they compute in int64.
void check_is_ordered(DType dtype);

/// Raises if `dim` has size 0.
void check_has_choices(const Tensor& input, int64_t dim);

/// The gradient of an operator whose results are elements along `dim`, none of them twice, and their saved indices.
Tensor give_to_chosen(const Backward& b, const Tensor& input, int64_t dim);

}  // namespace rushlight::ops
