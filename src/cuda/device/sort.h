#pragma once

#include <cstdint>

namespace rushlight::cuda {

/// One block sorts at most this many entries.
constexpr int kSortTile = 2048;
constexpr int kMergeThreads = 128;
/// A thread makes this many consecutive entries of a merged run.
constexpr int kMergeRun = 8;

/// Each line of entries is a row of sorted runs, `span` apart. Only the first `kept` entries of a run are there.
struct SortParameters {
  const void* from;  ///< the elements, or the entries that are to be merged
  void* to;
  int64_t lines, length;
  int64_t span, kept;
  bool descending;
};

}  // namespace rushlight::cuda
