#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

extern const Op matmul, linear, affine;

/// Each matrix transposed.
Tensor flipped(const Tensor& matrices);

}  // namespace rushlight::ops
