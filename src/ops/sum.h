#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

extern const Op sum, sum_to_size, mean, prod, count_nonzero, any, all;

/// The shape that is left after reducing `dims`.
Dims reduced_shape(Ints sizes, DimSet dims, bool keepdim);
/// How many elements go into each result.
int64_t reduced_length(Ints sizes, DimSet dims);
/// The uninitialised result of reducing `dims`.
Tensor empty_reduced(const Tensor& input, DimSet dims, bool keepdim, DType dtype);
/// A reduction's result, or its gradient, as a view that broadcasts against the input.
Tensor restore_dims(const Tensor& reduced, Ints input_sizes, DimSet dims);

/// The dtype of a sum or a product: the one asked for, or else the input's, with int64 for integers and bools.
DType total_dtype(const Tensor& input, std::optional<DType> dtype);

/// As `any` and `all` read their argument: None means every dimension, and an empty list means none.
inline DimSet tested_dims(std::optional<Ints> dim, int64_t rank) {
  return dim ? DimSet(*dim, rank) : DimSet::or_all({}, rank);
}

}  // namespace rushlight::ops
