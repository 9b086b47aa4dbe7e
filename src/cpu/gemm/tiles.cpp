#include "cpu/gemm/tiles.h"

#include "cpu/gemm/thin.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gemm/tiles.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>

#include "cpu/gemm/epilogue_vectors.h"
#include "cpu/simd/halves.h"
#include "cpu/simd/pack.h"

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE {

constexpr int64_t kVectors = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;
template <class T>
constexpr int64_t kWidth = kVectors * Pack<T>::kLanes;
template <class T>
constexpr int64_t kLine = 64 / sizeof(T);

/// Memory that is fetched meanwhile, evenly over the steps of a product.
struct Stream {
  const char* at;
  int64_t step;  ///< bytes, for each row of a panel
};

/// Fetches one tile's share of an array that is laid out as the product's result is. If the rows are adjacent, that is
/// a part of the rows that come next, in the order of memory, which is a tenth faster when the depth is small.
template <int Rows, class T>
HWY_INLINE void prefetch_tile(const T* array, int64_t stride, int64_t row, int64_t column, bool are_adjacent) {
  const T* first = array + (are_adjacent ? (row + Rows) * stride + column * Rows : row * stride + column);
  const int64_t step = are_adjacent ? kWidth<T> : stride;
#pragma GCC unroll 6
  for (int r = 0; r < Rows; ++r) {
#pragma GCC unroll 4
    for (int i = 0; i < kWidth<T>; i += kLine<T>) hwy::Prefetch(first + r * step + i);
  }
}

template <bool Streams, class T, size_t Rows>
HWY_INLINE void multiply_tile(Pack<T> (&sums)[Rows][kVectors],  // NOLINT(modernize-avoid-c-arrays)
                              const Matrix<T>& a, const T* b, int64_t depth, Stream& stream) {
  using V = Pack<T>;
  const T* rows[Rows];  // NOLINT(modernize-avoid-c-arrays)
#pragma GCC unroll 6
  for (size_t row = 0; row < Rows; ++row) {
    rows[row] = a.data + row * a.row_stride;
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) sums[row][v] = hn::Zero(typename V::Tag());
  }
  const int64_t step = a.column_stride;
  int64_t at = 0;
#pragma GCC unroll 2
  for (const T* end = b + depth * kWidth<T>; b != end; b += kWidth<T>, at += step) {
    if constexpr (Streams) {
      __builtin_prefetch(stream.at, 0, 2);
      stream.at += stream.step;
    }
    V right[kVectors];  // NOLINT(modernize-avoid-c-arrays)
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) right[v] = V::load(b + v * V::kLanes);
#pragma GCC unroll 6
    for (size_t row = 0; row < Rows; ++row) {
      const V left = rows[row][at];
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) sums[row][v] = mul_add(left, right[v], sums[row][v]);
    }
  }
}

template <class T>
HWY_NOINLINE void finish_rows(const Epilogue<T>& given, T* sums, int64_t stride, int64_t rows, int64_t columns) {
  using V = Pack<T>;
  constexpr int kAtOnce = 4;
  const Epilogue<T> epilogue = given;
  for (int64_t row = 0; row < rows; ++row) {
    const T* from = sums + row * stride;
    int64_t i = 0;
    for (; i + kAtOnce * V::kLanes <= columns; i += kAtOnce * V::kLanes) {
      V run[1][kAtOnce];  // NOLINT(modernize-avoid-c-arrays)
#pragma GCC unroll 4
      for (int v = 0; v < kAtOnce; ++v) run[0][v] = V::load(from + i + v * V::kLanes);
      finish_tile(epilogue, run, sums, row * stride + i, 0, i);
    }
    for (; i < columns; i += V::kLanes) {
      V run[1][1]{{V::load(from + i, columns - i)}};  // NOLINT(modernize-avoid-c-arrays)
      finish_tile(epilogue, run, sums, row * stride + i, 0, i, columns - i);
    }
  }
  activate_rows(epilogue, sums, stride, rows, columns);
}

