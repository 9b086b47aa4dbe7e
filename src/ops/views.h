#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

extern const Op detach, permute, transpose, t, expand, select, narrow, diagonal, unfold, movedim;

/// Turns an index that may count from the end of dimension `dim` into 0..size-1.
inline int64_t wrap_index(int64_t index, int64_t dim, int64_t size) {
  check<ErrorKind::Index>(index >= -size && index < size, "index ", index, " is out of bounds for dimension ", dim,
                          " with size ", size);
  return index < 0 ? index + size : index;
}

/// The gradient of a view that takes each element at most once: zeros, with `grad` where the view looks.
/// `args` are those of the call of `op`.
Tensor scatter_back(const Op& op, const Tensor& grad, Args args);

}  // namespace rushlight::ops
