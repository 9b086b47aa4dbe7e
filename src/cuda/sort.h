#pragma once

#include "cuda/runtime/memory.h"

namespace rushlight::cuda {

/// For each element of a dense matrix, a pair of integers of `dtype`: an index within the row, and that element's key.
struct Ranking {
  Scratch entries;
  DType dtype;
};

/// Sorts each row stably, as far as the first `kept` entries. NaN ranks above every number.
Ranking rank_rows(const void* elements, DType dtype, int64_t rows, int64_t length, int64_t kept, bool descending);

}  // namespace rushlight::cuda
