// The kernels of ops/special.cpp. Those that compute in double round a float32 just once.
#include "cpu/special/fits.h"
#include "cpu/special/functions.h"
#include "ops/special.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/special/kernels.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/family.h"
#include "cpu/simd/formula.h"
#include "cpu/special/bessel.h"

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE::functions {
namespace {

using double_precision::scaled_erfc;

/// From here on, the asymptotic series of the gamma function are right to the last place.
constexpr double kAsymptotic = 10;

/// Whether x is no pole of the gamma function, and a moderate number of whole steps lead from it to those series.
HWY_INLINE Condition<double> can_step_up(Doubles x) {
  return double_precision::is_positive_normal(abs(x)) & (x > -32) & ((x > 0) | (x != floor(x)));
}

HWY_NOINLINE Doubles digamma(Doubles x) {
  const auto is_ordinary = can_step_up(x);
  Doubles far = select(is_ordinary, x, kAsymptotic);
  Doubles sum = 0;
  for (auto is_near = far < kAsymptotic; !in_every_lane(!is_near); is_near = far < kAsymptotic) {
    sum = sum - indicator(is_near) / far;
    far = far + indicator(is_near);
  }
  const Doubles z = 1 / (far * far);
  const Doubles series =
      z * long_polynomial(z, 1. / 12, -1. / 120, 1. / 252, -1. / 240, 1. / 132, -691. / 32760, 1. / 12, -3617. / 8160);
  return or_by_lane(is_ordinary, sum + (logarithm(far) - 0.5 / far - series), special::digamma, x);
}

/// The sum of n! / (x + k)^(n + 1) over k from 0, whose far terms go by the Euler-Maclaurin formula. All lanes have one
/// n.
HWY_NOINLINE Doubles polygamma(Doubles x, Doubles orders) {
  // Beyond this, the powers by repeated products lose digits.
  constexpr int kHighestOrder = 7;
  const double given = hn::GetLane(orders.raw);
  if (given == 0) return digamma(x);
  if (given > kHighestOrder) return each_lane(special::polygamma, x, Doubles(given));
  const auto n = static_cast<int>(given);
  const auto raised = [n](Doubles base) HWY_ATTR {
    Doubles power = base;
    for (int k = 1; k < n; ++k) power = power * base;
    return power;
  };
  const auto is_ordinary = can_step_up(x);
  Doubles far = select(is_ordinary, x, kAsymptotic + n);
  Doubles sum = 0;
  for (auto is_near = far < kAsymptotic + n; !in_every_lane(!is_near); is_near = far < kAsymptotic + n) {
    const Doubles inverse = indicator(is_near) / far;
    sum = mul_add(raised(inverse), inverse, sum);
    far = far + indicator(is_near);
  }
  // B2k (n + 2k - 1)! / (n! (2k)!).
  static constexpr auto kCorrections = [] {
    std::array<special::Fit<special::kBernoulli.size()>, kHighestOrder + 1> all{};
    for (int order = 1; order <= kHighestOrder; ++order) {
      all[order].scale = 1;
      double factor = (order + 1) / 2.;
      for (int k = 1; k <= std::ssize(special::kBernoulli); ++k) {
        all[order].coefficients[k - 1] = special::kBernoulli[k - 1] * factor;
        factor *= (order + 2. * k) * (order + 2 * k + 1) / ((2 * k + 1) * (2 * k + 2));
      }
    }
    return all;
  }();
  const Doubles inverse = 1 / far;
  const Doubles correction = mul_add(inverse, fitted(kCorrections[n], inverse * inverse), 0.5);
  double factor = 1;
  for (int k = 2; k <= n; ++k) factor *= -k;
  const Doubles value = factor * mul_add(raised(inverse), mul_add(inverse, correction, 1. / n), sum);
  return or_by_lane(is_ordinary, value, special::polygamma, x, Doubles(given));
}

/// With an absolute error near 1e-14, which is enough for float32 except next to the zeros at 1 and 2.
HWY_NOINLINE Doubles rough_log_gamma(Doubles x) {
  const auto is_ordinary = can_step_up(x);
  Doubles far = select(is_ordinary, x, kAsymptotic);
  Doubles product = 1;
  for (auto is_near = far < kAsymptotic; !in_every_lane(!is_near); is_near = far < kAsymptotic) {
    product = product * select(is_near, far, 1);
    far = far + indicator(is_near);
  }
  const Doubles inverse = 1 / far;
  const Doubles series =
      inverse * polynomial(inverse * inverse, 1. / 12, -1. / 360, 1. / 1260, -1. / 1680, 1. / 1188, -691. / 360360);
  const Doubles result =
      mul_add(far, logarithm(far) - 1, series) + 0.5 * logarithm(2 * std::numbers::pi * inverse / (product * product));
  return or_by_lane(is_ordinary & (abs(result) > 1e-4), result, special::log_gamma, x);
}

HWY_NOINLINE Doubles log_gamma(Doubles x) { return each_lane(special::log_gamma, x); }

HWY_NOINLINE Doubles sinc(Doubles x) { return select(x == 0, 1, sin(x * std::numbers::pi) / (x * std::numbers::pi)); }

struct Entropy {
  template <class V>
  static V apply(V x) {
    return select(x < 0, -special::kInfinity, select(x == 0, 0, -x * log(abs(x))));
  }
};

/// e^(factor x²), where the factor is a power of two with either sign.
HWY_INLINE Doubles exp_of_square(double factor, Doubles x) {
  // The exponential magnifies the rounding of the square, so that is found and put back.
  const Doubles size = lesser(40, abs(x));
  const Doubles head = size & double_precision::from_bits(-(int64_t{1} << 27));
  const Doubles square = size * size;
  return exponential(factor * square) * mul_add(factor, mul_add(size - head, size + head, head * head - square), 1);
}

HWY_NOINLINE Doubles erfcx(Doubles x) {
  const Doubles positive = scaled_erfc(abs(x));
  return piecewise(
      x < 0, [&]() HWY_ATTR { return 2 * exp_of_square(1, x) - positive; }, [&]() HWY_ATTR { return positive; });
}

/// The probability of the normal distribution beyond |x|, over e^(-x² / 2).
HWY_INLINE Doubles scaled_tail(Doubles x) { return 0.5 * scaled_erfc(abs(x) * (1 / std::numbers::sqrt2)); }

HWY_NOINLINE Doubles ndtr(Doubles x) {
  const Doubles tail = scaled_tail(x) * exp_of_square(-0.5, x);
  return select(x < 0, tail, 1 - tail);
}

struct Ndtr {
  template <class V>
  static V apply(V x) {
    if constexpr (std::is_same_v<V, Doubles>)
      return ndtr(x);
    else
      return 0.5 * erfc(x * (-1 / std::numbers::sqrt2));
  }
};

HWY_NOINLINE Doubles log_ndtr(Doubles x) {
  const Doubles scaled = scaled_tail(x);
  return piecewise(
      x < 0, [&]() HWY_ATTR { return logarithm(scaled) - 0.5 * x * x; },
      [&]() HWY_ATTR { return log1p(-scaled * exp_of_square(-0.5, x)); });
}

HWY_NOINLINE Doubles ndtri(Doubles p) {
  const Doubles level = lesser(1 - p, p);
  const auto is_central = level > 0.006;
  const auto central = [&]()
                           HWY_ATTR { return std::numbers::sqrt2 * erfinv(select(is_central, mul_add(p, 2, -1), 0)); };
  const auto far = [&]() HWY_ATTR {
    const Doubles depth = sqrt(-2 * logarithm(select(level > 0, level, 0.5)));
    const Doubles size = select(level > 0, depth * fitted(special::kTailQuantile, logarithm(depth)),
                                select(level == 0, special::kInfinity, special::kNaN));
    return copysign(size, p - 0.5);
  };
  return piecewise(is_central, central, far);
}

/// The polynomial of degree n, from 1 and `linear`. `next(k, current, previous)` gives the one of degree k + 1.
template <class Next>
HWY_INLINE Doubles by_recurrence(Doubles n, Doubles linear, const Next& next) {
  // The work grows with the degree, and a kernel can't be interrupted.
  constexpr int kHighestDegree = 1 << 24;
  // As in PyTorch, a fraction is dropped, and what is negative or no int64 at all gives 0.
  const auto is_degree = (n > -1) & (n < 0x1p63);
  Doubles previous = 1;
  Doubles current = linear;
  for (int k = 1;; ++k) {
    const auto goes_on = is_degree & (n >= k + 1) & !is_nan(current);
    if (in_every_lane(!goes_on)) return select(is_degree, select(n < 1, 1, current), 0);
    if (k == kHighestDegree) {
      fail("the degree must be at most ", kHighestDegree, ", but got ",
           hn::ReduceMax(Doubles::Tag(), select(goes_on, n, 0).raw));
    }
    previous = std::exchange(current, select(goes_on, next(k, current, previous), current));
  }
}

HWY_NOINLINE Doubles chebyshev_from(Doubles linear, Doubles x, Doubles n) {
  return by_recurrence(n, linear, [x](double /*k*/, Doubles p, Doubles q) HWY_ATTR { return 2 * x * p - q; });
}

/// The four kinds differ only in their polynomial of degree 1, which is Slope * x + Offset.
template <int Slope, int Offset, bool IsShifted>
HWY_INLINE Doubles chebyshev(Doubles given, Doubles n) {
  const Doubles x = IsShifted ? 2 * given - 1 : given;
  return chebyshev_from(Slope * x + Offset, x, n);
}

template <int Scale>
HWY_NOINLINE Doubles hermite(Doubles x, Doubles n) {
  return by_recurrence(n, Scale * x, [x](double k, Doubles p, Doubles q) HWY_ATTR { return Scale * (x * p - k * q); });
}

HWY_NOINLINE Doubles laguerre(Doubles x, Doubles n) {
  return by_recurrence(
      n, 1 - x, [x](double k, Doubles p, Doubles q) HWY_ATTR { return ((2 * k + 1 - x) * p - k * q) / (k + 1); });
}

HWY_NOINLINE Doubles legendre(Doubles x, Doubles n) {
  return by_recurrence(
      n, x, [x](double k, Doubles p, Doubles q) HWY_ATTR { return ((2 * k + 1) * x * p - k * q) / (k + 1); });
}

template <auto Function, auto ForFloats = Function>
void implement_in_double(const Op& op) {
  implement_formula<InDouble<Function, ForFloats>, Domain::Floating>(op, 4 * kVectorFunctionCost);
}

template <int Slope, int Offset>
void implement_chebyshev(const Op& plain, const Op& shifted) {
  implement_in_double<chebyshev<Slope, Offset, false>>(plain);
  implement_in_double<chebyshev<Slope, Offset, true>>(shifted);
}

void implement_all() {
  implement_in_double<digamma>(ops::digamma);
  implement_in_double<polygamma>(ops::polygamma);
  implement_in_double<log_gamma, rough_log_gamma>(ops::lgamma);
  implement_in_double<sinc>(ops::sinc);
  implement_formula<Entropy, Domain::Floating>(ops::entr, kVectorFunctionCost);
  implement_in_double<erfcx>(ops::erfcx);
  implement_formula<Ndtr, Domain::Floating>(ops::ndtr, kVectorFunctionCost);
  implement_in_double<log_ndtr>(ops::log_ndtr);
  implement_in_double<ndtri>(ops::ndtri);

  implement_in_double<spherical_j0>(ops::spherical_bessel_j0);
  implement_in_double<airy_ai>(ops::airy_ai);
  implement_in_double<bessel_j<0>>(ops::bessel_j0);
  implement_in_double<bessel_j<1>>(ops::bessel_j1);
  implement_in_double<bessel_y<0>>(ops::bessel_y0);
  implement_in_double<bessel_y<1>>(ops::bessel_y1);
  implement_in_double<bessel_i<0>>(ops::i0);
  implement_in_double<bessel_i<1>>(ops::i1);
  implement_in_double<bessel_i<0>>(ops::modified_bessel_i0);
  implement_in_double<bessel_i<1>>(ops::modified_bessel_i1);
  implement_in_double<scaled_bessel_i<0>>(ops::i0e);
  implement_in_double<scaled_bessel_i<1>>(ops::i1e);
  implement_in_double<bessel_k<0, false>>(ops::modified_bessel_k0);
  implement_in_double<bessel_k<1, false>>(ops::modified_bessel_k1);
  implement_in_double<bessel_k<0, true>>(ops::scaled_modified_bessel_k0);
  implement_in_double<bessel_k<1, true>>(ops::scaled_modified_bessel_k1);

  implement_chebyshev<1, 0>(ops::chebyshev_polynomial_t, ops::shifted_chebyshev_polynomial_t);
  implement_chebyshev<2, 0>(ops::chebyshev_polynomial_u, ops::shifted_chebyshev_polynomial_u);
  implement_chebyshev<2, -1>(ops::chebyshev_polynomial_v, ops::shifted_chebyshev_polynomial_v);
  implement_chebyshev<2, 1>(ops::chebyshev_polynomial_w, ops::shifted_chebyshev_polynomial_w);
  implement_in_double<hermite<2>>(ops::hermite_polynomial_h);
  implement_in_double<hermite<1>>(ops::hermite_polynomial_he);
  implement_in_double<laguerre>(ops::laguerre_polynomial_l);
  implement_in_double<legendre>(ops::legendre_polynomial_p);
}

}  // namespace
}  // namespace rushlight::cpu::HWY_NAMESPACE::functions

namespace rushlight::cpu::HWY_NAMESPACE {
void implement_special_functions() { functions::implement_all(); }
}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

RUSHLIGHT_KERNEL_FAMILY(implement_special_functions)
