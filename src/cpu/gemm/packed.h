// A right factor that is packed once and then used many times, such as a weight during inference.
#pragma once

#include "cpu/gemm/tiles.h"

namespace rushlight::cpu {

/// The rows of a right factor that a product takes at a time.
constexpr int64_t block_depth_for(int64_t depth) {
  constexpr int64_t kMostDepth = 256;
  return ceil_div(depth, ceil_div(depth, kMostDepth));
}

/// Where the panels lie: one block of rows after another, with no gaps. Any columns of a block are therefore one run of
/// memory, which can be fetched ahead, and the layout does not depend on how threads divide the work.
template <class T>
class PackedLayout {
 public:
  PackedLayout(int64_t depth, int64_t columns, int64_t block_depth)
      : depth_(depth), columns_(round_up(columns, width_)), block_depth_(block_depth) {}
  PackedLayout(int64_t depth, int64_t columns) : PackedLayout(depth, columns, block_depth_for(depth)) {}

  int64_t size() const { return depth_ * columns_; }

  /// `k` starts a block, and `column` a panel.
  Panels<T> panels(const T* packed, int64_t k, int64_t column) const {
    const int64_t rows = std::min(block_depth_, depth_ - k);
    return {const_cast<T*>(packed) + k * columns_ + column * rows, rows * width_};
  }

 private:
  int64_t width_ = tile_kernels<T>().width;
  int64_t depth_;
  int64_t columns_;
  int64_t block_depth_;
};

/// Writes what `Product::packed_b` takes: `PackedLayout(depth, columns).size()` elements. `from` is in memory.
void pack_right_factor(float* to, Matrix<float> from, int64_t depth, int64_t columns);

}  // namespace rushlight::cpu
