#pragma once

#include "cuda/device/joining.h"
#include "cuda/device/tables.cuh"

namespace rushlight::cuda {

template <class Unit>
struct JoinRows {
  using Parameters = JoinParameters;
  static constexpr int kMostThreads = kJoinThreads;

  static void run(const Parameters& p) {
    const Piece piece = entry_of_block(p.pieces, p.count);
    const uint32_t first = (blockIdx.x - piece.first_block) * (kJoinThreads * kJoinDepth) + threadIdx.x;
    Vector<Unit, 1> units[kJoinDepth];
#pragma unroll
    for (int slot = 0; slot < kJoinDepth; ++slot) {
      const uint32_t index = first + slot * kJoinThreads;
      if (index < piece.units) units[slot] = Vector<Unit, 1>::load(static_cast<const Unit*>(piece.source) + index);
    }
#pragma unroll
    for (int slot = 0; slot < kJoinDepth; ++slot) {
      const uint32_t index = first + slot * kJoinThreads;
      const uint32_t place = index / piece.width * p.row + piece.first_column + index % piece.width;
      if (index < piece.units) units[slot].store(static_cast<Unit*>(p.target) + place);
    }
  }
};

}  // namespace rushlight::cuda
