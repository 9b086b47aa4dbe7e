#include "cpu/gemm/skipping.h"

#include <bit>
#include <cmath>

#include "cpu/element_runs.h"
#include "cpu/gemm/upcoming.h"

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
// A slice of the dense factor has this many rows, one for each bit of a mask, and at most this many panels: 24 KB.
constexpr int64_t kSliceDepth = 64;
constexpr int64_t kMostPanels = 6;
constexpr int64_t kPanelSize = kSliceDepth * kWidth;
constexpr int64_t kPanelStride = kPanelSize + kWidth;
// Rows of the sparse factor that meet each slice, and that stay in the L2 cache.
constexpr int64_t kBandRows = 192;

/// The sparse factor, with a row for each of its lines that meet the dense one.
struct Rows {
  Matrix<float> matrix;
  bool is_transposed;

  bool lie_by_columns() const {
    return matrix.gathered != nullptr ? is_transposed : (is_transposed ? matrix.row_stride : matrix.column_stride) != 1;
  }
  bool have_runs() const { return matrix.gathered != nullptr || matrix.row_stride == 1 || matrix.column_stride == 1; }

  /// These elements, where they lie or else gathered into `room`.
  Matrix<float> block(float* room, Range rows, Range depth) const {
    if (is_transposed) std::swap(rows, depth);
    Matrix<float> found{room, depth.size};
    if (matrix.gathered != nullptr) {
      matrix.gathered->gather(room, depth.size, rows.begin, rows.size, depth.begin, depth.size);
    } else {
      found = matrix.from(rows.begin, depth.begin);
    }
    return is_transposed ? found.transposed() : found;
  }
};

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

/// The same masks for the columns of a panel.
HWY_INLINE void mark_panel(uint64_t* masks, const float* panel, int64_t depth) {
  constexpr int64_t kHalf = kSliceDepth / 2;
  const hn::RebindToUnsigned<V::Tag> words;
  std::array<std::array<uint32_t, kWidth>, 2> halves;
  for (int64_t half = 0; half < 2; ++half) {
    std::array bits{hn::Zero(words), hn::Zero(words)};
    for (int64_t k = std::min(depth, (half + 1) * kHalf) - 1; k >= half * kHalf; --k) {
#pragma GCC unroll 2
      for (int64_t v = 0; v < 2; ++v) {
        const auto is_zero = hn::VecFromMask(V::Tag(), (V::load(panel + k * kWidth + v * V::kLanes) == 0).raw);
        bits[v] = hn::Sub(hn::Add(bits[v], bits[v]), hn::Not(hn::BitCast(words, is_zero)));
      }
    }
    for (int64_t v = 0; v < 2; ++v) hn::StoreU(bits[v], words, halves[half].data() + v * V::kLanes);
  }
  for (int64_t i = 0; i < kWidth; ++i) masks[i] = halves[0][i] | uint64_t{halves[1][i]} << 32U;
}

/// One slice of the dense factor, and the rows that meet it.
struct Slice {
  const float* panels;
  const float* values;  ///< `kSliceDepth` for each row, or a panel for every `kWidth` rows
  const uint64_t* masks;
  int64_t rows;
  int64_t offset;  ///< in the result
  int64_t column;
  List<const std::byte*> upcoming;
  /// Where the sums wait between the slices of a block. The first starts them, and the last takes them to the result.
  float* partial;
  bool is_first;
  bool is_last;
};

