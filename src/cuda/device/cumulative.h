#pragma once

#include <cstdint>

namespace rushlight::cuda {

constexpr int kScanThreads = 128;
/// A thread takes this many consecutive elements at a time.
constexpr int kScanRun = 4;

/// The arrays are `[lines / inner, length, inner]`. Each line is cut into segments, which are scanned side by side.
struct ScanParameters {
  const void* in;
  void* out;
  int64_t* indices;
  void* totals;  ///< of the segments
  int64_t lines, length, inner;
  int64_t segment_length;
  bool from_end;
  bool only_totals;
};

}  // namespace rushlight::cuda
