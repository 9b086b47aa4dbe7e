// On x86, GCC interleaves the vectors that an exponential takes together only if it is asked to.
#ifndef __clang__
#pragma GCC optimize("schedule-insns", "sched-pressure", "fp-contract=off")
#endif

#include "ops/softmax.h"

#include <algorithm>

#include "core/threads.h"
#include "cpu/convert.h"
#include "cpu/dense.h"
#include "cpu/folds.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/softmax.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/family.h"
#include "cpu/simd/math.h"

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE {
namespace {

// A slab is read three times, so it aims for a size that stays in the L1 cache.
constexpr int64_t kSlabElements = 2048;
constexpr int64_t kMostLines = 256;
// Columns come in strips of several cache lines even if they are long, or the prefetcher cannot follow.
constexpr int64_t kFewestColumns = 64;
// Fewer columns than this leave vectors so empty that long ones are turned into rows.
constexpr int64_t kNarrow = 8;
// The work for one element, where an addition is 1.
constexpr int64_t kCost = 8;

/// One number for each line of a slab.
template <class T>
using PerLine = std::array<T, kMostLines>;

/// Neighbouring lines of a dense array, where a line is the elements that are normalised together.
struct Slab {
  int64_t offset;
  int64_t rows;
  int64_t columns;
  int64_t row_stride;
  bool lines_are_rows;

  int64_t lines() const { return lines_are_rows ? rows : columns; }
  bool is_narrow() const { return !lines_are_rows && columns < kNarrow && rows > kFewestColumns; }
  /// Rows that lie far apart tend to share a few sets of the cache, and evict each other.
  bool is_compact() const { return row_stride == columns && !is_narrow(); }

  Plane within(const std::byte* array, DType dtype) const {
    const int64_t unit = itemsize(dtype);
    return {const_cast<std::byte*>(array) + offset * unit, unit, row_stride * unit};
  }

  template <class T, class Total>
  void fold(FoldKind kind, const T* array, PerLine<Total>& totals) const {
    const Fold& chosen = fold_of(kind, dtype_of<T>);
    chosen.start(totals.data(), lines());
    (lines_are_rows ? chosen.along_rows : chosen.down_columns)(totals.data(),
                                                               {array + offset, rows, columns, row_stride});
  }

  /// Fills `out` with `formula(elements, numbers)`, where `elements(array)` gives a vector of any array of the same
  /// shape, and `numbers(per_line)` the numbers that go with it. A formula that `IsLong` gets several vectors at a
  /// time, as the processor would not overlap them.
  template <bool IsLong = false, class T, class Formula>
  HWY_INLINE void fill(T* out, const Formula& formula) const {
    using V = Pack<T>;
    const Slab slab = *this;  // the stores below could alias the original
    for (int64_t row = 0; row < slab.rows; ++row) {
      const int64_t first = slab.offset + row * slab.row_stride;
      const auto compute = [&](int64_t column, int64_t count) HWY_ATTR __attribute__((always_inline)) {
        const auto elements = [&](const T* array) HWY_ATTR { return V::load(array + first + column, count); };
        const auto numbers = [&](const PerLine<T>& values) HWY_ATTR {
          return slab.lines_are_rows ? V(values[row]) : V::load(&values[column], count);
        };
        return formula(elements, numbers);
      };
      // The last vector overlaps the one before, as partial vectors are slow. The formula may read `out`, so it is
      // computed before any store.
      const int64_t last = std::max<int64_t>(slab.columns - V::kLanes, 0);
      const V ending = compute(last, slab.columns);
      int64_t column = 0;
      if constexpr (IsLong && std::is_same_v<T, float>) {
        for (; column + 2 * V::kLanes < last; column += 3 * V::kLanes) {
          const V a = compute(column, V::kLanes);
          const V b = compute(column + V::kLanes, V::kLanes);
          const V c = compute(column + 2 * V::kLanes, V::kLanes);
          a.store(out + first + column);
          b.store(out + first + column + V::kLanes);
          c.store(out + first + column + 2 * V::kLanes);
        }
      }
      for (; column < last; column += V::kLanes) compute(column, V::kLanes).store(out + first + column);
      ending.store(out + first + last, slab.columns);
    }
  }

  /// Sets `results` to `finish(sum)` for each line.
  template <class T, class Finish>
  void sum(const T* array, PerLine<T>& results, const Finish& finish) const {
    PerLine<double> sums;
    fold(FoldKind::Sum, array, sums);
    for (int64_t i = 0; i < lines(); ++i) results[i] = finish(static_cast<T>(sums[i]));
  }
};

// These are `exp` for arguments that are NaN or at most 0, so they need no guard against overflow. The power of two
// starts out too large, and the last product makes a result subnormal if it should be.
HWY_INLINE Pack<float> decay(Pack<float> x) {
  using namespace single_precision;
  const auto vanishes = x < -104;
  const auto [exponent, excess] = exponential(hn::IfThenZeroElse(vanishes.raw, x.raw));
  const Floats scale = hn::IfThenZeroElse(vanishes.raw, power_of_two(exponent + 64).raw);
  return mul_add(excess, scale, scale) * 0x1p-64;
}

HWY_INLINE Pack<double> decay(Pack<double> x) {
  using namespace double_precision;
  if constexpr (!kFusesMultiplyAdd) return exp(x);
  const auto vanishes = x < -746;
  const auto [scale, fraction] = exponential(hn::IfThenZeroElse(vanishes.raw, x.raw));
  const Doubles raised = hn::IfThenZeroElse(vanishes.raw, from_bits(bits_of(scale) + (int64_t{64} << 52)).raw);
  return raised * fraction.value() * 0x1p-64;
}

template <class T, bool TakesLog>
HWY_FLATTEN void forward(const Slab& slab, T* out, const T* x, const T* /*unused*/) {
  PerLine<T> largest;
  PerLine<T> scale;
  slab.fold(FoldKind::Max, x, largest);
  slab.fill<true>(out, [&](auto elements, auto numbers) HWY_ATTR
                  __attribute__((always_inline)) { return decay(elements(x) - numbers(largest)); });
  slab.sum(out, scale, [](T total) { return TakesLog ? std::log(total) : 1 / total; });
  slab.fill(out, [&](auto elements, auto numbers) HWY_ATTR {
    // One at a time: a large maximum would swallow the logarithm.
    return TakesLog ? elements(x) - numbers(largest) - numbers(scale) : elements(out) * numbers(scale);
  });
}

template <class T, bool TakesLog>
HWY_FLATTEN void backward(const Slab& slab, T* out, const T* grad, const T* y) {
  PerLine<T> total;
  if constexpr (TakesLog) {
    slab.sum(grad, total, std::identity());
    slab.fill<true>(out, [&](auto elements, auto numbers) HWY_ATTR
                    __attribute__((always_inline)) { return elements(grad) - exp(elements(y)) * numbers(total); });
  } else {
    slab.fill(out, [&](auto elements, auto /*numbers*/) HWY_ATTR { return elements(grad) * elements(y); });
    slab.sum(out, total, std::identity());
    slab.fill(out,
              [&](auto elements, auto numbers) HWY_ATTR { return elements(y) * (elements(grad) - numbers(total)); });
  }
}

/// `inner` is the distance between neighbours in a line.
void for_each_slab(int64_t elements, int64_t length, int64_t inner, FunctionRef<void(const Slab&)> body) {
  const bool lines_are_rows = inner == 1;
  const int64_t lines = lines_are_rows ? elements / length : inner;  // that lie side by side
  const int64_t fitting = round_up(ceil_div(kSlabElements, length), lines_are_rows ? 1 : kFewestColumns);
  const int64_t width = std::min({lines, fitting, kMostLines});
  const int64_t across = ceil_div(lines, width);
  parallel_for(elements / (lines * length) * across, grain_for(kCost * width * length),
               [&](int64_t begin, int64_t end) {
                 for (int64_t i = begin; i < end; ++i) {
                   const int64_t first = i % across * width;
                   const int64_t count = std::min(width, lines - first);
                   body(lines_are_rows ? Slab{first * length, count, length, length, true}
                                       : Slab{i / across * length * inner + first, length, count, inner, false});
                 }
               });
}

template <class T>
using SlabKernel = void (*)(const Slab&, T* out, const T* first, const T* second);

/// A dense array of any floating-point dtype. That of an undefined tensor has no data.
struct Array {
  const std::byte* data;
  DType dtype;
};

/// Runs the kernel on compact copies of a slab. The arrays are the output and the two inputs.
template <class T>
void run_on_copies(SlabKernel<T> kernel, const Slab& slab, const std::array<Array, 3>& arrays) {
  constexpr int64_t kUnit = sizeof(T);
  const int64_t elements = round_up(slab.rows * slab.columns, kAlignment / kUnit);
  const Allocation scratch((arrays[2].data != nullptr ? 3 : 2) * elements * kUnit);
  const Plane first = slab.is_narrow() ? Plane{scratch.data(), slab.rows * kUnit, kUnit}
                                       : Plane{scratch.data(), kUnit, slab.columns * kUnit};
  for (int64_t i = 1; i < 3 && arrays[i].data != nullptr; ++i) {
    const Plane copy{first.data + i * elements * kUnit, first.column_step, first.row_step};
    converter(dtype_of<T>, arrays[i].dtype)(copy, slab.within(arrays[i].data, arrays[i].dtype), slab.rows,
                                            slab.columns);
  }
  T* copies = reinterpret_cast<T*>(scratch.data());
  kernel(slab.is_narrow() ? Slab{0, slab.columns, slab.rows, slab.rows, true}
                          : Slab{0, slab.rows, slab.columns, slab.columns, slab.lines_are_rows},
         copies, copies + elements, copies + 2 * elements);
  converter(arrays[0].dtype, dtype_of<T>)(slab.within(arrays[0].data, arrays[0].dtype), first, slab.rows, slab.columns);
}

/// Works in the order in which `out` lies in memory.
template <class T>
void run(SlabKernel<T> kernel, const Tensor& out, const Tensor& first, const Tensor& second, int64_t dim) {
  const Order order =
      out.storage().layout() && lies_in(out, Order::ChannelsLast) ? Order::ChannelsLast : Order::RowMajor;
  const DType second_dtype = second.defined() ? second.dtype() : dtype_of<T>;
  const DenseInput a(first, first.dtype(), order);
  const DenseInput b(second, second_dtype, order);
  const DenseOutput result(out, out.dtype(), order);
  const std::array arrays{Array{result.data<std::byte>(), out.dtype()}, Array{a.data<std::byte>(), first.dtype()},
                          Array{b.data<std::byte>(), second_dtype}};
  const bool is_native = std::ranges::all_of(arrays, [](const Array& array) { return array.dtype == dtype_of<T>; });
  dim = wrap_dim(dim, out.dim());
  int64_t inner = out.dim() > 0 ? product(out.sizes().from(dim + 1)) : 1;
  if (order == Order::ChannelsLast && out.dim() > 2) inner = channels_last_strides(out.sizes())[dim];
  for_each_slab(out.numel(), out.size(dim), inner, [&](const Slab& slab) {
    if (is_native && (slab.is_compact() || slab.rows <= kNarrow)) {
      kernel(slab, result.data<T>(), a.data<T>(), b.data<T>());
    } else {
      run_on_copies(kernel, slab, arrays);
    }
  });
  result.finish();
}

template <bool TakesLog>
void implement_pair(const Op& op, const Op& backward_op) {
  implement(op, [](const Tensor& out, const Tensor& input, int64_t dim) {
    visit_floating(out.dtype(), [&]<class T>() { run<T>(forward<T, TakesLog>, out, input, {}, dim); });
  });
  implement(backward_op, [](const Tensor& out, const Tensor& grad, const Tensor& output, int64_t dim) {
    visit_floating(out.dtype(), [&]<class T>() { run<T>(backward<T, TakesLog>, out, grad, output, dim); });
  });
}

}  // namespace

void implement_softmax() {
  implement_pair<false>(ops::plain_softmax, ops::softmax_backward);
  implement_pair<true>(ops::plain_log_softmax, ops::log_softmax_backward);
}

}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

RUSHLIGHT_KERNEL_FAMILY(implement_softmax)
