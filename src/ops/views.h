#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

extern const Op detach, permute, transpose, t, expand, select, narrow;

/// The gradient of a view that takes each element at most once: zeros, with `grad` where the view looks.
/// `args` are those of the call of `op`.
Tensor scatter_back(const Op& op, const Tensor& grad, Args args);

}  // namespace rushlight::ops