/// Stores the columns from `column` on of these rows, from a dense tile that reaches beyond the product.
template <class T>
HWY_NOINLINE void store_edge(const Product<T>& product, const Epilogue<T>& epilogue, const T* sums, int64_t row,
                             int64_t rows, int64_t column) {
  using V = Pack<T>;
  for (int64_t j = column; j < product.n; j += V::kLanes) {
    const int64_t lanes = product.n - j;
    for (int64_t r = 0; r < rows; ++r) {
      const int64_t offset = (row + r) * product.c_stride + j;
      V sum[1][1]{{V::load(sums + r * kWidth<T> + j - column)}};  // NOLINT(modernize-avoid-c-arrays)
      if (product.accumulates || product.bias != nullptr)
        add_to_tile(sum, product.accumulates ? product.c + offset : product.bias + j, 0, lanes);
      finish_tile(epilogue, sum, product.c, offset, 0, j, lanes);
    }
  }
}

/// `Rows` rows of the product, from `row` on. Meanwhile it fetches the rows of the left factor that come next. Only
/// the form that `Fuses` follows the stream and keeps the sums in registers for the epilogue: the tests for those would
/// cost other shallow products 3%.
template <class T, int Rows, bool Fuses>
HWY_NOINLINE void multiply_rows(const Product<T>& product, Panels<T> b, int64_t row, Stream& shared_stream) {
  static constexpr Epilogue<T> kNothing;
  const Epilogue<T>& epilogue = Fuses && product.epilogue != nullptr ? *product.epilogue : kNothing;
  const Matrix<T> a = product.a.from(row, 0);
  const int64_t stride = product.c_stride;
  const int64_t panels = ceil_div(product.n, kWidth<T>);
  const int64_t lines = a.column_stride == 1 && row + Rows < product.m ? ceil_div(product.k, kLine<T>) : 0;
  const int64_t lines_per_panel = ceil_div(lines, panels);
  const bool are_adjacent = Fuses && stride == product.n;
  Stream stream = shared_stream;
  for (int64_t panel = 0; panel < panels; ++panel) {
    for (int64_t line = panel * lines_per_panel; line < std::min(lines, (panel + 1) * lines_per_panel); ++line) {
#pragma GCC unroll 6
      for (int next = Rows; next < 2 * Rows; ++next)
        __builtin_prefetch(a.data + next * a.row_stride + line * kLine<T>, 0, 2);
    }
    const int64_t column = panel * kWidth<T>;
    const int64_t offset = row * stride + column;
    prefetch_tile<Rows>(product.c, stride, row, column, are_adjacent);
    if (epilogue.addend != nullptr) prefetch_tile<Rows>(epilogue.addend, stride, row, column, are_adjacent);
    if (epilogue.gate != nullptr) prefetch_tile<Rows>(epilogue.gate, stride, row, column, are_adjacent);
    Pack<T> sums[Rows][kVectors];  // NOLINT(modernize-avoid-c-arrays)
    if (Fuses && stream.step != 0) {
      multiply_tile<true>(sums, a, b.data + panel * b.stride, product.k, stream);
    } else {
      multiply_tile<false>(sums, a, b.data + panel * b.stride, product.k, stream);
    }
    if (product.n - column < kWidth<T>) {
      std::array<T, Rows * kWidth<T>> edge;
      store_tile(sums, edge.data(), kWidth<T>);
      store_edge(product, epilogue, edge.data(), row, Rows, column);
      break;
    }
    if (product.accumulates) {
      add_to_tile(sums, product.c + offset, stride);
    } else if (product.bias != nullptr) {
      add_to_tile(sums, product.bias + column, 0);
    }
    finish_tile(epilogue, sums, product.c, offset, stride, column);
  }
  if constexpr (Fuses) {
    shared_stream.at = stream.at;
    activate_rows(epilogue, product.c + row * stride, stride, Rows, product.n);
  } else if (product.epilogue != nullptr) {
    finish_rows(product.epilogue->from(row * stride, 0), product.c + row * stride, stride, Rows, product.n);
  }
}

