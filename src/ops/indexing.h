#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

extern const Op pick, index_put, index_select, index_add, index_copy, index_fill, nonzero, nonzero_tuple;

/// `input[indices]`, where each index is a mask, holds integers, or is undefined to keep its dimension.
Tensor index_by(const Tensor& input, TensorList indices);

/// Raises unless the tensor that supplies values has the dtype of the one that gets them.
void check_same_dtype(const Tensor& input, const Tensor& source);

}  // namespace rushlight::ops
