// The vector code under the matrix product.
//
// The right factor is packed into panels: strips of `width` columns, stored row by row and padded with zeros. A few
// rows of the left factor, which stay in the L1 cache, then meet each panel in turn, with their sums in registers.
#pragma once

#include <algorithm>

#include "core/shape.h"
#include "cpu/gemm/gemm.h"

namespace rushlight::cpu {

/// The most rows in a tile. With two vectors a row (four, given 32 registers), the sums fill the register file.
inline constexpr int64_t kTileRows = 6;

/// The height of the next tile. The last few share the shortfall, as a tile of one or two rows would wait on latency.
constexpr int64_t next_tile_rows(int64_t remaining) {
  return remaining >= kTileRows * kTileRows ? kTileRows : ceil_div(remaining, ceil_div(remaining, kTileRows));
}

template <class T>
struct Panels {
  T* data;
  int64_t stride;  ///< from one panel to the next
  /// Optional: as many panels, with no gaps, that will be used next and are fetched while these are.
  const T* next = nullptr;
};

template <class T>
struct TileKernels {
  int64_t width;
  /// Packs `depth` rows and `columns` columns of a matrix that is in memory.
  void (*pack)(Panels<T> to, Matrix<T> from, int64_t depth, int64_t columns);
  /// A product with a packed right factor, and a left one that is in memory. `b` stands for the product's own.
  void (*multiply)(const Product<T>& product, Panels<T> b);
  T (*dot)(const T* a, const T* b, int64_t count);
  void (*finish)(const Epilogue<T>& epilogue, T* sums, int64_t stride, int64_t rows, int64_t columns);

  /// One cache line more than is needed, so that the panels do not all start in the same cache set.
  int64_t panel_stride(int64_t depth) const { return depth * width + 64 / static_cast<int64_t>(sizeof(T)); }
};

/// For float and double, in the best instruction set that the processor has.
template <class T>
const TileKernels<T>& tile_kernels();
template <>
const TileKernels<float>& tile_kernels();
template <>
const TileKernels<double>& tile_kernels();

}  // namespace rushlight::cpu
