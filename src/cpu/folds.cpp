#include "cpu/folds.h"

#include <algorithm>
#include <limits>

#include "cpu/lanes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/folds.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/family.h"
#include "cpu/simd/halves.h"
#include "cpu/simd/runs.h"

namespace rushlight::cpu {
void register_fold(FoldKind kind, const Fold& fold);
}

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE {
namespace {

// Rows that a column takes in before it goes back to memory. Each is a stream that the prefetcher has to follow.
constexpr int64_t kRowsAtOnce = 8;

// One stream leaves a third of the memory's bandwidth unused, unless it is fetched ahead. On Zen 3, 4 to 8 kB is best.
constexpr int64_t kBytesAhead = 6144;

/// For a step that reads `Count` elements from `x` on. The address may lie beyond them all, as a prefetch never faults.
template <int64_t Count, class T>
HWY_INLINE void fetch_ahead(const T* x) {
  constexpr uintptr_t kLineBytes = 64;
  const uintptr_t ahead = reinterpret_cast<uintptr_t>(x) + kBytesAhead;
#pragma GCC unroll 8
  for (uintptr_t offset = 0; offset < Count * sizeof(T); offset += kLineBytes)
    __builtin_prefetch(reinterpret_cast<const void*>(ahead + offset));  // NOLINT(performance-no-int-to-ptr)
}

template <class T>
struct Adding {
  static constexpr T kIdentity = 0;
  static HWY_INLINE Pack<T> combine(Pack<T> a, Pack<T> b) { return a + b; }
};

template <class T>
struct Multiplying {
  static constexpr T kIdentity = 1;
  static HWY_INLINE Pack<T> combine(Pack<T> a, Pack<T> b) { return a * b; }
};

/// NaN where `a` or `b` is: a float with every bit set is one. Processors disagree on what Max and Min do with NaN.
template <class T>
HWY_INLINE Pack<T> unless_nan(Pack<T> result, Pack<T> a, Pack<T> b) {
  if constexpr (Pack<T>::kIsInteger)
    return result;
  else
    return result | Pack<T>(hn::VecFromMask(typename Pack<T>::Tag(), hn::IsEitherNaN(a.raw, b.raw)));
}

template <class T>
struct Greatest {
  using Limits = std::numeric_limits<T>;
  static constexpr T kIdentity = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  static HWY_INLINE Pack<T> combine(Pack<T> a, Pack<T> b) { return unless_nan<T>(hn::Max(a.raw, b.raw), a, b); }
};

template <class T>
struct Least {
  using Limits = std::numeric_limits<T>;
  static constexpr T kIdentity = Limits::has_infinity ? Limits::infinity() : Limits::max();
  static HWY_INLINE Pack<T> combine(Pack<T> a, Pack<T> b) { return unless_nan<T>(hn::Min(a.raw, b.raw), a, b); }
};

template <class To, class From>
HWY_INLINE Pack<To> load_as(const From* from, int64_t count) {
  if constexpr (std::is_same_v<To, From>) {
    return Pack<To>::load(from, count);
  } else if constexpr (is_16_bit_float<From> && std::is_same_v<To, float>) {
    return load_widened(from, count);
  } else if constexpr (std::is_same_v<From, BFloat16>) {
    const hn::Rebind<hwy::bfloat16_t, Pack<double>::Tag> narrow;
    const auto* first = reinterpret_cast<const hwy::bfloat16_t*>(from);
    const auto loaded = count >= Pack<To>::kLanes ? hn::LoadU(narrow, first) : hn::LoadN(narrow, first, count);
    return hn::PromoteTo(Pack<double>::Tag(), hn::PromoteTo(hn::Rebind<float, Pack<double>::Tag>(), loaded));
  } else {
    const typename Pack<To>::Tag wide;
    const hn::Rebind<From, decltype(wide)> narrow;
    return hn::PromoteTo(wide, count >= Pack<To>::kLanes ? hn::LoadU(narrow, from) : hn::LoadN(narrow, from, count));
  }
}

/// Combines the terms that `Kind` makes of elements of type `T`, with `Monoid<Total>`.
template <FoldKind Kind, template <class> class Monoid, class T, class Total>
class Folding {
 public:
  static Fold describe() { return {dtype_of<T>, dtype_of<Total>, start, along_rows, down_columns, merge}; }

 private:
  // Widening every float halves the speed of a sum, so a few terms add up first. Their error does not grow with length.
  static constexpr bool kWidensLate =
      (Kind == FoldKind::Sum || Kind == FoldKind::SumOfNumbers) && !std::is_integral_v<T> && !std::is_same_v<T, Total>;
  using Lane = std::conditional_t<kWidensLate, float, Total>;
  using V = Pack<Lane>;
  using M = Monoid<Lane>;
  using Centre = std::conditional_t<Kind == FoldKind::FirstMatch, T, Lane>;
  static constexpr int64_t kLanes = V::kLanes;
  static constexpr bool kHasCentres =
      Kind == FoldKind::Deviation || Kind == FoldKind::SquaredDeviation || Kind == FoldKind::FirstMatch;

  static HWY_INLINE V term(V x, V centre, V position) {
    if constexpr (Kind == FoldKind::CountNonzero)
      return indicator(x != 0);
    else if constexpr (Kind == FoldKind::SumOfNumbers)
      return hn::IfThenZeroElse(hn::IsNaN(x.raw), x.raw);
    else if constexpr (Kind == FoldKind::Deviation)
      return x - centre;
    else if constexpr (Kind == FoldKind::SquaredDeviation)
      return (x - centre) * (x - centre);
    else if constexpr (Kind == FoldKind::FirstMatch)
      return select((x == centre) | is_nan(x), position, M::kIdentity);
    else
      return x;
  }

  template <int64_t Lanes = kLanes>
  static HWY_INLINE V across_lanes(V x) {
    const typename V::Tag tag;
    if constexpr (Kind == FoldKind::Max || Kind == FoldKind::Min) {
      if (!V::kIsInteger && !in_every_lane(!is_nan(x))) return std::numeric_limits<Lane>::quiet_NaN();
      return Kind == FoldKind::Max ? hn::MaxOfLanes(tag, x.raw) : hn::MinOfLanes(tag, x.raw);
    } else if constexpr (Lanes == 1) {
      return x;
    } else {
      return across_lanes<Lanes / 2>(M::combine(x, hn::SlideDownLanes(tag, x.raw, Lanes / 2)));
    }
  }

  static void start(void* totals, int64_t count) {
    std::fill_n(static_cast<Total*>(totals), count, Monoid<Total>::kIdentity);
  }

  /// Leaves a part of the result in each lane.
  static HWY_INLINE V fold_row(const T* x, int64_t count, V centre, V position, V advance) {
    const auto next = [&](int64_t i, int64_t available) HWY_ATTR {
      const V result = term(load_as<Lane>(x + i, available), centre, position);
      position = position + advance;
      return result;
    };
    V a = M::kIdentity;
    int64_t i = 0;
    if constexpr ((Kind == FoldKind::Max || Kind == FoldKind::Min) && !V::kIsInteger) {
      // One test for NaN serves two vectors, and stays out of the chain of comparisons.
      const auto pick = [](V p, V q) HWY_ATTR { return Kind == FoldKind::Max ? greater(p, q) : lesser(p, q); };
      V poison = 0;
      for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
        fetch_ahead<4 * kLanes>(x + i);
        const V b = next(i, kLanes);
        const V c = next(i + kLanes, kLanes);
        const V d = next(i + 2 * kLanes, kLanes);
        const V e = next(i + 3 * kLanes, kLanes);
        a = pick(a, pick(pick(b, c), pick(d, e)));
        poison = unless_nan(unless_nan(poison, b, c), d, e);
      }
      a = a | poison;
    } else if (count >= 4 * kLanes) {
      // Four chains hide the latency of one.
      const auto advanced = [&](V total, int64_t at) HWY_ATTR {
        if constexpr (Kind == FoldKind::SquaredDeviation) {
          const V deviation = load_as<Lane>(x + at, kLanes) - centre;
          return mul_add(deviation, deviation, total);
        } else {
          return M::combine(total, next(at, kLanes));
        }
      };
      V b = a;
      V c = a;
      V d = a;
      if constexpr (Kind == FoldKind::Product && std::is_same_v<T, float>) {
        // Widening takes so long that the loop's own instructions count, and products of pairs need no chain.
        for (; i + 8 * kLanes <= count; i += 8 * kLanes) {
          fetch_ahead<8 * kLanes>(x + i);
          a = a * (next(i, kLanes) * next(i + 4 * kLanes, kLanes));
          b = b * (next(i + kLanes, kLanes) * next(i + 5 * kLanes, kLanes));
          c = c * (next(i + 2 * kLanes, kLanes) * next(i + 6 * kLanes, kLanes));
          d = d * (next(i + 3 * kLanes, kLanes) * next(i + 7 * kLanes, kLanes));
        }
      }
      for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
        fetch_ahead<4 * kLanes>(x + i);
        if constexpr (kWidensLate && std::is_same_v<T, BFloat16>) {
          const WidenedPair lower = load_pair(x + i);
          const WidenedPair upper = load_pair(x + i + 2 * kLanes);
          a = a + term(lower.first, centre, position);
          b = b + term(lower.second, centre, position);
          c = c + term(upper.first, centre, position);
          d = d + term(upper.second, centre, position);
          continue;
        }
        a = advanced(a, i);
        b = advanced(b, i + kLanes);
        c = advanced(c, i + 2 * kLanes);
        d = advanced(d, i + 3 * kLanes);
      }
      a = M::combine(M::combine(a, b), M::combine(c, d));
    }
    if (i < count) fetch_ahead<2 * kLanes>(x + i);
    for (; i + kLanes <= count; i += kLanes) a = M::combine(a, next(i, kLanes));
    if (i < count && i > 0 && Kind != FoldKind::FirstMatch) {
      // A whole vector that ends with the row is much cheaper to load than part of one.
      const Condition<Lane> is_taken{hn::FirstN(typename V::Tag(), i + kLanes - count)};
      a = M::combine(a, select(is_taken, M::kIdentity, next(count - kLanes, kLanes)));
    } else if (i < count) {
      const Condition<Lane> is_element{hn::FirstN(typename V::Tag(), count - i)};
      a = M::combine(a, select(is_element, next(i, count - i), M::kIdentity));
    }
    return a;
  }

  static HWY_FLATTEN void along_rows(void* totals, const FoldBlock& given) {
    const FoldBlock block = given;  // the stores below could alias the original
    const V positions = V(hn::Iota(typename V::Tag(), 0)) * block.position_step + block.first_position;
    const V advance = kLanes * block.position_step;
    for (int64_t row = 0; row < block.rows; ++row) {
      const V centre = kHasCentres ? static_cast<const Centre*>(block.centres)[row] : 0;
      const T* x = static_cast<const T*>(block.data) + row * block.row_stride;
      Total& total = static_cast<Total*>(totals)[row];
      if constexpr (kWidensLate) {
        constexpr int64_t kChunk = 4 * kTermsInBlock * kLanes;
        Pack<double> sums = 0;
        int64_t i = 0;
        for (; i + kChunk < block.columns; i += kChunk) {
          const V part = fold_row(x + i, kChunk, centre, positions, advance);
          const Pack<double>::Tag wide;
          sums = sums + (Pack<double>(hn::PromoteLowerTo(wide, part.raw)) + hn::PromoteUpperTo(wide, part.raw));
        }
        if (i > 0) total += sum_of_lanes(sums);
        total += hn::GetLane(across_lanes(fold_row(x + i, block.columns - i, centre, positions, advance)).raw);
      } else {
        total =
            hn::GetLane(M::combine(total, across_lanes(fold_row(x, block.columns, centre, positions, advance))).raw);
      }
    }
  }

  static HWY_INLINE void take_in(Total* totals, V result, int64_t width) {
    if constexpr (!kWidensLate) {
      M::combine(V::load(totals, width), result).store(totals, width);
    } else if (width == kLanes) {
      add_widened(totals, result);
    } else {
      std::array<Lane, kLanes> lanes;
      result.store(lanes.data());
      for (int64_t i = 0; i < width; ++i) totals[i] += lanes[i];
    }
  }

  static HWY_FLATTEN void down_columns(void* all_totals, const FoldBlock& given) {
    const FoldBlock block = given;  // the stores below could alias the original
    auto* totals = static_cast<Total*>(all_totals);
    const V advance = block.position_step;
    const bool is_one_stream =
        block.row_stride == block.columns && block.columns * kRowsAtOnce * int64_t{sizeof(T)} <= 2 * kBytesAhead;
    for (int64_t row = 0; row < block.rows; row += kRowsAtOnce) {
      const int64_t rows = std::min(kRowsAtOnce, block.rows - row);
      const V first_position = block.first_position + row * block.position_step;
      const auto fold_strip = [&](int64_t column, int64_t width) HWY_ATTR {
        const T* x = static_cast<const T*>(block.data) + row * block.row_stride + column;
        const V centre = kHasCentres ? load_as<Lane>(static_cast<const Centre*>(block.centres) + column, width) : V(0);
        V position = first_position;
        V result = term(load_as<Lane>(x, width), centre, position);
        const auto take_row = [&](int64_t i) HWY_ATTR {
          position = position + advance;
          result = M::combine(result, term(load_as<Lane>(x + i * block.row_stride, width), centre, position));
        };
        if (width == kLanes && rows == kRowsAtOnce) {
          // Short rows that follow each other are one stream, but the processor does not see that in this order.
          if (is_one_stream) fetch_ahead<kRowsAtOnce * kLanes>(x + (kRowsAtOnce - 1) * column);
#pragma GCC unroll 8
          for (int64_t i = 1; i < kRowsAtOnce; ++i) take_row(i);
        } else {
          for (int64_t i = 1; i < rows; ++i) take_row(i);
        }
        take_in(totals + column, result, width);
      };
      int64_t column = 0;
      for (; column + kLanes <= block.columns; column += kLanes) fold_strip(column, kLanes);
      if (column < block.columns) fold_strip(column, block.columns % kLanes);
    }
  }

  static void merge(void* totals, const void* others, int64_t count) {
    using Totals = Pack<Total>;
    auto* own = static_cast<Total*>(totals);
    const auto* other = static_cast<const Total*>(others);
    int64_t i = 0;
    for (; i + Totals::kLanes <= count; i += Totals::kLanes)
      Monoid<Total>::combine(Totals::load(own + i), Totals::load(other + i)).store(own + i);
    for (; i < count; ++i) own[i] = hn::GetLane(Monoid<Total>::combine(own[i], other[i]).raw);
  }
};

