// The records compare in int64, and so refuse uint64. These carry it there and back.
#pragma once

#include "ops/logic.h"
#include "ops/precision.h"

namespace rushlight::onnx {

/// A tensor whose elements are in the same order, and which the records can compare.
inline Tensor comparable(const Tensor& input) {
  if (!input.defined() || input.dtype() != DType::UInt64) return input;
  return ops::bitwise_xor(ops::to_dtype(input, DType::Int64), INT64_MIN);
}

/// The inverse, where `model` is the tensor that `comparable` was given.
inline Tensor restored(const Tensor& values, const Tensor& model) {
  if (model.dtype() != DType::UInt64) return values;
  return ops::to_dtype(ops::bitwise_xor(values, INT64_MIN), DType::UInt64);
}

/// The least value of a dtype, or with `is_highest` the greatest.
inline Scalar extreme_of(DType dtype, bool is_highest) {
  if (is_floating(dtype)) return (is_highest ? 1 : -1) * std::numeric_limits<double>::infinity();
  return visit(dtype, [&]<class T>() -> Scalar {
    if constexpr (std::is_integral_v<T>)
      return is_highest ? std::numeric_limits<T>::max() : std::numeric_limits<T>::lowest();
    else
      return 0;
  });
}

}  // namespace rushlight::onnx
