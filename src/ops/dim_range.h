#pragma once

#include "core/shape.h"

namespace rushlight::ops {

/// `first`, `first + 1`, ... up to `end`.
inline Dims dims_between(int64_t first, int64_t end) {
  Dims dims;
  for (int64_t dim = first; dim < end; ++dim) dims.push_back(dim);
  return dims;
}

}  // namespace rushlight::ops
