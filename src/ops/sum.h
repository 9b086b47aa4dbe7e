#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

extern const Op sum, sum_to_size;

/// The shape that is left after reducing `dims`.
Dims reduced_shape(Ints sizes, DimSet dims, bool keepdim);
/// A reduction's result, or its gradient, as a view that broadcasts against the input.
Tensor restore_dims(const Tensor& reduced, Ints input_sizes, DimSet dims);

}  // namespace rushlight::ops