template <class T>
void multiply_packed(const Product<T>& product, Panels<T> b) {
  // Elsewhere, a second form is not worth the time to compile.
  constexpr bool kFuses = std::is_same_v<T, float> && HWY_TARGET != HWY_SSE2;
  static constexpr std::array kPlain{multiply_rows<T, 1, false>, multiply_rows<T, 2, false>,
                                     multiply_rows<T, 3, false>, multiply_rows<T, 4, false>,
                                     multiply_rows<T, 5, false>, multiply_rows<T, 6, false>};
  static constexpr std::array kFused{multiply_rows<T, 1, false>,  multiply_rows<T, 2, false>,
                                     multiply_rows<T, 3, false>,  multiply_rows<T, 4, kFuses>,
                                     multiply_rows<T, 5, kFuses>, multiply_rows<T, 6, kFuses>};
  Stream stream{reinterpret_cast<const char*>(b.next), 0};
  // With more tiles to a panel than its rows have bytes, this is 0: waiting for it once then costs next to nothing.
  if (b.next != nullptr) stream.step = kWidth<T> * sizeof(T) / ceil_div(product.m, kTileRows);
  const auto& by_rows = product.epilogue != nullptr || stream.step != 0 ? kFused : kPlain;
  for (int64_t row = 0; row < product.m;) {
    const int64_t rows = next_tile_rows(product.m - row);
    by_rows[rows - 1](product, b, row, stream);
    row += rows;
  }
}

template <class T>
void pack_rows(Panels<T> to, Matrix<T> from, int64_t depth, int64_t columns) {
  using V = Pack<T>;
  constexpr int64_t kRowsAhead = 8;
  for (int64_t k = 0; k < depth; ++k) {
    const T* source = from.data + k * from.row_stride;
    T* target = to.data + k * kWidth<T>;
    for (int64_t column = 0; column < columns; column += kWidth<T>, target += to.stride) {
#pragma GCC unroll 4
      for (int64_t i = 0; i < kWidth<T>; i += kLine<T>)
        hwy::Prefetch(source + kRowsAhead * from.row_stride + column + i);
#pragma GCC unroll 4
      for (int64_t i = 0; i < kWidth<T>; i += V::kLanes) {
        V::load(source + column + i, std::max<int64_t>(0, columns - column - i)).store(target + i);
      }
    }
  }
}

/// Four adjacent floats from every fourth column.
template <class Tag>
HWY_INLINE hn::Vec<Tag> load_quads(Tag tag, const float* from, int64_t column_stride) {
  if constexpr (hn::MaxLanes(Tag()) == 4) {
    return hn::LoadU(tag, from);
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, hn::LoadU(half, from + 4 * column_stride), hn::LoadU(half, from));
  }
}

// Columns that are a power of two apart share a cache set, which has room for no more than eight.
using ColumnGroup = hn::CappedTag<float, 8>;
constexpr int64_t kGroupColumns = hn::MaxLanes(ColumnGroup());

/// Transposes a group of columns of floats, whose elements are adjacent, into a panel. `depth` is a multiple of four.
HWY_INLINE void pack_column_group(float* to, const float* from, int64_t column_stride, int64_t depth) {
  const ColumnGroup tag;
  const hn::Repartition<double, ColumnGroup> pairs;
  for (int64_t k = 0; k < depth; k += 4, from += 4, to += 4 * kWidth<float>) {
    // One line of the next group for each line of this.
#pragma GCC unroll 2
    for (int64_t next = kGroupColumns; next < 2 * kGroupColumns; next += 4)
      hwy::Prefetch(from + (next + k / 4 % 4) * column_stride);
    const auto a = load_quads(tag, from, column_stride);
    const auto b = load_quads(tag, from + column_stride, column_stride);
    const auto c = load_quads(tag, from + 2 * column_stride, column_stride);
    const auto d = load_quads(tag, from + 3 * column_stride, column_stride);
    const auto ab_low = hn::BitCast(pairs, hn::InterleaveLower(tag, a, b));
    const auto ab_high = hn::BitCast(pairs, hn::InterleaveUpper(tag, a, b));
    const auto cd_low = hn::BitCast(pairs, hn::InterleaveLower(tag, c, d));
    const auto cd_high = hn::BitCast(pairs, hn::InterleaveUpper(tag, c, d));
    hn::StoreU(hn::BitCast(tag, hn::InterleaveLower(pairs, ab_low, cd_low)), tag, to);
    hn::StoreU(hn::BitCast(tag, hn::InterleaveUpper(pairs, ab_low, cd_low)), tag, to + kWidth<float>);
    hn::StoreU(hn::BitCast(tag, hn::InterleaveLower(pairs, ab_high, cd_high)), tag, to + 2 * kWidth<float>);
    hn::StoreU(hn::BitCast(tag, hn::InterleaveUpper(pairs, ab_high, cd_high)), tag, to + 3 * kWidth<float>);
  }
}

