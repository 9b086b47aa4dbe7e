// Most loops here are plain C++, which the compiler vectorises for each instruction set in turn.
#include "cpu/element_runs.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "core/allocator.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/element_runs.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/family.h"
#include "cpu/simd/halves.h"

namespace rushlight::cpu {
void register_run_converter(DType to, DType from, RunConverter convert);
void register_plane_copier(DType dtype, PlaneCopier copy);
}  // namespace rushlight::cpu

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE {
namespace {

// Conversions in two passes take this many elements at a time.
constexpr int64_t kChunk = 512;

/// A bool is held as a byte: memory from outside may have any value there, and compilers vectorise bytes better.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

template <class To, class From>
HWY_INLINE void convert_each(Stored<To>* __restrict to, const Stored<From>* __restrict from, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    if constexpr (std::is_same_v<From, bool>)
      to[i] = static_cast<Stored<To>>(from[i] < 1 ? from[i] : uint8_t{1});
    else
      to[i] = element_cast<To>(from[i]);
  }
}

/// Between floats and integers, only int32 has instructions everywhere. It holds most values.
template <class To, class From>
HWY_INLINE void convert_through_int32(To* __restrict to, const From* __restrict from, int64_t count) {
  using V = Pack<From>;
  const int64_t whole = count & -V::kLanes;
  Condition<From> fits = V(0) == 0;
  for (int64_t i = 0; i < whole; i += V::kLanes)
    fits = fits & (V::load(from + i) > -0x1p31) & (V::load(from + i) < 0x1p31);
  const int64_t quick = in_every_lane(fits) ? whole : 0;
  for (int64_t i = 0; i < quick; ++i) to[i] = static_cast<To>(static_cast<int32_t>(from[i]));
  for (int64_t i = quick; i < count; ++i) to[i] = element_cast<To>(from[i]);
}

template <class Narrow>
HWY_INLINE void widen(float* to, const Narrow* from, int64_t count) {
  constexpr int64_t kLanes = Pack<float>::kLanes;
  int64_t i = 0;
  if constexpr (kHasVectorForm<Narrow>) {
#pragma GCC unroll 4
    for (; i + kLanes <= count; i += kLanes) load_widened(from + i).store(to + i);
  }
  for (; i < count; ++i) to[i] = from[i];
}

template <class Narrow>
HWY_INLINE void narrow(Narrow* to, const float* from, int64_t count) {
  using V = Pack<float>;
  int64_t i = 0;
  if constexpr (kHasVectorForm<Narrow>) {
    for (; i + 2 * V::kLanes <= count; i += 2 * V::kLanes)
      store_narrowed(to + i, V::load(from + i), V::load(from + i + V::kLanes));
  }
  for (; i < count; ++i) to[i] = Narrow(from[i]);
}

/// The pairs of types that one loop converts, where the general ways would take two passes and leave memory idle in
/// one.
template <class To, class From>
constexpr bool kConvertsAtOnce =
    (std::is_same_v<To, uint32_t> && (std::is_same_v<From, float> || std::is_same_v<From, BFloat16>)) ||
    (std::is_same_v<To, double> && (std::is_same_v<From, int64_t> || std::is_same_v<From, BFloat16>));

template <class To, class From>
HWY_INLINE void convert_at_once(To* to, const From* from, int64_t count) {
  using V = Pack<std::conditional_t<is_16_bit_float<From>, float, From>>;
  const Pack<double>::Tag wide;
  int64_t i = 0;
  for (; i + V::kLanes <= count; i += V::kLanes) {
    V x;
    if constexpr (is_16_bit_float<From>)
      x = load_widened(from + i);
    else
      x = V::load(from + i);
    if constexpr (std::is_same_v<From, int64_t>) {
      hn::StoreU(hn::ConvertTo(wide, x.raw), wide, to + i);
    } else if constexpr (std::is_same_v<To, double>) {
      hn::StoreU(hn::PromoteLowerTo(wide, x.raw), wide, to + i);
      hn::StoreU(hn::PromoteUpperTo(wide, x.raw), wide, to + i + Pack<double>::kLanes);
    } else if (HWY_LIKELY(in_every_lane(abs(x) < 0x1p31))) {
      Pack<int32_t>(hn::ConvertInRangeTo(Pack<int32_t>::Tag(), x.raw)).store(reinterpret_cast<int32_t*>(to + i));
    } else {
      for (int64_t j = i; j < i + V::kLanes; ++j) to[j] = element_cast<To>(from[j]);
    }
  }
  for (; i < count; ++i) to[i] = element_cast<To>(from[i]);
}

/// All ones in each lane whose element is zero.
template <class Lane, class From>
HWY_INLINE Pack<Lane> find_zeros(const From* from) {
  const typename Pack<Lane>::Tag tag;
  if constexpr (sizeof(Lane) == sizeof(From)) {
    const Pack<Lane> bits = Pack<Lane>::load(reinterpret_cast<const Lane*>(from));
    return hn::VecFromMask(tag, ((std::is_integral_v<From> ? bits : bits + bits) == 0).raw);
  } else {
    using Wider = hwy::MakeWide<Lane>;
    const auto lower = find_zeros<Wider>(from).raw;
    const auto upper = find_zeros<Wider>(from + Pack<Wider>::kLanes).raw;
    if constexpr (sizeof(Wider) == sizeof(int64_t))
      return hn::ConcatEven(tag, hn::BitCast(tag, upper), hn::BitCast(tag, lower));
    else
      return hn::OrderedDemote2To(tag, lower, upper);
  }
}

template <class From>
HWY_INLINE void test_each(uint8_t* to, const Stored<From>* from, int64_t count) {
  using V = Pack<int8_t>;
  int64_t i = 0;
  for (; i + V::kLanes <= count; i += V::kLanes)
    (find_zeros<int8_t>(from + i) + 1).store(reinterpret_cast<int8_t*>(to + i));
  for (; i < count; ++i) to[i] = element_cast<bool>(from[i]);
}

template <class To, class From>
HWY_NOINLINE void convert_run(void* target, const void* source, int64_t count) {
  auto* to = static_cast<Stored<To>*>(target);
  const auto* from = static_cast<const Stored<From>*>(source);
  constexpr bool kTruncates = std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>;
  if constexpr (std::is_same_v<To, bool> && sizeof(From) > 1) {
    test_each<From>(to, from, count);
  } else if constexpr (kConvertsAtOnce<To, From>) {
    convert_at_once(to, from, count);
  } else if constexpr (is_16_bit_float<To> && std::is_same_v<From, bool>) {
    const uint16_t one = To(1.0F).bits;
    auto* __restrict bits = static_cast<uint16_t*>(target);
    for (int64_t i = 0; i < count; ++i) bits[i] = from[i] != 0 ? one : uint16_t{0};
  } else if constexpr (is_16_bit_float<From> && std::is_same_v<To, float>) {
    widen(to, from, count);
  } else if constexpr (is_16_bit_float<To> && std::is_same_v<From, float>) {
    narrow(to, from, count);
  } else if constexpr (is_16_bit_float<To> || is_16_bit_float<From>) {
    alignas(kAlignment) std::array<float, kChunk> floats;
    for (int64_t i = 0; i < count; i += kChunk) {
      convert_run<float, From>(floats.data(), from + i, std::min(kChunk, count - i));
      convert_run<To, float>(to + i, floats.data(), std::min(kChunk, count - i));
    }
  } else if constexpr (kTruncates || (std::is_same_v<From, int64_t> && std::is_floating_point_v<To>)) {
    for (int64_t i = 0; i < count; i += kChunk) convert_through_int32(to + i, from + i, std::min(kChunk, count - i));
  } else {
    convert_each<To, From>(to, from, count);
  }
}

template <class T>
void pair_with_zeros(void* target, const void* source, int64_t count) {
  T* __restrict to = static_cast<T*>(target);
  const T* __restrict from = static_cast<const T*>(source);
  const typename Pack<T>::Tag tag;
  int64_t i = 0;
  for (; i + Pack<T>::kLanes <= count; i += Pack<T>::kLanes)
    hn::StoreInterleaved2(hn::LoadU(tag, from + i), hn::Zero(tag), tag, to + 2 * i);
  for (; i < count; ++i) {
    to[2 * i] = from[i];
    to[2 * i + 1] = 0;
  }
}

template <class To, class From>
RunConverter converter_for() {
  if constexpr (std::is_same_v<To, From>) {
    return nullptr;
  } else if constexpr (std::is_integral_v<To> && std::is_signed_v<To> && (std::is_integral_v<From> || sizeof(To) < 8)) {
    // Integers wrap, so the sign of the target makes no difference.
    return convert_run<std::make_unsigned_t<To>, From>;
  } else {
    return convert_run<To, From>;
  }
}

/// Covers a row of at least `Width` bytes with calls of `move(offset)`. The last overlaps the one before.
template <int64_t Width, class Move>
HWY_INLINE void cover(int64_t bytes, const Move& move) {
  int64_t i = 0;
  for (; i + 2 * Width < bytes; i += 2 * Width) {
    move(i);
    move(i + Width);
  }
  if (i + Width < bytes) move(i);
  move(bytes - Width);
}

/// Not by memcpy, whose string instructions are up to six times slower than this on AMD's processors.
template <size_t Width>
HWY_INLINE void copy_rows_by(Plane to, Plane from, int64_t rows, int64_t bytes) {
  const hn::CappedTag<uint8_t, Width> tag;
  for (int64_t row = 0; row < rows; ++row) {
    uint8_t* target = &to.at<uint8_t>(row, 0);
    const uint8_t* source = &from.at<uint8_t>(row, 0);
    cover<hn::MaxLanes(tag)>(bytes,
                             [&](int64_t i) HWY_ATTR { hn::StoreU(hn::LoadU(tag, source + i), tag, target + i); });
  }
}

constexpr int64_t kVectorBytes = Pack<uint8_t>::kLanes;
constexpr int64_t kShortestRowBytes = 4;

HWY_NOINLINE void copy_rows(Plane to, Plane from, int64_t rows, int64_t bytes) {
  if (bytes >= kVectorBytes) return copy_rows_by<kVectorBytes>(to, from, rows, bytes);
  if (bytes >= 16) return copy_rows_by<16>(to, from, rows, bytes);
  if (bytes >= 8) return copy_rows_by<8>(to, from, rows, bytes);
  return copy_rows_by<kShortestRowBytes>(to, from, rows, bytes);
}

template <class Bits>
HWY_INLINE void fill_rows(Plane to, Plane from, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    std::byte* target = &to.at<std::byte>(row, 0);
    const Pack<Bits> value = from.at<Bits>(row, 0);
    cover<kVectorBytes>(columns * sizeof(Bits),
                        [&](int64_t i) HWY_ATTR { value.store(reinterpret_cast<Bits*>(target + i)); });
  }
}

