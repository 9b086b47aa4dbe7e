#pragma once

#include "core/tensor.h"

namespace rushlight::cpu {

/// A new dense tensor of this one's shape and dtype, in which neighbours along `dim` lie side by side.
inline Tensor empty_with_innermost(const Tensor& model, int64_t dim) {
  Dims shape(model.sizes());
  shape[dim] = 1;
  Dims strides = contiguous_strides(shape);
  for (int64_t& stride : strides) stride *= model.size(dim);
  strides[dim] = 1;
  return Tensor::empty_strided(model.sizes(), strides, model.dtype());
}

}  // namespace rushlight::cpu
