#include "ops/transcendental.h"

#include "cpu/special/functions.h"
#include "ops/special.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/transcendental.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/family.h"
#include "cpu/simd/formula.h"
#include "cpu/simd/math.h"

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE {

#include "ops/formulas/transcendental.h"

/// From here on, the asymptotic series of the gamma function are right to the last place.
constexpr double kAsymptotic = 10;

HWY_INLINE Pack<double> digamma(Pack<double> x) {
  using V = Pack<double>;
  const auto is_ordinary = double_precision::is_positive_normal(x);
  V far = select(is_ordinary, x, kAsymptotic);
  V sum = 0;
  for (auto is_near = far < kAsymptotic; !in_every_lane(!is_near); is_near = far < kAsymptotic) {
    sum = sum - indicator(is_near) / far;
    far = far + indicator(is_near);
  }
  const V z = 1 / (far * far);
  const V series =
      z * long_polynomial(z, 1. / 12, -1. / 120, 1. / 252, -1. / 240, 1. / 132, -691. / 32760, 1. / 12, -3617. / 8160);
  return or_by_lane(is_ordinary, sum + (log(far) - 0.5 / far - series), special::digamma, x);
}

/// With an absolute error near 1e-14, which is enough for float32 except next to the zeros at 1 and 2.
HWY_INLINE Pack<double> rough_log_gamma(Pack<double> x) {
  using V = Pack<double>;
  const auto is_ordinary = double_precision::is_positive_normal(x);
  V far = select(is_ordinary, x, kAsymptotic);
  V product = 1;
  for (auto is_near = far < kAsymptotic; !in_every_lane(!is_near); is_near = far < kAsymptotic) {
    product = product * select(is_near, far, 1);
    far = far + indicator(is_near);
  }
  const V inverse = 1 / far;
  const V series =
      inverse * polynomial(inverse * inverse, 1. / 12, -1. / 360, 1. / 1260, -1. / 1680, 1. / 1188, -691. / 360360);
  const V result = mul_add(far, log(far) - 1, series) + 0.5 * log(2 * std::numbers::pi * inverse / (product * product));
  return or_by_lane(is_ordinary & (abs(result) > 1e-4), result, special::log_gamma, x);
}

HWY_INLINE Pack<double> log_gamma(Pack<double> x) { return each_lane(special::log_gamma, x); }

HWY_INLINE Pack<double> sinc(Pack<double> x) {
  return select(x == 0, 1, sin(x * std::numbers::pi) / (x * std::numbers::pi));
}

/// The formula of a function of doubles. Floats are widened for `ForFloats`.
template <auto Function, auto ForFloats = Function>
struct InDouble {
  template <class V>
  static V apply(V x) {
    if constexpr (std::is_same_v<typename V::Element, float>)
      return in_double([](Pack<double> wide) HWY_ATTR { return ForFloats(wide); }, x);
    else
      return Function(x);
  }
};

void implement_transcendental() {
  implement_transcendental_formulas();
  constexpr int64_t kSpecialCost = 4 * kVectorFunctionCost;
  implement_formula<InDouble<digamma>, Domain::Floating>(ops::digamma, kSpecialCost);
  implement_formula<InDouble<log_gamma, rough_log_gamma>, Domain::Floating>(ops::lgamma, kSpecialCost);
  implement_formula<InDouble<sinc>, Domain::Floating>(ops::sinc, kSpecialCost);
}

}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

RUSHLIGHT_KERNEL_FAMILY(implement_transcendental)
