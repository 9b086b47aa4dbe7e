// Walking and summing dense runs of elements, a vector at a time.
//
// Include this after <hwy/foreach_target.h>. Its guard toggles, so that it is compiled once for each instruction set.
#if defined(RUSHLIGHT_CPU_SIMD_RUNS_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RUSHLIGHT_CPU_SIMD_RUNS_H
#undef RUSHLIGHT_CPU_SIMD_RUNS_H
#else
#define RUSHLIGHT_CPU_SIMD_RUNS_H
#endif

#include <algorithm>

#include "cpu/simd/pack.h"

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE {

/// How many terms a lane adds in its own precision before they join a total in double. The rounding errors of such
/// blocks are independent, so a total is as good as one rounded once, however long it is.
inline constexpr int64_t kTermsInBlock = 8;

/// Calls `body(index, lanes)` for each vector from `begin` to `end`. In all but the last call `lanes` is a constant,
/// so a `HWY_FLATTEN` caller gets a loop that is free of tests for the end.
template <class T, class Body>
HWY_INLINE void for_each_pack(int64_t begin, int64_t end, const Body& body) {
  int64_t index = begin;
  for (; index + Pack<T>::kLanes <= end; index += Pack<T>::kLanes) body(index, Pack<T>::kLanes);
  if (index < end) body(index, end - index);
}

/// Adds each lane to its own total.
template <class T>
HWY_INLINE void add_widened(double* totals, Pack<T> terms) {
  using Wide = Pack<double>;
  if constexpr (std::is_same_v<T, double>) {
    (Wide::load(totals) + terms).store(totals);
  } else {
    (Wide::load(totals) + Wide(hn::PromoteLowerTo(Wide::Tag(), terms.raw))).store(totals);
    (Wide::load(totals + Wide::kLanes) + Wide(hn::PromoteUpperTo(Wide::Tag(), terms.raw))).store(totals + Wide::kLanes);
  }
}

template <class T>
struct Factors {
  Pack<T> a;
  Pack<T> b;
};

/// The sums of `a` and of `a * b` over any number of runs.
template <class T>
class RunSums {
 public:
  /// `factors(index, lanes)` returns `Factors`, which must be zero in the spare lanes.
  template <class Function>
  HWY_INLINE void add(int64_t begin, int64_t end, const Function& factors) {
    constexpr int64_t kBlock = kTermsInBlock * Pack<T>::kLanes;
    for (int64_t start = begin; start < end; start += kBlock) {
      Pack<T> sum = 0;
      Pack<T> dot = 0;
      for_each_pack<T>(start, std::min(start + kBlock, end), [&](int64_t index, int64_t lanes) HWY_ATTR {
        const Factors<T> pair = factors(index, lanes);
        sum = sum + pair.a;
        dot = mul_add(pair.a, pair.b, dot);
      });
      add_widened(sums_.data(), sum);
      add_widened(dots_.data(), dot);
    }
  }

  HWY_INLINE double sum() const { return total(sums_); }
  HWY_INLINE double dot() const { return total(dots_); }

 private:
  using Totals = std::array<double, Pack<T>::kLanes>;

  static HWY_INLINE double total(const Totals& totals) {
    using Wide = Pack<double>;
    const Wide lower = Wide::load(totals.data());
    if constexpr (std::is_same_v<T, double>) {
      return sum_of_lanes(lower);
    } else {
      return sum_of_lanes(lower + Wide::load(totals.data() + Wide::kLanes));
    }
  }

  Totals sums_{};
  Totals dots_{};
};

}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
