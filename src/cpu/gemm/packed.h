// A right factor that is packed once and then used many times, such as a weight during inference.
#pragma once

#include "cpu/gemm/tiles.h"

namespace rushlight::cpu {

/// One thread's part of a product.
struct ProductShare {
  struct Range {
    int64_t begin;
    int64_t size;

    int64_t end() const { return begin + size; }
  };

  Range rows;
  Range columns;
  Range depth;
};

/// The rows of a right factor that a product takes at a time. Blocks twice as deep, and so narrower, are 3% faster, but
/// only if the right factor is ready packed and the left one need not be gathered again for each.
constexpr int64_t block_depth_for(int64_t depth, bool is_packed, bool gathers_left) {
  const int64_t most = is_packed && !gathers_left ? 512 : 256;
  return ceil_div(depth, ceil_div(depth, most));
}

/// Of a product, or of a share of it with this depth. A factor that is ready packed has fixed blocks.
template <class T>
int64_t block_depth_of(const Product<T>& product, int64_t depth) {
  const bool is_packed = product.packed_b != nullptr;
  return block_depth_for(is_packed ? product.k : depth, is_packed, product.a.gathered != nullptr);
}

/// Where the panels lie: one block of rows after another, with no gaps. Any columns of a block are therefore one run of
/// memory, which can be fetched ahead, and the layout does not depend on how threads divide the work.
template <class T>
class PackedLayout {
 public:
  PackedLayout(int64_t depth, int64_t columns, int64_t block_depth)
      : depth_(depth), columns_(round_up(columns, width_)), block_depth_(block_depth) {}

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

/// A packed factor has one cache line after its panels, which starts with a flag.
inline constexpr int64_t kFlagFloats = 16;
inline int64_t packed_factor_size(int64_t depth, int64_t columns) {
  return PackedLayout<float>(depth, columns, depth).size() + kFlagFloats;
}
inline bool is_all_finite(const float* packed, int64_t depth, int64_t columns) {
  return packed[packed_factor_size(depth, columns) - kFlagFloats] != 0;
}

/// Writes what `Product::packed_b` takes, for products whose left factor is gathered or is not. `from` is in memory.
void pack_right_factor(float* to, Matrix<float> from, int64_t depth, int64_t columns, bool gathers_left);

}  // namespace rushlight::cpu