template <class Bits, int64_t Step>
HWY_INLINE void gather_rows(Plane to, Plane from, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    Bits* __restrict target = &to.at<Bits>(row, 0);
    const Bits* __restrict source = &from.at<Bits>(row, 0);
    int64_t i = 0;
    if constexpr (Step == 2) {
      using V = Pack<Bits>;
      // Not the last vector, whose odd lanes would end beyond the last element.
      for (; i + V::kLanes < columns; i += V::kLanes) {
        V(hn::ConcatEven(typename V::Tag(), V::load(source + 2 * i + V::kLanes).raw, V::load(source + 2 * i).raw))
            .store(target + i);
      }
    }
    for (; i < columns; ++i) target[i] = source[i * Step];
  }
}

/// Fills a square of `to`, as many elements on a side as fit 16 bytes, from one whose columns are dense.
template <class Bits>
HWY_INLINE void transpose_square(Plane to, Plane from) {
  const hn::Full128<Bits> tag;
  constexpr int64_t kSide = hn::MaxLanes(tag);
  std::array<hn::Vec<decltype(tag)>, kSide> lines;
#pragma GCC unroll 16
  for (int64_t i = 0; i < kSide; ++i) lines[i] = hn::LoadU(tag, &from.at<Bits>(0, i));
  // Each perfect shuffle rotates the bits of an element's index by one place.
#pragma GCC unroll 4
  for (int64_t shuffled = 1; shuffled < kSide; shuffled *= 2) {
    const auto before = lines;
#pragma GCC unroll 8
    for (int64_t i = 0; i < kSide / 2; ++i) {
      lines[2 * i] = hn::InterleaveLower(tag, before[i], before[i + kSide / 2]);
      lines[2 * i + 1] = hn::InterleaveUpper(tag, before[i], before[i + kSide / 2]);
    }
  }
#pragma GCC unroll 16
  for (int64_t i = 0; i < kSide; ++i) hn::StoreU(lines[i], tag, &to.at<Bits>(i, 0));
}

