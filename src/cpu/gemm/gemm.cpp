#include "cpu/gemm/gemm.h"

#include <atomic>
#include <cmath>
#include <cstring>
#include <limits>

#include "core/allocator.h"
#include "core/threads.h"
#include "cpu/gemm/epilogue.h"
#include "cpu/gemm/packed.h"
#include "cpu/gemm/skipping.h"
#include "cpu/gemm/thin.h"

namespace rushlight::cpu {
namespace {

// A packed block of the right factor takes about half of the smallest L2 cache in use, 512 KB.
constexpr int64_t kBlockBytes = 256 << 10;
// One that is ready packed needs no room for its source.
constexpr int64_t kReadyBlockBytes = 384 << 10;
// Rows of the left factor that are gathered or packed at a time.
constexpr int64_t kBandRows = 8 * kTileRows;
// Multiply-adds that repay waking one more thread, and below which packing costs more than it saves.
constexpr double kWorkForAThread = 1 << 17;
constexpr double kWorkForPacking = 512;

using Range = ProductShare::Range;

/// Part `index` of `parts` nearly equal ones, which start at multiples of `unit`.
Range part_of(int64_t total, int64_t unit, int64_t parts, int64_t index) {
  const int64_t units = ceil_div(total, unit);
  const int64_t begin = units * index / parts * unit;
  return {begin, std::min(total, units * (index + 1) / parts * unit) - begin};
}

/// One thread's share of a product.
template <class T>
class BlockedProduct {
 public:
  BlockedProduct(const Product<T>& product, Range rows, Range columns, Range depth)
      : product_(product),
        rows_(rows),
        columns_(columns),
        depth_(depth),
        block_depth_(block_depth_of(product, depth.size)) {
    const bool is_packed = product.packed_b != nullptr;
    const int64_t widest =
        std::min<int64_t>((is_packed ? kReadyBlockBytes : kBlockBytes) / sizeof(T) / block_depth_, kMostColumns);
    block_columns_ = round_up(ceil_div(columns.size, ceil_div(columns.size, widest)), kernels_.width);
    const int64_t panels_size = is_packed ? 0 : block_columns_ / kernels_.width * kernels_.panel_stride(block_depth_);
    memory_ = Allocation::of<T>(panels_size + (kBandRows + kTileRows) * std::max(band_stride(), block_columns_));
    panels_ = {memory_.data<T>(), kernels_.panel_stride(block_depth_)};
    band_ = memory_.data<T>() + panels_size;
  }

  void run() const {
    for (int64_t j = 0; j < columns_.size; j += block_columns_) {
      const Range columns{columns_.begin + j, std::min(block_columns_, columns_.size - j)};
      for (int64_t k = 0; k < depth_.size; k += block_depth_) {
        const Range depth{depth_.begin + k, std::min(block_depth_, depth_.size - k)};
        if (product_.packed_b == nullptr) pack_right(depth, columns);
        Product<T> block = product_;
        block.n = columns.size;
        block.k = depth.size;
        if (block.bias != nullptr) block.bias += columns.begin;
        block.accumulates = product_.accumulates || k > 0;
        if (depth.end() < depth_.end()) block.epilogue = nullptr;
        multiply_block(block, depth, columns.begin, product_.packed_b != nullptr ? ready(depth, columns) : panels_);
      }
    }
  }

 private:
  static constexpr int64_t kMostColumns = 1024;

  int64_t band_stride() const { return round_up(block_depth_, 16) + 16; }

  Panels<T> ready(Range depth, Range columns) const {
    const PackedLayout<T> layout(product_.k, product_.n, block_depth_);
    Panels<T> panels = layout.panels(product_.packed_b, depth.begin, columns.begin);
    if (depth.end() < depth_.end()) {
      panels.next = layout.panels(product_.packed_b, depth.end(), columns.begin).data;
    } else if (columns.end() < columns_.end()) {
      panels.next = layout.panels(product_.packed_b, depth_.begin, columns.end()).data;
    }
    return panels;
  }

  void pack_right(Range depth, Range columns) const {
    if (product_.b.gathered == nullptr) {
      kernels_.pack(panels_, product_.b.from(depth.begin, columns.begin), depth.size, columns.size);
      return;
    }
    constexpr int64_t kRows = 16;  // few enough to be packed from the L1 cache
    for (int64_t k = 0; k < depth.size; k += kRows) {
      const int64_t rows = std::min(kRows, depth.size - k);
      product_.b.gathered->gather(band_, block_columns_, depth.begin + k, rows, columns.begin, columns.size);
      kernels_.pack({panels_.data + k * kernels_.width, panels_.stride}, {band_, block_columns_}, rows, columns.size);
    }
  }