// The end of each row is a mispredicted branch, which stays hidden only if few instructions lead on to the next row.
template <int Count, bool ValuesArePanels>
HWY_NOINLINE void multiply_slice(const Product<float>& product, const Slice& slice) {
  constexpr int kVectors = 2 * Count;
  // Far enough to hide the wait for memory.
  constexpr int64_t kRowsAhead = 2;
  static constexpr Epilogue<float> kNothing;
  static constexpr std::array<float, Count * kWidth> kZeros{};
  const Epilogue<float>& epilogue = product.epilogue != nullptr ? *product.epilogue : kNothing;
  const std::byte* const* piece = slice.upcoming.begin();
  const int64_t pieces_per_row = ceil_div(slice.upcoming.size(), slice.rows);
  for (uint64_t row = 0; row < static_cast<uint64_t>(slice.rows); ++row) {
    float* partial = slice.partial + row * Count * kWidth;
    const float* earlier = slice.is_first ? kZeros.data() : partial;
    V sums[1][kVectors];  // NOLINT(modernize-avoid-c-arrays): GCC keeps only plain arrays in registers
#pragma GCC unroll 12
    for (int v = 0; v < kVectors; ++v) sums[0][v] = V::load(earlier + v * V::kLanes);
    const float* values =
        slice.values + (ValuesArePanels ? row / kWidth * kPanelSize + row % kWidth : row * kSliceDepth);
    for (uint64_t mask = slice.masks[row]; mask != 0; mask &= mask - 1) {
      const uint64_t k = hwy::Num0BitsBelowLS1Bit_Nonzero64(mask);
      const V left = values[ValuesArePanels ? k * kWidth : k];
      const float* right = slice.panels + k * kWidth;
#pragma GCC unroll 12
      for (int v = 0; v < kVectors; ++v)
        sums[0][v] = mul_add(left, V::load(right + v / 2 * kPanelStride + v % 2 * V::kLanes), sums[0][v]);
    }

    if (slice.is_last) {
      const int64_t offset = slice.offset + static_cast<int64_t>(row) * product.c_stride;
      if (product.accumulates) {
        add_to_tile(sums, product.c + offset, 0);
      } else if (product.bias != nullptr) {
        add_to_tile(sums, product.bias + slice.column, 0);
      }
      finish_tile(epilogue, sums, product.c, offset, 0, slice.column);
      const int64_t ahead = offset + kRowsAhead * product.c_stride;
#pragma GCC unroll 6
      for (int panel = 0; panel < Count; ++panel) {
        hwy::Prefetch(product.c + ahead + panel * kWidth);
        if (epilogue.addend != nullptr) hwy::Prefetch(epilogue.addend + ahead + panel * kWidth);
        if (epilogue.gate != nullptr) hwy::Prefetch(epilogue.gate + ahead + panel * kWidth);
      }
    } else {
      store_tile(sums, partial, 0);
    }
#pragma GCC unroll 4
    for (int64_t i = 0; i < kSliceDepth; i += kWidth)
      hwy::Prefetch(slice.values + (row + (ValuesArePanels ? kWidth : 2)) * kSliceDepth + i);
    for (const auto* end = piece + std::min(pieces_per_row, slice.upcoming.end() - piece); piece != end; ++piece)
      Upcoming::fetch(*piece);
  }
}

template <bool ValuesArePanels>
constexpr std::array kByPanels{multiply_slice<1, ValuesArePanels>, multiply_slice<2, ValuesArePanels>,
                               multiply_slice<3, ValuesArePanels>, multiply_slice<4, ValuesArePanels>,
                               multiply_slice<5, ValuesArePanels>, multiply_slice<6, ValuesArePanels>};

/// Whether no value is an infinity or a NaN. `count` is a multiple of `kWidth`.
HWY_INLINE bool are_finite(const float* panels, int64_t panel_count, int64_t count) {
  V sums[2 * kMostPanels];  // NOLINT(modernize-avoid-c-arrays)
#pragma GCC unroll 12
  for (V& sum : sums) sum = 0;
  for (int64_t i = 0; i < count; i += kWidth) {
#pragma GCC unroll 12
    for (int64_t v = 0; v < 2 * kMostPanels; ++v) {
      if (v / 2 < panel_count) sums[v] = sums[v] + V::load(panels + v / 2 * kPanelStride + v % 2 * V::kLanes + i);
    }
  }
  V total = 0;
#pragma GCC unroll 12
  for (const V& sum : sums) total = total + sum;
  // This also rules out values so large that their sum overflows, which does no harm.
  return in_every_lane(total - total == 0);
}

/// One thread's share. If the right factor is the sparse one, it computes the transposed product a band at a time.
class SkippingProduct {
 public:
  SkippingProduct(const Product<float>& product, const ProductShare& share, bool is_transposed)
      : product_(product),
        sparse_{is_transposed ? product.b : product.a, is_transposed},
        dense_(is_transposed ? product.a.transposed() : product.b),
        rows_(is_transposed ? share.columns : share.rows),
        columns_(is_transposed ? share.rows : share.columns),
        depth_(share.depth),
        block_depth_(block_depth_of(product, depth_.size)),
        layout_(product.k, product.n, block_depth_),
        band_rows_(round_up(ceil_div(rows_.size, ceil_div(rows_.size, kBandRows)), kWidth)),
        width_(round_up(columns_.size, kWidth)) {
    const int64_t slices = ceil_div(block_depth_, kSliceDepth);
    values_ = Allocation::of<float>(slices * band_rows_ * kSliceDepth);
    masks_ = Allocation::of<uint64_t>((slices + 1) * band_rows_);
    scratch_ = Allocation::of<float>(std::max(band_rows_ * kMostPanels * kWidth, kGatheredRows * block_depth_));
    slice_ = Allocation::of<float>(kMostPanels * kPanelStride);
    // For the next slice, and at worst the whole of the next block of the sparse factor.
    upcoming_ =
        Allocation::of<const std::byte*>(2 * kMostPanels * kWidth + 2 * slices * std::max(band_rows_, kSliceDepth));
    if (is_transposed) totals_ = Allocation::of<float>(band_rows_ * totals_stride());
  }

