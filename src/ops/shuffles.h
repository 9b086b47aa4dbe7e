#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

/// `(input, arrangement, factors, order, size)`: splits the dimensions into `factors`, permutes those, and merges them
/// into `size`. Views and a reshape would do the same, but lose a hidden layout.
extern const Op regroup;

inline Dims permuted(Ints values, Ints order) {
  Dims result;
  for (const int64_t dim : order) result.push_back(values[dim]);
  return result;
}

/// The strides of the same elements once each dimension is split into some of the `factors`, none of which is zero.
inline Dims split_strides(Ints sizes, Ints strides, Ints factors) {
  Dims result(factors.size(), 0);
  int64_t next = factors.size();
  for (int64_t dim = sizes.size() - 1; dim >= 0; --dim) {
    for (int64_t covered = 1; covered < sizes[dim]; covered *= factors[next]) result[--next] = strides[dim] * covered;
  }
  return result;
}

}  // namespace rushlight::ops
