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

// Through erfc, because 1 + erf cancels for negative x.
HWY_INLINE Normal<double> standard_normal(Pack<double> x) {
  return {0.5 * erfc(x * (-1 / std::numbers::sqrt2)), exp(-0.5 * x * x)};
}

HWY_INLINE Normal<float> standard_normal(Pack<float> x) {
  using namespace single_precision;
  // Beyond this the tail is below 4e-36 and counts as 0, so that nothing here is subnormal.
  const auto is_far = abs(x) > 12.5;
  const Floats size = select(is_far, 0, abs(x));
  const auto [exponent, excess] = exponential(-0.5 * size * size);
  const Floats scale = select(is_far, 0, power_of_two(exponent));
  const Floats bell = mul_add(excess, scale, scale);
  // A minimax fit of the tail over the bell, within 3e-7 of it after rounding.
  const Floats t = 3 / (size + 3);
  const Floats tail = bell * t *
                      polynomial(t, 0.132937446, 0.133886337, 0.110103436, 0.129300103, -0.0761214942, 0.252834529,
                                 -0.301644117, 0.144619077, -0.0259152986);
  return {select(x < 0, tail, 1 - tail), bell};
}

#include "ops/formulas/activation.h"

}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

RUSHLIGHT_KERNEL_FAMILY(implement_activation_formulas)