  void multiply_block(Product<T> block, Range depth, int64_t column, Panels<T> right) const {
    const Matrix<T>& a = product_.a;
    Epilogue<T> epilogue;
    if (block.epilogue != nullptr) block.epilogue = &epilogue;
    const auto multiply_rows = [&](int64_t row, int64_t rows, Matrix<T> left) {
      const int64_t offset = row * block.c_stride + column;
      block.m = rows;
      block.a = left;
      block.c = product_.c + offset;
      if (block.epilogue != nullptr) epilogue = product_.epilogue->from(offset, column);
      kernels_.multiply(block, right);
      right.next = nullptr;
    };
    if (a.gathered == nullptr && (a.row_stride != 1 || a.column_stride == 1)) {
      multiply_rows(rows_.begin, rows_.size, a.from(rows_.begin, depth.begin));
      return;
    }
    for (int64_t row = rows_.begin, end = rows_.end(); row < end;) {
      const int64_t rows = end - row <= kBandRows + kTileRows ? end - row : kBandRows;
      if (a.gathered != nullptr) {
        a.gathered->gather(band_, band_stride(), row, rows, depth.begin, depth.size);
        multiply_rows(row, rows, {band_, band_stride()});
      } else {
        interleave(a.from(row, depth.begin), rows, depth.size);
        for (int64_t tile = 0; tile < rows; tile += kTileRows) {
          multiply_rows(row + tile, std::min(kTileRows, rows - tile), {band_ + tile * band_stride(), 1, kTileRows});
        }
      }
      row += rows;
    }
  }

  /// A left factor that is stored by columns would take a cache line for each step of a tile, so tiles are made dense.
  void interleave(Matrix<T> a, int64_t rows, int64_t depth) const {
    constexpr int64_t kColumnsAhead = 12;
    const int64_t tile_stride = kTileRows * band_stride();
    for (int64_t k = 0; k < depth; ++k) {
      const T* from = a.data + k * a.column_stride;
      for (int64_t i = 0; i < rows; i += 64 / sizeof(T)) __builtin_prefetch(from + kColumnsAhead * a.column_stride + i);
      T* to = band_ + k * kTileRows;
      int64_t row = 0;
      for (; row + kTileRows <= rows; row += kTileRows, to += tile_stride)
        std::memcpy(to, from + row, kTileRows * sizeof(T));
#pragma GCC unroll 5
      for (int64_t i = 0; i < kTileRows - 1; ++i) {
        if (row + i < rows) to[i] = from[row + i];
      }
    }
  }

