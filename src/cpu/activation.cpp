// On x86, GCC only interleaves the vectors that go abreast if it is asked to.
#ifndef __clang__
#pragma GCC optimize("schedule-insns", "sched-pressure", "fp-contract=off")
#endif

#include "ops/activation.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/activation.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/family.h"
#include "cpu/simd/formula.h"
#include "cpu/simd/math.h"

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE {

/// The standard normal distribution function at x, and exp(-x² / 2).
template <class T>
struct Normal {
  Pack<T> probability;
  Pack<T> bell;
};

// From the tail, because 1 + erf cancels for negative x.
HWY_INLINE Normal<double> standard_normal(Pack<double> x) {
  const Pack<double> bell = exp(-0.5 * x * x);
  const Pack<double> tail = 0.5 * bell * double_precision::scaled_erfc(abs(x) * (1 / std::numbers::sqrt2));
  return {select(x < 0, tail, 1 - tail), bell};
}

HWY_INLINE Normal<float> standard_normal(Pack<float> x) {
  using namespace single_precision;
  // The scale is 0 here, so that the far tail is not subnormal.
  const Floats size = lesser(13.26, abs(x));
  const Power decay = power_of_e<127, -2>(size * size);
  const Floats bell = decay.fraction * decay.scale();
  // A minimax fit of the tail over the bell, within 3e-7 of it after rounding.
  const Floats t = 3 / (size + 3);
  const Floats tail = bell * t *
                      polynomial(t, 0.132937446, 0.133886337, 0.110103436, 0.129300103, -0.0761214942, 0.252834529,
                                 -0.301644117, 0.144619077, -0.0259152986);
  return {select(x < 0, tail, 1 - tail), bell};
}

// Four make these long formulas a tenth to a fifth quicker than one on Zen 3.
template <class Formula>
  requires(Formula::kIsLong && kFusesMultiplyAdd)
inline constexpr size_t kVectorsAbreast<Formula> = 4;

#include "ops/formulas/activation.h"

}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

RUSHLIGHT_KERNEL_FAMILY(implement_activation_formulas)