/// `to` has dense rows and `from` dense columns, with room for a square. Lines that are a power of two apart evict
/// each other, so each is read or written in one go, by way of a compact buffer.
template <class Bits>
HWY_NOINLINE void transpose(Plane to, Plane from, int64_t rows, int64_t columns) {
  constexpr int64_t kUnit = sizeof(Bits);
  constexpr int64_t kSide = 16 / kUnit;
  constexpr int64_t kBlock = std::min<int64_t>(64, 256 / kUnit);
  // The processor foresees no line that is this far from the last.
  constexpr int64_t kFarStep = 1024;
  constexpr int64_t kLinesAhead = 16;
  alignas(kAlignment) std::array<std::byte, kBlock * kBlock * kUnit> buffer;
  const Plane compact{buffer.data(), kUnit, kBlock * kUnit};
  // Blocks and squares at the far edges overlap their neighbours.
  for (int64_t top = 0; top < rows; top += kBlock) {
    for (int64_t left = 0; left < columns; left += kBlock) {
      const int64_t first_row = std::min(top, rows - kSide);
      const int64_t first_column = std::min(left, columns - kSide);
      const int64_t height = std::min(kBlock, rows - first_row);
      const int64_t width = std::min(kBlock, columns - first_column);
      const Plane source = from.from(first_row, first_column);
      for (int64_t j = 0; j < width; j += kSide) {
        const int64_t ahead = std::min(first_column + j + kLinesAhead, columns - kSide);
        for (int64_t line = 0; line < kSide && from.column_step >= kFarStep; ++line) {
          for (int64_t i = 0; i < height; i += kAlignment / kUnit)
            __builtin_prefetch(&from.at<Bits>(first_row + i, ahead + line));
        }
        for (int64_t i = 0; i < height; i += kSide) {
          const int64_t row = std::min(i, height - kSide);
          const int64_t column = std::min(j, width - kSide);
          transpose_square<Bits>(compact.from(row, column), source.from(row, column));
        }
      }
      copy_rows(to.from(first_row, first_column), compact, height, width * kUnit);
    }
  }
}

