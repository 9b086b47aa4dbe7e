// Counts of floating-point operations for records' `flops`. A multiplication and an addition count as two, and a count
// is that of the plain method, whatever a kernel saves.
#pragma once

#include "dispatch/op.h"

namespace rushlight::ops::flops {

inline double elements(const Tensor& tensor) { return tensor.defined() ? static_cast<double>(tensor.numel()) : 0; }

/// Each element of `sums` is a sum over all that `weight` has for one index of its first dimension.
inline double weighted_sums(const Tensor& sums, const Tensor& weight) {
  return 2 * elements(sums) * static_cast<double>(product(weight.sizes().from(1)));
}

/// Of an operator whose second argument is such a weight.
inline double layer(Args args, TensorList results) { return weighted_sums(results[0], args[1].tensor()); }

/// Of a product that sums over the last dimension of the first argument.
inline double matrix_product(Args args, TensorList results) {
  return 2 * elements(results[0]) * static_cast<double>(args[0].tensor().size(-1));
}

/// So many for each element of the first argument, which may be a list.
template <int Count>
double per_element(Args args, TensorList /*results*/) {
  double total = 0;
  for (const Tensor& tensor : args[0].tensors()) total += Count * elements(tensor);
  return total;
}

}  // namespace rushlight::ops::flops