template <FoldKind Kind, template <class> class Monoid, class T, class Total = Wide<T>>
void implement_fold() {
  register_fold(Kind, Folding<Kind, Monoid, T, Total>::describe());
}

template <class T>
void implement_folds_of() {
  implement_fold<FoldKind::Sum, Adding, T>();
  if constexpr (!std::is_same_v<T, int32_t>) implement_fold<FoldKind::Product, Multiplying, T>();
  implement_fold<FoldKind::Max, Greatest, T, T>();
  implement_fold<FoldKind::Min, Least, T, T>();
  implement_fold<FoldKind::CountNonzero, Adding, T>();
  implement_fold<FoldKind::FirstMatch, Least, T>();
  if constexpr (std::is_floating_point_v<T>) {
    implement_fold<FoldKind::SumOfNumbers, Adding, T>();
    implement_fold<FoldKind::Deviation, Adding, T>();
    implement_fold<FoldKind::SquaredDeviation, Adding, T>();
  }
}

template <class T>
void implement_16_bit_folds() {
  if constexpr (kHasVectorForm<T>) {
    implement_fold<FoldKind::Sum, Adding, T>();
    implement_fold<FoldKind::Max, Greatest, T, float>();
    implement_fold<FoldKind::Min, Least, T, float>();
  }
}

}  // namespace

