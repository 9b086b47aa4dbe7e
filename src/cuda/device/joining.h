#pragma once

#include <cstdint>

namespace rushlight::cuda {

constexpr int kJoinThreads = 256;
constexpr int kJoinDepth = 4;
constexpr int kMostPieces = 128;

/// Dense rows, which become some columns of the target. Everything counts units of up to 16 bytes.
struct Piece {
  const void* source;
  uint32_t first_block;
  uint32_t first_column;
  uint32_t width;
  uint32_t units;
};

struct JoinParameters {
  void* target;
  uint32_t row;
  int32_t count;
  Piece pieces[kMostPieces];
};

}  // namespace rushlight::cuda