  void run() {
    for (int64_t row = rows_.begin; row < rows_.end(); row += band_rows_) {
      const Range rows = band_at(row);
      for (int64_t k = depth_.begin; k < depth_.end(); k += block_depth_) {
        const Range depth = block_at(k);
        sparse_.lie_by_columns() ? mark_panels(rows, depth) : mark_rows(rows, depth);
        multiply_band(rows, depth);
      }
      if (sparse_.is_transposed) {
        constexpr auto kUnit = static_cast<int64_t>(sizeof(float));
        float* corner = product_.c + columns_.begin * product_.c_stride + row;
        plane_copier(DType::Float32)({reinterpret_cast<std::byte*>(corner), kUnit, kUnit * product_.c_stride},
                                     {totals_.data(), kUnit * totals_stride(), kUnit}, columns_.size, rows.size);
      } else if (product_.epilogue != nullptr) {
        activate_rows(*product_.epilogue, product_.c + row * product_.c_stride + columns_.begin, product_.c_stride,
                      rows.size, columns_.size);
      }
    }
  }

 private:
  static constexpr int64_t kGatheredRows = 16;

  Range band_at(int64_t row) const { return {row, std::min(band_rows_, rows_.end() - row)}; }
  Range block_at(int64_t k) const { return {k, std::min(block_depth_, depth_.end() - k)}; }
  /// The strips that remain have nearly equal numbers of panels.
  Range strip_at(int64_t column) const {
    const int64_t left = ceil_div(columns_.end() - column, kWidth);
    return {column, std::min(ceil_div(left, ceil_div(left, kMostPanels)) * kWidth, columns_.end() - column)};
  }
  int64_t totals_stride() const { return width_ + kWidth; }

  HWY_FLATTEN void mark_rows(Range rows, Range depth) const {
    for (int64_t first = 0; first < rows.size; first += kGatheredRows) {
      const int64_t count = std::min(kGatheredRows, rows.size - first);
      const Matrix<float> left = sparse_.block(scratch_.data<float>(), {rows.begin + first, count}, depth);
      for (int64_t row = 0; row < count; ++row) {
        for (int64_t k = 0, at = first + row; k < depth.size; k += kSliceDepth, at += band_rows_) {
          const float* from = left.from(row, k).data;
          float* copy = values_.data<float>() + at * kSliceDepth;
          masks_.data<uint64_t>()[at] = depth.size - k >= kSliceDepth ? copy_and_mark(copy, from, kSliceDepth)
                                                                      : copy_and_mark(copy, from, depth.size - k);
        }
      }
    }
  }

  void mark_panels(Range rows, Range depth) const {
    for (int64_t k = 0, at = 0; k < depth.size; k += kSliceDepth, at += band_rows_) {
      const int64_t count = std::min(kSliceDepth, depth.size - k);
      float* panels = values_.data<float>() + at * kSliceDepth;
      const Matrix<float> left = sparse_.block(scratch_.data<float>(), rows, {depth.begin + k, count});
      kernels_.pack({panels, kPanelSize}, left.transposed(), count, rows.size);
      for (int64_t row = 0; row < rows.size; row += kWidth)
        mark_panel(masks_.data<uint64_t>() + at + row, panels + row * kSliceDepth, count);
    }
  }

