#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

/// `arange(start, end, step, dtype, device)`, and so on.
extern const Op arange, linspace, eye;

/// The int64 values from `start` up to `end`, on `model`'s device.
Tensor counting(int64_t start, int64_t end, const Tensor& model);

}  // namespace rushlight::ops