template <class T>
void pack(Panels<T> to, Matrix<T> from, int64_t depth, int64_t columns) {
  if (from.column_stride == 1) {
    pack_rows(to, from, depth, columns);
    return;
  }
  constexpr int64_t kGroup = std::min(kGroupColumns, kWidth<T>);
  for (int64_t column = 0; column < round_up(columns, kWidth<T>); column += kGroup) {
    T* target = to.data + column / kWidth<T> * to.stride + column % kWidth<T>;
    int64_t k = 0;
    if constexpr (std::is_same_v<T, float>) {
      if (from.row_stride == 1 && column + kGroup <= columns) {
        k = depth / 4 * 4;
        pack_column_group(target, from.from(0, column).data, from.column_stride, k);
      }
    }
    for (; k < depth; ++k) {
      for (int64_t i = 0; i < kGroup; ++i)
        target[k * kWidth<T> + i] = column + i < columns ? *from.from(k, column + i).data : 0;
    }
  }
}

/// Touches only the first `count` elements, or a whole vector if there are more.
template <class T, class V = Pack<SumOf<T>>>
HWY_INLINE V load_terms(const T* from, int64_t count = V::kLanes) {
  if constexpr (!is_16_bit_float<T>) {
    return V::load(from, count);
  } else if constexpr (kHasVectorForm<T>) {
    return load_widened(from, count);
  } else {
    std::array<float, V::kLanes> lanes{};
    for (int64_t i = 0; i < std::min(count, V::kLanes); ++i) lanes[i] = element_cast<float>(from[i]);
    return V::load(lanes.data());
  }
}

template <int Rows, int Chains, class T>
HWY_INLINE void dot_rows(SumOf<T>* results, const T* a, int64_t a_stride, const T* b, int64_t count) {
  using V = Pack<SumOf<T>>;
  // Short runs added up in double, so that the error does not grow with the length.
  constexpr int64_t kRun = 256 * V::kLanes;
  std::array<double, Rows> totals{};
  for (int64_t start = 0; start < count; start += kRun) {
    const int64_t end = std::min(count, start + kRun);
    V sums[Rows][Chains];  // NOLINT(modernize-avoid-c-arrays)
#pragma GCC unroll 8
    for (int i = 0; i < Rows * Chains; ++i) sums[i / Chains][i % Chains] = 0;
    int64_t i = start;
    for (; i + Chains * V::kLanes <= end; i += Chains * V::kLanes) {
#pragma GCC unroll 4
      for (int v = 0; v < Chains; ++v) {
        const V right = load_terms(b + i + v * V::kLanes);
#pragma GCC unroll 4
        for (int row = 0; row < Rows; ++row)
          sums[row][v] = mul_add(load_terms(a + row * a_stride + i + v * V::kLanes), right, sums[row][v]);
      }
    }
#pragma GCC unroll 4
    for (int row = 0; row < Rows; ++row) {
      V sum = sums[row][0];
      for (int64_t j = i; j < end; j += V::kLanes)
        sum = mul_add(load_terms(a + row * a_stride + j, end - j), load_terms(b + j, end - j), sum);
      sum = sum + sums[row][1];
      if constexpr (Chains == 4) sum = sum + (sums[row][2] + sums[row][3]);
      totals[row] += sum_of_lanes(sum);
    }
  }
  for (int row = 0; row < Rows; ++row) results[row] = static_cast<SumOf<T>>(totals[row]);
}

template <class T>
T dot(const T* a, const T* b, int64_t count) {
  T result = 0;
  dot_rows<1, 4>(&result, a, 0, b, count);
  return result;
}

template <int Rows, class T>
void dot_columns(SumOf<T>* sums, Matrix<T> a, Matrix<T> b, int64_t depth, int64_t columns) {
  int64_t j = 0;
  if constexpr (Rows == 1) {
    // Several streams keep more of the memory's bandwidth in use than one.
    constexpr int kStreams = 4;
    for (; j + kStreams <= columns; j += kStreams)
      dot_rows<kStreams, 2>(sums + j, b.from(0, j).data, b.column_stride, a.data, depth);
  }
  for (; j < columns; ++j) {
    std::array<SumOf<T>, Rows> results;
    dot_rows<Rows, Rows == 2 ? 4 : 2>(results.data(), a.data, a.row_stride, b.from(0, j).data, depth);
    for (int row = 0; row < Rows; ++row) sums[row * columns + j] = results[row];
  }
}

