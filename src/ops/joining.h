#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

extern const Op cat, stack;

/// Whether `cat` passes over this tensor. An empty vector joins tensors of any shape, along any dimension.
inline bool is_placeholder(const Tensor& tensor) { return tensor.dim() == 1 && tensor.numel() == 0; }

}  // namespace rushlight::ops
