#include "cpu/attention/rows.h"

#include <limits>

#include "core/shape.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/attention/rows.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/math.h"
#include "cpu/simd/runs.h"

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE {
namespace {

template <class T>
constexpr T kLowest = -std::numeric_limits<T>::infinity();

template <class T>
HWY_INLINE Condition<T> first_lanes(int64_t count) {
  return {hn::FirstN(typename Pack<T>::Tag(), count)};
}

/// A NaN is passed over here, and reaches the result through the sum of the exponentials.
template <class T>
HWY_FLATTEN T finish(T* scores, const T* mask, T scale, int64_t count, int64_t columns) {
  using V = Pack<T>;
  V largest = kLowest<T>;
  for_each_pack<T>(0, count, [&](int64_t i, int64_t lanes) HWY_ATTR {
    V score = V::load(scores + i) * scale;
    if (mask != nullptr) score = score + V::load(mask + i, lanes);
    if (lanes < V::kLanes) score = select(first_lanes<T>(lanes), score, kLowest<T>);
    score.store(scores + i);
    largest = greater(score, largest);
  });
  for (int64_t i = round_up(count, V::kLanes); i < columns; i += V::kLanes) V(kLowest<T>).store(scores + i);
  return hn::ReduceMax(typename V::Tag(), largest.raw);
}

// NOLINTBEGIN(modernize-avoid-c-arrays): GCC keeps only plain arrays in registers

/// The exponentials of numbers that are NaN or at most 0, within 3 units in the last place of their sum. Each step
/// takes all vectors in turn, as one vector's chain is too long for the processor to overlap with the next one's.
template <size_t Count>
HWY_INLINE void decay(Pack<float> (&x)[Count]) {
  using namespace single_precision;
  // Smaller weights count for nothing, and would be subnormal, which slows the products down a hundredfold.
  constexpr float kNegligible = -60;
  // With the exponent's bias, so that the low bits of the sum are those of the power of two.
  constexpr float kBiasedRounder = kRounder + 127;
  // Of the polynomial from 1 that has the least relative error for |x| up to ln 2 / 2, highest first.
  constexpr std::array kCoefficients{0.00829028524F, 0.0418980978F, 0.166676372F, 0.499991477F, 0.999999702F, 1.0F};
  Floats power[Count];
  Floats sum[Count];
#pragma GCC unroll 4
  for (size_t v = 0; v < Count; ++v) {
    const Floats limited = greater(kNegligible, x[v]);
    const Floats shifted = mul_add(limited, std::numbers::log2e, kBiasedRounder);
    power[v] = hn::IfThenZeroElse((x[v] < kNegligible).raw, from_bits(hn::ShiftLeft<23>(bits_of(shifted).raw)).raw);
    x[v] = mul_add(shifted - kBiasedRounder, -std::numbers::ln2, limited);
    sum[v] = kCoefficients[0];
  }
#pragma GCC unroll 5
  for (size_t term = 1; term < kCoefficients.size(); ++term) {
#pragma GCC unroll 4
    for (size_t v = 0; v < Count; ++v) sum[v] = mul_add(sum[v], x[v], kCoefficients[term]);
  }
#pragma GCC unroll 4
  for (size_t v = 0; v < Count; ++v) x[v] = sum[v] * power[v];
}

template <size_t Count>
HWY_INLINE void decay(Pack<double> (&x)[Count]) {
  for (Pack<double>& exponent : x) {
    const auto is_negligible = exponent < -600;
    exponent = select(is_negligible, 0, exp(select(is_negligible, 0, exponent)));
  }
}

/// Calls `use(index, exp(score - shift))` for each vector of scores.
template <class T, class Use>
HWY_INLINE void for_each_weight(const T* scores, T shift, int64_t columns, const Use& use) {
  using V = Pack<T>;
  int64_t i = 0;
  const auto take = [&]<int Count>() HWY_ATTR {
    for (; i + (Count - 1) * V::kLanes < columns; i += Count * V::kLanes) {
      V weights[Count];
#pragma GCC unroll 4
      for (int v = 0; v < Count; ++v) weights[v] = V::load(scores + i + v * V::kLanes) - shift;
      decay(weights);
#pragma GCC unroll 4
      for (int v = 0; v < Count; ++v) use(i + v * V::kLanes, weights[v]);
    }
  };
  if constexpr (std::is_same_v<T, float>) take.template operator()<4>();
  take.template operator()<1>();
}

// NOLINTEND(modernize-avoid-c-arrays)

template <class T>
HWY_FLATTEN T exponentiate(T* scores, T shift, int64_t columns) {
  Pack<T> total = 0;
  for_each_weight(scores, shift, columns, [&](int64_t i, Pack<T> weight) HWY_ATTR {
    weight.store(scores + i);
    total = total + weight;
  });
  return sum_of_lanes(total);
}

template <class T>
HWY_FLATTEN void differentiate(T* scores, T* slopes, T shift, T factor, T mean, T scale, int64_t columns) {
  for_each_weight(scores, shift, columns, [&](int64_t i, Pack<T> unscaled) HWY_ATTR {
    const Pack<T> weight = unscaled * factor;
    weight.store(scores + i);
    (weight * ((Pack<T>::load(slopes + i) - mean) * scale)).store(slopes + i);
  });
}

template <class T>
HWY_FLATTEN T dot(const T* a, const T* b, int64_t count) {
  using V = Pack<T>;
  V total = 0;
  for_each_pack<T>(0, count, [&](int64_t i, int64_t lanes) HWY_ATTR {
    total = mul_add(V::load(a + i, lanes), V::load(b + i, lanes), total);
  });
  return sum_of_lanes(total);
}

template <class T>
void drop(T* __restrict values, const uint32_t* __restrict words, uint32_t threshold, T factor, int64_t count) {
  for (int64_t i = 0; i < count; ++i) values[i] *= static_cast<T>(words[i] >= threshold ? 1 : 0) * factor;
}

template <class T>
void rescale(T* values, T factor, int64_t count) {
  for (int64_t i = 0; i < count; ++i) values[i] *= factor;
}

template <class T>
ScoreKernels<T> kernels_for() {
  return {finish<T>, exponentiate<T>, differentiate<T>, dot<T>, drop<T>, rescale<T>};
}

}  // namespace

ScoreKernels<float> float_score_kernels() { return kernels_for<float>(); }
ScoreKernels<double> double_score_kernels() { return kernels_for<double>(); }

}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rushlight::cpu {

HWY_EXPORT(float_score_kernels);
HWY_EXPORT(double_score_kernels);

template <>
const ScoreKernels<float>& score_kernels() {
  static const ScoreKernels<float> kernels = HWY_DYNAMIC_DISPATCH(float_score_kernels)();
  return kernels;
}

template <>
const ScoreKernels<double>& score_kernels() {
  static const ScoreKernels<double> kernels = HWY_DYNAMIC_DISPATCH(double_score_kernels)();
  return kernels;
}

}  // namespace rushlight::cpu
#endif