/// Moves rows of under 16 bytes, which follow each other forward or backward in both directions, as pixels do in a
/// flip. Returns how many it moved: the last few have no room for a vector.
HWY_NOINLINE int64_t shuffle_rows(Plane to, Plane from, int64_t rows, int64_t bytes) {
  const hn::Full128<uint8_t> tag;
  constexpr int64_t kWindow = hn::MaxLanes(tag);
  const int64_t unit = to.column_step;
  const int64_t lowest = (from.column_step < 0 ? unit - bytes : 0) + (from.row_step < 0 ? bytes - kWindow : 0);
  std::array<uint8_t, kWindow> sources{};
  int64_t at_once = 0;
  for (uint8_t* next = sources.data(); (at_once + 1) * bytes <= kWindow; ++at_once) {
    for (int64_t column = 0; column * unit < bytes; ++column, next += unit)
      std::iota(next, next + unit, at_once * from.row_step + column * from.column_step - lowest);
  }
  const auto order = hn::LoadU(tag, sources.data());
  int64_t row = 0;
  for (; (rows - row) * bytes >= kWindow; row += at_once)
    hn::StoreU(hn::TableLookupBytes(hn::LoadU(tag, &from.at<uint8_t>(row, 0) + lowest), order), tag,
               &to.at<uint8_t>(row, 0));
  return row;
}