template <class T>
void take_dots(SumOf<T>* sums, Matrix<T> a, Matrix<T> b, int64_t rows, int64_t depth, int64_t columns) {
  static constexpr std::array kByRows{dot_columns<1, T>, dot_columns<2, T>, dot_columns<3, T>, dot_columns<4, T>};
  static_assert(kByRows.size() == kThinSide);
  kByRows[rows - 1](sums, a, b, depth, columns);
}

/// Adds `Depth` rows of `b` to `sums`, each times its element of the first row of `a`.
template <int Depth, class T>
HWY_INLINE void add_rows(SumOf<T>* sums, Matrix<T> a, Matrix<T> b, int64_t columns) {
  using V = Pack<SumOf<T>>;
  V factors[Depth];  // NOLINT(modernize-avoid-c-arrays)
#pragma GCC unroll 8
  for (int k = 0; k < Depth; ++k) factors[k] = element_cast<SumOf<T>>(*a.from(0, k).data);
  const auto add = [&](int64_t j, int64_t count) HWY_ATTR {
    V sum = V::load(sums + j, count);
#pragma GCC unroll 8
    for (int k = 0; k < Depth; ++k) sum = mul_add(factors[k], load_terms(b.data + k * b.row_stride + j, count), sum);
    sum.store(sums + j, count);
  };
  int64_t j = 0;
  for (; j + kLine<T> <= columns; j += kLine<T>) {
    // The runs are too short for the processor to learn them.
#pragma GCC unroll 8
    for (int k = Depth; k < 2 * Depth; ++k) __builtin_prefetch(b.data + k * b.row_stride + j, 0, 2);
#pragma GCC unroll 4
    for (int64_t i = 0; i < kLine<T>; i += V::kLanes) add(j + i, V::kLanes);
  }
  for (; j < columns; j += V::kLanes) add(j, columns - j);
}

template <class T>
void combine_rows(SumOf<T>* sums, Matrix<T> a, Matrix<T> b, int64_t rows, int64_t depth, int64_t columns) {
  constexpr int kAtOnce = 8;
  std::fill_n(sums, rows * columns, 0);
  int64_t k = 0;
  for (; k + kAtOnce <= depth; k += kAtOnce) {
    for (int64_t row = 0; row < rows; ++row)
      add_rows<kAtOnce>(sums + row * columns, a.from(row, k), b.from(k, 0), columns);
  }
  for (; k < depth; ++k) {
    for (int64_t row = 0; row < rows; ++row) add_rows<1>(sums + row * columns, a.from(row, k), b.from(k, 0), columns);
  }
}

using AllThinKernels = std::tuple<ThinKernels<Half>, ThinKernels<BFloat16>, ThinKernels<float>, ThinKernels<double>>;

AllThinKernels all_thin_kernels() {
  return {{take_dots<Half>, combine_rows<Half>},
          {take_dots<BFloat16>, combine_rows<BFloat16>},
          {take_dots<float>, combine_rows<float>},
          {take_dots<double>, combine_rows<double>}};
}

TileKernels<float> float_tiles() {
  return {kWidth<float>, pack<float>, multiply_packed<float>, dot<float>, finish_rows<float>};
}
TileKernels<double> double_tiles() {
  return {kWidth<double>, pack<double>, multiply_packed<double>, dot<double>, finish_rows<double>};
}

}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rushlight::cpu {

HWY_EXPORT(float_tiles);
HWY_EXPORT(double_tiles);
HWY_EXPORT(all_thin_kernels);

template <>
const TileKernels<float>& tile_kernels() {
  static const TileKernels<float> kernels = HWY_DYNAMIC_DISPATCH(float_tiles)();
  return kernels;
}

template <>
const TileKernels<double>& tile_kernels() {
  static const TileKernels<double> kernels = HWY_DYNAMIC_DISPATCH(double_tiles)();
  return kernels;
}

template <class T>
const ThinKernels<T>& thin_kernels() {
  static const auto kernels = std::get<ThinKernels<T>>(HWY_DYNAMIC_DISPATCH(all_thin_kernels)());
  return kernels;
}

template const ThinKernels<Half>& thin_kernels();
template const ThinKernels<BFloat16>& thin_kernels();
template const ThinKernels<float>& thin_kernels();
template const ThinKernels<double>& thin_kernels();

}  // namespace rushlight::cpu
#endif