  /// Packs the slice that starts `k` rows into the block, and returns the masks for it.
  const uint64_t* bring_slice(Range block, int64_t k, Range strip) const {
    const int64_t count = std::min(kSliceDepth, block.size - k);
    const int64_t panels = ceil_div(strip.size, kWidth);
    float* to = slice_.data<float>();
    const uint64_t* marked = masks_.data<uint64_t>() + k / kSliceDepth * band_rows_;
    if (product_.packed_b != nullptr) {
      const Panels<float> from = ready(block, k, strip);
      for (int64_t panel = 0; panel < panels; ++panel)
        std::copy_n(from.data + panel * from.stride, count * kWidth, to + panel * kPanelStride);
      return marked;
    }
    kernels_.pack({to, kPanelStride}, dense_.from(block.begin + k, strip.begin), count, strip.size);
    if (are_finite(to, panels, count * kWidth)) return marked;
    // A zero that meets an infinity or a NaN must not be skipped.
    uint64_t* full = masks_.data<uint64_t>() + ceil_div(block_depth_, kSliceDepth) * band_rows_;
    std::fill_n(full, band_rows_, UINT64_MAX >> static_cast<uint64_t>(kSliceDepth - count));
    return full;
  }

  Panels<float> ready(Range block, int64_t k, Range strip) const {
    const Panels<float> panels = layout_.panels(product_.packed_b, block.begin, strip.begin);
    return {panels.data + k * kWidth, panels.stride};
  }

  Upcoming source_of_slice(Range block, int64_t k, Range strip) const {
    const int64_t count = std::min(kSliceDepth, block.size - k);
    if (product_.packed_b == nullptr) return Upcoming::of(dense_, block.begin + k, count, strip.begin, strip.size);
    const Panels<float> panels = ready(block, k, strip);
    return {panels.data, strip.size / kWidth, count * kWidth, panels.stride};
  }

  Upcoming source_of_rows(Range rows, Range depth) const {
    if (sparse_.is_transposed) std::swap(rows, depth);
    return Upcoming::of(sparse_.matrix, rows.begin, rows.size, depth.begin, depth.size);
  }

  void multiply_band(Range rows, Range depth) const {
    const auto& by_panels = sparse_.lie_by_columns() ? kByPanels<true> : kByPanels<false>;
    const bool is_last_block = depth.end() == depth_.end();
    Product<float> block = product_;
    block.accumulates = product_.accumulates || depth.begin > depth_.begin;
    if (!is_last_block) block.epilogue = nullptr;
    int64_t corner = rows.begin * block.c_stride;
    if (sparse_.is_transposed) {
      block.c = totals_.data<float>();
      block.c_stride = totals_stride();
      corner = -columns_.begin;
    }
    const Range next_depth = block_at(is_last_block ? depth_.begin : depth.end());
    Upcoming next_rows = source_of_rows(is_last_block ? band_at(rows.end()) : rows, next_depth);
    int64_t slices_left = ceil_div(depth.size, kSliceDepth) * ceil_div(width_, kMostPanels * kWidth);
    for (int64_t column = columns_.begin; column < columns_.end();) {
      const Range strip = strip_at(column);
      column = strip.end();
      for (int64_t k = 0; k < depth.size; k += kSliceDepth) {
        const bool is_last = k + kSliceDepth >= depth.size;
        Upcoming next = !is_last                  ? source_of_slice(depth, k + kSliceDepth, strip)
                        : column < columns_.end() ? source_of_slice(depth, 0, strip_at(column))
                                                  : source_of_slice(next_depth, 0, strip_at(columns_.begin));
        auto** pieces = upcoming_.data<const std::byte*>();
        int64_t count = 0;
        while (next.pieces() > 0) pieces[count++] = next.take_piece();
        for (int64_t i = ceil_div(next_rows.pieces(), slices_left--); i > 0; --i)
          pieces[count++] = next_rows.take_piece();
        by_panels[ceil_div(strip.size, kWidth) - 1](block, {.panels = slice_.data<float>(),
                                                            .values = values_.data<float>() + k * band_rows_,
                                                            .masks = bring_slice(depth, k, strip),
                                                            .rows = rows.size,
                                                            .offset = corner + strip.begin,
                                                            .column = strip.begin,
                                                            .upcoming = {pieces, count},
                                                            .partial = scratch_.data<float>(),
                                                            .is_first = k == 0,
                                                            .is_last = is_last});
      }
    }
  }

  const TileKernels<float>& kernels_ = tile_kernels<float>();
  const Product<float>& product_;
  Rows sparse_;
  Matrix<float> dense_;
  Range rows_;
  Range columns_;
  Range depth_;
  int64_t block_depth_;
  PackedLayout<float> layout_;
  int64_t band_rows_;
  int64_t width_;
  Allocation values_;  // of a band, by slice and then by row
  Allocation masks_;
  Allocation scratch_;
  Allocation slice_;
  Allocation upcoming_;
  Allocation totals_;
};