template <class Bits>
void copy_plane(Plane to, Plane from, int64_t rows, int64_t columns) {
  constexpr int64_t kUnit = sizeof(Bits);
  constexpr int64_t kFewColumns = 8;
  constexpr int64_t kRowsToShuffle = 64;
  if (const int64_t bytes = columns * kUnit; bytes < 16 && rows >= kRowsToShuffle && to.column_step == kUnit &&
                                             to.row_step == bytes && std::abs(from.column_step) == kUnit &&
                                             std::abs(from.row_step) == bytes) {
    const int64_t done = shuffle_rows(to, from, rows, bytes);
    to = to.from(done, 0);
    from = from.from(done, 0);
    rows -= done;
  }
  if (to.column_step == kUnit && from.column_step == kUnit && columns * kUnit >= kShortestRowBytes)
    return copy_rows(to, from, rows, columns * kUnit);
  if (columns < kFewColumns ? rows > columns : to.row_step == kUnit && to.column_step != kUnit && rows >= kFewColumns) {
    std::swap(rows, columns);
    std::swap(to.row_step, to.column_step);
    std::swap(from.row_step, from.column_step);
  }
  if constexpr (std::is_integral_v<Bits>) {
    if (to.column_step == kUnit && columns * kUnit >= 16) {
      if (from.column_step == kUnit) return copy_rows(to, from, rows, columns * kUnit);
      if (from.column_step == 0 && columns * kUnit >= kVectorBytes) return fill_rows<Bits>(to, from, rows, columns);
      if (from.row_step == kUnit && rows * kUnit >= 16 && rows * columns > kFewColumns * kFewColumns)
        return transpose<Bits>(to, from, rows, columns);
      if (from.column_step == -kUnit) return gather_rows<Bits, -1>(to, from, rows, columns);
      if (from.column_step == 2 * kUnit) return gather_rows<Bits, 2>(to, from, rows, columns);
      if (from.column_step == 3 * kUnit) return gather_rows<Bits, 3>(to, from, rows, columns);
    }
  }
  for (int64_t row = 0; row < rows; ++row) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < columns; ++i) to.at<Bits>(row, i) = from.at<Bits>(row, i);
  }
}

}  // namespace

void implement_element_runs() {
  for (int i = 0; i < kDTypeCount; ++i) {
    const auto to = static_cast<DType>(i);
    register_plane_copier(to, visit_bits(to, []<class Bits>() -> PlaneCopier { return copy_plane<Bits>; }));
    for (int j = 0; j < kDTypeCount; ++j) {
      const auto from = static_cast<DType>(j);
      if (is_complex(to) || is_complex(from)) continue;
      register_run_converter(to, from, visit(to, [&]<class To>() {
                               return visit(from, []<class From>() { return converter_for<To, From>(); });
                             }));
    }
  }
  register_run_converter(DType::Complex64, DType::Float32, pair_with_zeros<float>);
  register_run_converter(DType::Complex128, DType::Float64, pair_with_zeros<double>);
}

}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

RUSHLIGHT_KERNEL_FAMILY(implement_element_runs)

#if HWY_ONCE
namespace rushlight::cpu {
namespace {

constinit std::array<std::array<RunConverter, kDTypeCount>, kDTypeCount> run_converters{};
constinit std::array<PlaneCopier, kDTypeCount> plane_copiers{};

}  // namespace

void register_run_converter(DType to, DType from, RunConverter convert) {
  run_converters[static_cast<size_t>(to)][static_cast<size_t>(from)] = convert;
}
void register_plane_copier(DType dtype, PlaneCopier copy) { plane_copiers[static_cast<size_t>(dtype)] = copy; }

RunConverter run_converter(DType to, DType from) {
  return run_converters[static_cast<size_t>(to)][static_cast<size_t>(from)];
}
PlaneCopier plane_copier(DType dtype) { return plane_copiers[static_cast<size_t>(dtype)]; }

}  // namespace rushlight::cpu
#endif