  const TileKernels<T>& kernels_ = tile_kernels<T>();
  Product<T> product_;
  Range rows_;
  Range columns_;
  Range depth_;
  int64_t block_depth_;
  int64_t block_columns_;
  Allocation memory_;
  Panels<T> panels_;
  T* band_;
};

template <class T>
void multiply_share(const Product<T>& product, const ProductShare& share, SparseFactor sparse) {
  if constexpr (std::is_same_v<T, float>) {
    if (sparse != SparseFactor::Neither) {
      multiply_skipping_zeros(product, share, sparse);
      return;
    }
  }
  BlockedProduct<T>(product, share.rows, share.columns, share.depth).run();
}

/// The rows and columns of which a thread's share of the result has whole multiples.
struct Units {
  int64_t rows;
  int64_t columns;
};

/// How many ways each dimension is split among threads.
struct Grid {
  Units units;
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t depth = 1;
};

/// The split that leaves the busiest thread least to do, counted in multiply-adds.
Grid choose_grid(int64_t m, int64_t n, int64_t k, Units units, int64_t block_depth, int64_t threads) {
  // Bringing an element in from the shared cache takes about as long as this many multiply-adds.
  constexpr double kFetch = 16;
  Grid best{units};
  double least = std::numeric_limits<double>::infinity();
  for (int64_t rows = std::min(threads, ceil_div(m, units.rows)); rows >= 1 && threads > 1; --rows) {
    for (int64_t columns = std::min(threads / rows, ceil_div(n, units.columns)); columns >= 1; --columns) {
      const int64_t depth = std::min(threads / rows / columns, ceil_div(k, block_depth));
      const auto height = static_cast<double>(ceil_div(ceil_div(m, units.rows), rows) * units.rows);
      const auto breadth = static_cast<double>(ceil_div(ceil_div(n, units.columns), columns) * units.columns);
      const double cost = static_cast<double>(ceil_div(k, depth)) * (height * breadth + kFetch * (height + breadth)) +
                          (depth > 1 ? 4 * kFetch * height * breadth : 0);
      if (cost < least) best = {units, rows, columns, depth};
      least = std::min(least, cost);
    }
  }
  return best;
}

template <class T>
Grid grid_for(const Product<T>& product, SparseFactor sparse, int64_t threads) {
  const Units tile{kTileRows, tile_kernels<T>().width};
  const Grid dense = choose_grid(product.m, product.n, product.k, tile, block_depth_of(product, product.k), threads);
  if (sparse == SparseFactor::Neither) return dense;
  // The depth is split as ever, so that the zeros change no bit of a sum.
  const Units units = sparse == SparseFactor::Left ? Units{1, kSkippingWidth} : Units{kSkippingWidth, tile.columns};
  Grid grid = choose_grid(product.m, product.n, product.k, units, product.k, threads / dense.depth);
  grid.depth = dense.depth;
  return grid;
}

// Enough rows to hide fetching the whole right factor, and few enough to stay in cache from one block to the next.
constexpr int64_t kTurnRows = 64 * kTileRows;

/// With nothing to pack, a share costs nothing to start, so each thread takes more rows whenever it is free.
template <class T>
void multiply_in_turns(const Product<T>& product, SparseFactor sparse, int64_t threads) {
  const int64_t turns = round_up(ceil_div(product.m, kTurnRows), threads);
  std::atomic<int64_t> next = 0;
  parallel_region(static_cast<int>(threads), [&](int /*thread*/, int /*threads*/) {
    for (int64_t turn = next++; turn < turns; turn = next++)
      multiply_share(product, {part_of(product.m, kTileRows, turns, turn), {0, product.n}, {0, product.k}}, sparse);
  });
}

template <class T>
void multiply_by_blocks(const Product<T>& product, double work) {
  SparseFactor sparse = SparseFactor::Neither;
  if constexpr (std::is_same_v<T, float>) sparse = factor_worth_skipping(product);
  const auto threads = static_cast<int64_t>(std::clamp<double>(work / kWorkForAThread, 1, available_threads()));
  if (product.packed_b != nullptr && product.m >= 2 * threads * kTurnRows) {
    multiply_in_turns(product, sparse, threads);
    return;
  }
  const Grid grid = grid_for(product, sparse, threads);
  const int64_t size = product.m * product.n;
  const Allocation partial = grid.depth > 1 ? Allocation::of<T>((grid.depth - 1) * size) : Allocation();
  const int64_t depth_unit = product.packed_b != nullptr ? block_depth_of(product, product.k) : 1;
  parallel_for(grid.rows * grid.columns * grid.depth, 1, [&](int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; ++item) {
      const int64_t layer = item / (grid.rows * grid.columns);
      Product<T> share = product;
      if (grid.depth > 1) share.epilogue = nullptr;
      if (layer > 0) {
        share.c = partial.data<T>() + (layer - 1) * size;
        share.c_stride = product.n;
        share.bias = nullptr;
        share.accumulates = false;
      }
      multiply_share(share,
                     {part_of(product.m, grid.units.rows, grid.rows, item % grid.rows),
                      part_of(product.n, grid.units.columns, grid.columns, item / grid.rows % grid.columns),
                      part_of(product.k, depth_unit, grid.depth, layer)},
                     sparse);
    }
  });
  if (grid.depth == 1) return;
  parallel_for(product.m, grain_for(product.n * grid.depth), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      T* __restrict total = product.c + row * product.c_stride;
      for (int64_t layer = 1; layer < grid.depth; ++layer) {
        const T* part = partial.data<T>() + (layer - 1) * size + row * product.n;
        for (int64_t i = 0; i < product.n; ++i) total[i] += part[i];
      }
      if (product.epilogue != nullptr)
        tile_kernels<T>().finish(product.epilogue->from(row * product.c_stride, 0), total, 0, 1, product.n);
    }
  });
}

