#include "cpu/gemm/skipping.h"

#include <bit>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gemm/skipping.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>

#include "cpu/gemm/epilogue_vectors.h"

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE {

#if HWY_TARGET == HWY_AVX2
namespace {

using V = Pack<float>;
using Range = ProductShare::Range;

// A panel's row is two vectors, and one cache line.
constexpr int64_t kWidth = 2 * V::kLanes;
// A slice of the right factor has this many rows, one for each bit of a mask, and at most this many panels: 24 KB.
constexpr int64_t kSliceDepth = 64;
constexpr int64_t kMostPanels = 6;
// With fewer in a product, there are too few sums to hide the latency of a multiply-add.
constexpr int64_t kFewestPanels = 4;
// Rows of the left factor that meet each slice, and that stay in the L2 cache.
constexpr int64_t kBandRows = 192;
// On Zen 3, skipping takes 0.15 of the time of tiles, and 1.2 more times the share of elements that are not zero.
constexpr double kMostDensity = 0.68;

/// Bit `i` is set unless element `i` of the `count`, which are at most `kSliceDepth`, is zero. `copy` gets them all.
HWY_INLINE uint64_t copy_and_mark(float* copy, const float* from, int64_t count) {
  uint64_t mask = 0;
#pragma GCC unroll 8
  for (int64_t i = 0; i < kSliceDepth; i += V::kLanes) {
    const V values = V::load(from + i, std::max<int64_t>(count - i, 0));
    values.store(copy + i);
    mask |= hn::BitsFromMask(V::Tag(), (values == 0).raw) << static_cast<uint64_t>(i);
  }
  return ~mask;
}

/// One slice of the right factor, and the rows that meet it.
struct Slice {
  const float* values;  ///< `kSliceDepth` for each row
  const uint64_t* masks;
  int64_t row;
  int64_t rows;
  int64_t column;
  Panels<float> right;
  Panels<float> next;  ///< the slice after this one, which is fetched meanwhile
  /// Where the sums wait between the slices of a block. The first starts them, and the last takes them to the result.
  float* partial;
  bool is_first;
  bool is_last;
};

template <int Count>
HWY_NOINLINE void multiply_slice(const Product<float>& product, const Slice slice) {
  constexpr int kVectors = 2 * Count;
  // Far enough to hide the wait for memory.
  constexpr int64_t kRowsAhead = 2;
  static constexpr Epilogue<float> kNothing;
  const Epilogue<float>& epilogue = product.epilogue != nullptr ? *product.epilogue : kNothing;
  const int64_t lines_per_row = ceil_div(kSliceDepth, slice.rows);
  int64_t line = 0;
  for (int64_t row = 0; row < slice.rows; ++row) {
    for (const int64_t last = std::min(kSliceDepth, line + lines_per_row); line < last; ++line) {
#pragma GCC unroll 6
      for (int panel = 0; panel < kMostPanels; ++panel)
        __builtin_prefetch(slice.next.data + panel * slice.next.stride + line * kWidth, 0, 2);
    }
    const int64_t offset = (slice.row + row) * product.c_stride + slice.column;
    if (slice.is_last) {
      const int64_t ahead = offset + kRowsAhead * product.c_stride;
#pragma GCC unroll 6
      for (int panel = 0; panel < Count; ++panel) {
        hwy::Prefetch(product.c + ahead + panel * kWidth);
        if (epilogue.addend != nullptr) hwy::Prefetch(epilogue.addend + ahead + panel * kWidth);
      }
    }

    float* partial = slice.partial + row * Count * kWidth;
    V sums[1][kVectors];  // NOLINT(modernize-avoid-c-arrays): GCC keeps only plain arrays in registers
#pragma GCC unroll 12
    for (int v = 0; v < kVectors; ++v) sums[0][v] = slice.is_first ? V(0) : V::load(partial + v * V::kLanes);
    const float* values = slice.values + row * kSliceDepth;
    for (uint64_t mask = slice.masks[row]; mask != 0; mask &= mask - 1) {
      const int64_t k = std::countr_zero(mask);
      const V left = values[k];
      const float* right = slice.right.data + k * kWidth;
#pragma GCC unroll 12
      for (int v = 0; v < kVectors; ++v)
        sums[0][v] = mul_add(left, V::load(right + v / 2 * slice.right.stride + v % 2 * V::kLanes), sums[0][v]);
    }

    if (!slice.is_last) {
      store_tile(sums, partial, 0);
      continue;
    }
    if (product.accumulates) add_to_tile(sums, product.c + offset, 0);
    finish_tile(epilogue, sums, product.c, offset, 0, slice.column);
  }
}

class SkippingProduct {
 public:
  SkippingProduct(const Product<float>& product, const ProductShare& share)
      : product_(product),
        share_(share),
        block_depth_(block_depth_of(product, product.k)),
        layout_(product.k, product.n, block_depth_),
        band_rows_(ceil_div(share.rows.size, ceil_div(share.rows.size, kBandRows))) {}

  /// Of the elements in a few rows, the share that are not zero.
  double sample_density() const {
    constexpr int64_t kSamples = 16;
    // Steps of the golden ratio fall in with no period of the data.
    constexpr double kStep = 0.6180339887;
    const int64_t count = std::min(kSliceDepth, share_.depth.size);
    std::array<float, kSliceDepth> values;
    int64_t found = 0;
    for (int64_t i = 0; i < kSamples; ++i) {
      const double fraction = std::fmod(static_cast<double>(i + 1) * kStep, 1);
      const int64_t row = share_.rows.begin + static_cast<int64_t>(fraction * static_cast<double>(share_.rows.size));
      const int64_t k = share_.depth.begin + (share_.depth.size - count) * i / (kSamples - 1);
      found += std::popcount(copy_and_mark(values.data(), left_rows(values.data(), {row, 1}, {k, count}).data, count));
    }
    return static_cast<double>(found) / static_cast<double>(kSamples * count);
  }

  void run() {
    const int64_t slices = ceil_div(block_depth_, kSliceDepth);
    values_ = Allocation::of<float>(slices * band_rows_ * kSliceDepth);
    masks_ = Allocation::of<uint64_t>(slices * band_rows_);
    scratch_ = Allocation::of<float>(std::max(band_rows_ * kMostPanels * kWidth, kGatheredRows * block_depth_));
    for (int64_t row = share_.rows.begin; row < share_.rows.end(); row += band_rows_) {
      const Range rows{row, std::min(band_rows_, share_.rows.end() - row)};
      for (int64_t k = share_.depth.begin; k < share_.depth.end(); k += block_depth_) {
        const Range depth{k, std::min(block_depth_, share_.depth.end() - k)};
        mark_band(rows, depth);
        multiply_band(rows, depth);
      }
      if (product_.epilogue != nullptr) {
        activate_rows(*product_.epilogue, product_.c + row * product_.c_stride + share_.columns.begin,
                      product_.c_stride, rows.size, share_.columns.size);
      }
    }
  }

 private:
  static constexpr int64_t kGatheredRows = 16;

  /// These elements of the left factor, where they lie or else gathered into `room`.
  Matrix<float> left_rows(float* room, Range rows, Range depth) const {
    if (product_.a.gathered == nullptr) return product_.a.from(rows.begin, depth.begin);
    product_.a.gathered->gather(room, depth.size, rows.begin, rows.size, depth.begin, depth.size);
    return {room, depth.size};
  }

  HWY_FLATTEN void mark_band(Range rows, Range depth) const {
    constexpr int64_t kRowsAhead = 4;
    for (int64_t first = 0; first < rows.size; first += kGatheredRows) {
      const int64_t count = std::min(kGatheredRows, rows.size - first);
      const Matrix<float> left = left_rows(scratch_.data<float>(), {rows.begin + first, count}, depth);
      for (int64_t row = 0; row < count; ++row) {
        for (int64_t k = 0, at = first + row; k < depth.size; k += kSliceDepth, at += band_rows_) {
          const float* from = left.from(row, k).data;
          for (int64_t i = 0; i < kSliceDepth; i += kWidth) hwy::Prefetch(from + kRowsAhead * left.row_stride + i);
          float* copy = values_.data<float>() + at * kSliceDepth;
          masks_.data<uint64_t>()[at] = depth.size - k >= kSliceDepth ? copy_and_mark(copy, from, kSliceDepth)
                                                                      : copy_and_mark(copy, from, depth.size - k);
        }
      }
    }
  }

  void multiply_band(Range rows, Range depth) const {
    static constexpr std::array kByPanels{multiply_slice<3>, multiply_slice<4>, multiply_slice<5>, multiply_slice<6>};
    const bool is_last_block = depth.end() == share_.depth.end();
    Product<float> block = product_;
    block.accumulates = product_.accumulates || depth.begin > share_.depth.begin;
    if (!is_last_block) block.epilogue = nullptr;
    const Range& columns = share_.columns;
    for (int64_t column = columns.begin; column < columns.end();) {
      const int64_t left = (columns.end() - column) / kWidth;
      const int64_t panels = ceil_div(left, ceil_div(left, kMostPanels));
      const Panels<float> right = layout_.panels(product_.packed_b, depth.begin, column);
      const Panels<float> following =
          panels < left
              ? layout_.panels(product_.packed_b, depth.begin, column + panels * kWidth)
              : layout_.panels(product_.packed_b, is_last_block ? share_.depth.begin : depth.end(), columns.begin);
      for (int64_t k = 0, at = 0; k < depth.size; k += kSliceDepth, at += band_rows_) {
        const bool is_last = k + kSliceDepth >= depth.size;
        const Panels<float> own{right.data + k * kWidth, right.stride};
        kByPanels[panels - 3](block,
                              {.values = values_.data<float>() + at * kSliceDepth,
                               .masks = masks_.data<uint64_t>() + at,
                               .row = rows.begin,
                               .rows = rows.size,
                               .column = column,
                               .right = own,
                               .next = is_last ? following : Panels<float>{own.data + kSliceDepth * kWidth, own.stride},
                               .partial = scratch_.data<float>(),
                               .is_first = k == 0,
                               .is_last = is_last});
      }
      column += panels * kWidth;
    }
  }

  const Product<float>& product_;
  ProductShare share_;
  int64_t block_depth_;
  PackedLayout<float> layout_;
  int64_t band_rows_;
  Allocation values_;  // of a band, by slice and then by row
  Allocation masks_;
  Allocation scratch_;
};

}  // namespace

bool skip_zeros(const Product<float>& product, const ProductShare& share) {
  // Fewer would not repay bringing each slice into the L1 cache.
  constexpr int64_t kFewestRows = 12;
  const bool suits = share.columns.size % kWidth == 0 && share.columns.size >= kFewestPanels * kWidth &&
                     share.rows.size >= kFewestRows && product.bias == nullptr &&
                     (product.a.gathered != nullptr || product.a.column_stride == 1);
  // A zero that meets an infinity or a NaN must not be skipped.
  if (!suits || !is_all_finite(product.packed_b, product.k, product.n)) return false;
  SkippingProduct skipping(product, share);
  if (skipping.sample_density() > kMostDensity) return false;
  skipping.run();
  return true;
}

#else

// It has been measured only with AVX2.
bool skip_zeros(const Product<float>& /*product*/, const ProductShare& /*share*/) { return false; }

#endif

}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rushlight::cpu {

HWY_EXPORT(skip_zeros);

bool try_skipping_zeros(const Product<float>& product, const ProductShare& share) {
  return HWY_DYNAMIC_DISPATCH(skip_zeros)(product, share);
}

}  // namespace rushlight::cpu
#endif
