// Sums over many rows that threads can divide without changing a bit of them. The rows fall into chunks by their
// number alone, each chunk leaves its share of the sums, and the shares are added in order.
#pragma once

#include <algorithm>
#include <bit>

#include "core/threads.h"

namespace rushlight::cpu {

/// How many chunks of `shortest` rows or more to make. A power of two divides evenly among the usual thread counts.
inline int64_t chunk_count(int64_t rows, int64_t shortest) {
  constexpr int64_t kMostChunks = 256;
  return static_cast<int64_t>(
      std::bit_floor(static_cast<uint64_t>(std::clamp<int64_t>(rows / shortest, 1, kMostChunks))));
}

/// Adds `count` shares, each `length` long, into the first.
inline void add_up_shares(double* shares, int64_t count, int64_t length) {
  parallel_for(length, grain_for(2 * count), [&](int64_t begin, int64_t end) {
    for (int64_t share = 1; share < count; ++share) {
      for (int64_t i = begin; i < end; ++i) shares[i] += shares[share * length + i];
    }
  });
}

}  // namespace rushlight::cpu
