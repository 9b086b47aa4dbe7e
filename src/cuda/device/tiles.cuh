// The pointwise loop for operands that disagree about the innermost axis. A block takes a square of the first two axes,
// and turns the crosswise inputs in shared memory, so that every access to global memory is coalesced.
#pragma once

#include "cuda/device/sweep.cuh"

namespace rushlight::cuda {

constexpr int kTileDepth = kTileSide / kTileRows;

template <class Body, class Index>
struct TileSite : Site<Body, Index, 1, kTileDepth> {
  using Base = Site<Body, Index, 1, kTileDepth>;

  Offsets<Body, Index> corner;
  int columns;
  int rows;

  template <int Operand, class T, Reach How>
  Batch<T, 1, kTileDepth> load() const {
    if constexpr (How == Reach::Crosswise) {
      // The odd width spreads a column over all banks.
      __shared__ T tile[kTileSide][kTileSide + 1];
      const Stepper& operand = this->p.operands[Operand];
      const T* first = reinterpret_cast<const T*>(operand.origin) + corner.of[Operand];
      const Index row = lesser<int>(threadIdx.x, rows - 1);
#pragma unroll
      for (int slot = 0; slot < kTileDepth; ++slot) {
        const int column = threadIdx.y + slot * kTileRows;
        tile[column][threadIdx.x] = first[lesser(column, columns - 1) * static_cast<Index>(operand.steps[0]) +
                                          row * static_cast<Index>(operand.steps[1])];
      }
      __syncthreads();
      Batch<T, 1, kTileDepth> batch;
#pragma unroll
      for (int slot = 0; slot < kTileDepth; ++slot) batch[slot][0] = tile[threadIdx.x][threadIdx.y + slot * kTileRows];
      return batch;
    } else {
      return Base::template load<Operand, T, How>();
    }
  }
};

template <class Body, class Index>
struct Tiles {
  using Parameters = LoopParameters<Body>;
  static constexpr int kMostThreads = kTileSide * kTileRows;

  static void run(const Parameters& p) {
    const Index width = p.walk.axes[0].size;
    const Index height = p.walk.axes[1].size;
    const uint32_t across = (width + kTileSide - 1) / kTileSide;
    const uint32_t down = (height + kTileSide - 1) / kTileSide;
    const Index left = static_cast<Index>(blockIdx.x % across) * kTileSide;
    const Index top = static_cast<Index>(blockIdx.x / across % down) * kTileSide;

    TileSite<Body, Index> site{{p}};
    site.columns = lesser<Index>(width - left, kTileSide);
    site.rows = lesser<Index>(height - top, kTileSide);
    site.corner.template advance<2, kMostAxes - 2, 1>(p, p.walk.rank - 2, blockIdx.x / across / down);
    site.corner.move_along(p, 0, left);
    site.corner.move_along(p, 1, top);
#pragma unroll
    for (int slot = 0; slot < kTileDepth; ++slot) {
      const int column = threadIdx.x;
      const int row = threadIdx.y + slot * kTileRows;
      site.has[slot] = column < site.columns && row < site.rows;
      site.offsets[slot] = site.corner;
      site.offsets[slot].move_along(p, 0, lesser(column, site.columns - 1));
      site.offsets[slot].move_along(p, 1, lesser(row, site.rows - 1));
    }
    Body::run(site);
  }
};

}  // namespace rushlight::cuda