/// Of the elements in a few runs, the share that are not zero.
double sample_density(const Rows& sparse, int64_t rows, int64_t depth) {
  constexpr int64_t kSamples = 16;
  // A factor with no zero in this many is taken to have none.
  constexpr int64_t kFirstSamples = 3;
  // Steps of the golden ratio fall in with no period of the data.
  constexpr double kStep = 0.6180339887;
  const bool by_columns = sparse.lie_by_columns();
  const int64_t lines = by_columns ? depth : rows;
  const int64_t length = by_columns ? rows : depth;
  const int64_t count = std::min(kSliceDepth, length);
  std::array<float, kSliceDepth> values;
  int64_t found = 0;
  for (int64_t i = 0; i < kSamples; ++i) {
    if (i == kFirstSamples && found == i * count) return 1;
    const double fraction = std::fmod(static_cast<double>(i + 1) * kStep, 1);
    const Range line{static_cast<int64_t>(fraction * static_cast<double>(lines)), 1};
    const Range run{(length - count) * i / (kSamples - 1), count};
    const Matrix<float> sample = sparse.block(values.data(), by_columns ? run : line, by_columns ? line : run);
    found += std::popcount(copy_and_mark(values.data(), sample.data, count));
  }
  return static_cast<double>(found) / static_cast<double>(kSamples * count);
}

/// The time that skipping would take, where that of tiles is 1.
double relative_time(const Rows& sparse, int64_t rows, int64_t columns, int64_t depth) {
  // Fewer rows would not repay bringing each slice into the L1 cache, and fewer columns give too few sums to hide the
  // latency of a multiply-add.
  constexpr int64_t kFewestRows = 12;
  if (rows < kFewestRows || columns < kSkippingWidth || !sparse.have_runs()) return 1;
  // Fitted to benchmarks/convolutions.py on Zen 3.
  constexpr double kFixed = 0.2;
  constexpr double kPerTerm = 1.0;
  constexpr double kMarking = 8;
  constexpr double kTransposing = 16;
  return kFixed + kPerTerm * sample_density(sparse, rows, depth) + kMarking / static_cast<double>(columns) +
         (sparse.is_transposed ? kTransposing / static_cast<double>(depth) : 0);
}

}  // namespace

SparseFactor choose_factor(const Product<float>& product) {
  const bool is_packed = product.packed_b != nullptr;
  // Sampling takes about a microsecond, which is 1% of this many multiply-adds.
  constexpr double kLeastWork = 1 << 22;
  if (is_packed ? !is_all_finite(product.packed_b, product.k, product.n)
                : work_of(product.m, product.n, product.k) < kLeastWork)
    return SparseFactor::Neither;
  const bool left_suits = product.n % kWidth == 0 && product.b.gathered == nullptr;
  const bool right_suits = !is_packed && product.a.gathered == nullptr && product.bias == nullptr &&
                           product.epilogue == nullptr && !product.accumulates;
  const double left = left_suits ? relative_time({product.a, false}, product.m, product.n, product.k) : 1;
  const double right = right_suits ? relative_time({product.b, true}, product.n, product.m, product.k) : 1;
  if (std::min(left, right) >= 1) return SparseFactor::Neither;
  return left <= right ? SparseFactor::Left : SparseFactor::Right;
}

void skip_zeros(const Product<float>& product, const ProductShare& share, SparseFactor sparse) {
  SkippingProduct(product, share, sparse == SparseFactor::Right).run();
}

#else

// It has been measured only with AVX2.
SparseFactor choose_factor(const Product<float>& /*product*/) { return SparseFactor::Neither; }
void skip_zeros(const Product<float>& /*product*/, const ProductShare& /*share*/, SparseFactor /*sparse*/) {
  fail("this instruction set has no product that skips zeros");
}

#endif

}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rushlight::cpu {

HWY_EXPORT(choose_factor);
HWY_EXPORT(skip_zeros);

SparseFactor factor_worth_skipping(const Product<float>& product) {
  return HWY_DYNAMIC_DISPATCH(choose_factor)(product);
}

void multiply_skipping_zeros(const Product<float>& product, const ProductShare& share, SparseFactor sparse) {
  HWY_DYNAMIC_DISPATCH(skip_zeros)(product, share, sparse);
}

}  // namespace rushlight::cpu
#endif