template <class T>
T starting_value(const Product<T>& product, int64_t row, int64_t column) {
  if (product.accumulates) return product.c[row * product.c_stride + column];
  return product.bias != nullptr ? product.bias[column] : 0;
}

/// For tiny matrices, and for integers, which wrap.
template <class T>
void multiply_plainly(const Product<T>& product) {
  using Sum = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  const Matrix<T> a = product.a;
  const Matrix<T> b = product.b;
  parallel_for(product.m, grain_for(product.n * product.k), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      for (int64_t column = 0; column < product.n; ++column) {
        Sum sum = 0;
        for (int64_t k = 0; k < product.k; ++k)
          sum += static_cast<Sum>(*a.from(row, k).data) * static_cast<Sum>(*b.from(k, column).data);
        product.c[row * product.c_stride + column] =
            static_cast<T>(sum + static_cast<Sum>(starting_value(product, row, column)));
      }
    }
  });
}

template <class T>
Allocation materialize(Matrix<T>& matrix, int64_t rows, int64_t columns) {
  if (matrix.gathered == nullptr) return {};
  Allocation memory = Allocation::of<T>(rows * columns);
  if (rows * columns > 0) matrix.gathered->gather(memory.data<T>(), columns, 0, rows, 0, columns);
  matrix = {memory.data<T>(), columns};
  return memory;
}

template <class T>
void multiply_unblocked(const Product<T>& product) {
  Product<T> plain = product;
  const Allocation left = materialize(plain.a, plain.m, plain.k);
  const Allocation right = materialize(plain.b, plain.k, plain.n);
  multiply_plainly(plain);
}

}  // namespace

template <class T>
void multiply(const Product<T>& product) {
  if (product.m == 0 || product.n == 0) return;
  if constexpr (std::is_floating_point_v<T>) {
    const bool is_packed = product.packed_b != nullptr;
    if (is_packed || !try_multiply_thin(product)) {
      const double work = work_of(product.m, product.n, product.k);
      if (is_packed || work > kWorkForPacking) {
        multiply_by_blocks(product, work);
        return;
      }
      multiply_unblocked(product);
    }
    if (product.epilogue != nullptr)
      apply_epilogue(*product.epilogue, product.c, product.c_stride, product.m, product.n);
  } else {
    multiply_unblocked(product);
  }
}

template <class T>
void apply_epilogue(const Epilogue<T>& epilogue, T* sums, int64_t stride, int64_t rows, int64_t columns) {
  // The activation finds this many elements still in the L1 cache.
  constexpr int64_t kBlock = 2048;
  constexpr int64_t kActivationCost = 8;
  const int64_t cost = epilogue.activation != nullptr ? kActivationCost : 1;
  const int64_t at_once = ceil_div(kBlock, columns);
  parallel_for(rows, grain_for(cost * columns), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; row += at_once) {
      tile_kernels<T>().finish(epilogue.from(row * stride, 0), sums + row * stride, stride,
                               std::min(at_once, end - row), columns);
    }
  });
}

void pack_right_factor(float* to, Matrix<float> from, int64_t depth, int64_t columns, bool gathers_left) {
  const int64_t block_depth = block_depth_for(depth, true, gathers_left);
  const PackedLayout<float> layout(depth, columns, block_depth);
  const int64_t width = tile_kernels<float>().width;
  std::atomic<bool> is_finite = true;
  parallel_for(ceil_div(columns, width), grain_for(depth * width), [&](int64_t begin, int64_t end) {
    for (int64_t k = 0; k < depth; k += block_depth) {
      const int64_t rows = std::min(block_depth, depth - k);
      for (int64_t column = begin * width; column < end * width; column += width) {
        const Panels<float> panel = layout.panels(to, k, column);
        tile_kernels<float>().pack(panel, from.from(k, column), rows, std::min(width, columns - column));
        // This also rules out values so large that their squares overflow, which does no harm.
        if (!std::isfinite(tile_kernels<float>().dot(panel.data, panel.data, panel.stride))) is_finite = false;
      }
    }
  });
  to[layout.size()] = is_finite ? 1 : 0;
}

template void apply_epilogue(const Epilogue<float>&, float*, int64_t, int64_t, int64_t);
template void apply_epilogue(const Epilogue<double>&, double*, int64_t, int64_t, int64_t);
template void multiply(const Product<float>&);
template void multiply(const Product<double>&);
template void multiply(const Product<int64_t>&);

}  // namespace rushlight::cpu