void implement_folds() {
  implement_folds_of<float>();
  implement_folds_of<double>();
  implement_folds_of<int64_t>();
  implement_folds_of<int32_t>();
  implement_fold<FoldKind::Max, Greatest, uint8_t, uint8_t>();
  implement_fold<FoldKind::Min, Least, uint8_t, uint8_t>();
  implement_16_bit_folds<BFloat16>();
  implement_16_bit_folds<Half>();
  implement_fold<FoldKind::SumOfNumbers, Adding, BFloat16>();
  implement_fold<FoldKind::Deviation, Adding, BFloat16>();
  implement_fold<FoldKind::SquaredDeviation, Adding, BFloat16>();
}

}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

RUSHLIGHT_KERNEL_FAMILY(implement_folds)

#if HWY_ONCE
namespace rushlight::cpu {
namespace {

constexpr size_t kFoldKindCount = static_cast<size_t>(FoldKind::FirstMatch) + 1;

Fold& entry(FoldKind kind, DType element) {
  static constinit std::array<std::array<Fold, kDTypeCount>, kFoldKindCount> folds;
  return folds[static_cast<size_t>(kind)][static_cast<size_t>(element)];
}

}  // namespace

void register_fold(FoldKind kind, const Fold& fold) { entry(kind, fold.element) = fold; }

const Fold& fold_of(FoldKind kind, DType dtype) {
  for (const DType element : {dtype, DType::UInt8, DType::Int32}) {
    const Fold& fold = entry(kind, element);
    if (fold.start != nullptr && (element == dtype || holds_integers(element, dtype))) return fold;
  }
  return entry(kind, compute_dtype(dtype));
}

}  // namespace rushlight::cpu
#endif
