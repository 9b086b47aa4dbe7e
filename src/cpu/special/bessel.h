// Bessel's functions of the orders 0 and 1, and Airy's, of `Pack<double>`. Their errors are a few times 1e-15 at most,
// of the result, or for those that oscillate, of the amplitude.
//
// Include this after <hwy/foreach_target.h>. Its guard toggles, so that it is compiled once for each instruction set.
#if defined(RUSHLIGHT_CPU_SPECIAL_BESSEL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RUSHLIGHT_CPU_SPECIAL_BESSEL_H
#undef RUSHLIGHT_CPU_SPECIAL_BESSEL_H
#else
#define RUSHLIGHT_CPU_SPECIAL_BESSEL_H
#endif

#include "cpu/special/pieces.h"

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE::functions {

/// One of two constants, whose types may differ.
template <int Order>
constexpr const auto& of_order(const auto& zeroth, const auto& first) {
  return std::get<Order>(std::tie(zeroth, first));
}

/// I(x), for |x| up to 8. The terms of the power series are all positive, so none cancels.
template <int Order>
HWY_NOINLINE Doubles near_i(Doubles x) {
  static constexpr auto kSeries = [] {
    special::Fit<22> series{0, 0.25, {1}};
    for (int k = 1; k < std::ssize(series.coefficients); ++k)
      series.coefficients[k] = series.coefficients[k - 1] / (k * (k + Order));
    return series;
  }();
  return Order == 0 ? fitted(kSeries, x * x) : 0.5 * x * fitted(kSeries, x * x);
}

/// I(x) e^-|x|, for |x| from 8 on.
template <int Order>
HWY_NOINLINE Doubles far_i(Doubles x) {
  const Doubles size = fitted(of_order<Order>(special::kFarI0, special::kFarI1), 1 / abs(x)) / sqrt(abs(x));
  return Order == 0 ? size : copysign(size, x);
}

template <int Order>
HWY_NOINLINE Doubles bessel_i(Doubles x) {
  const auto far = [&]() HWY_ATTR {
    // In two halves, as the exponential overflows before the function does.
    const Doubles half = exponential(0.5 * abs(x));
    return half * far_i<Order>(x) * half;
  };
  return piecewise(abs(x) < 8, [&]() HWY_ATTR { return near_i<Order>(x); }, far);
}

template <int Order>
HWY_NOINLINE Doubles scaled_bessel_i(Doubles x) {
  return piecewise(
      abs(x) < 8, [&]() HWY_ATTR { return exponential(-abs(x)) * near_i<Order>(x); },
      [&]() HWY_ATTR { return far_i<Order>(x); });
}

/// K(x), times e^x if it `IsScaled`.
template <int Order, bool IsScaled>
HWY_NOINLINE Doubles bessel_k(Doubles x) {
  const auto near = [&]() HWY_ATTR {
    const Doubles singular = logarithm(abs(x)) * near_i<Order>(x);
    const Doubles regular = fitted(of_order<Order>(special::kNearK0, special::kNearK1), x * x);
    const Doubles value = Order == 0 ? regular - singular : mul_add(x, regular, singular) + 1 / x;
    return select(x > 0, IsScaled ? value * exponential(x) : value, select(x == 0, special::kInfinity, special::kNaN));
  };
  const auto far = [&]() HWY_ATTR {
    const Doubles scaled = fitted(of_order<Order>(special::kFarK0, special::kFarK1), 1 / x) / sqrt(x);
    return IsScaled ? scaled : scaled * exponential(-x);
  };
  return piecewise(x < 2, near, far);
}

/// The real and the imaginary part of (in_phase + i out_of_phase) (1 - i) e^(i phase).
struct Wave {
  Doubles real;
  Doubles imaginary;
};

HWY_NOINLINE inline Wave wave(Doubles in_phase, Doubles out_of_phase, Doubles phase) {
  const Doubles sine = sin(phase);
  const Doubles cosine = cos(phase);
  return {mul_add(in_phase, cosine + sine, out_of_phase * (cosine - sine)),
          mul_add(in_phase, sine - cosine, out_of_phase * (cosine + sine))};
}

/// J(x) + i Y(x), from 5 on. As in PyTorch and SciPy, it has no value at infinity.
template <int Order>
HWY_INLINE Wave hankel(Doubles x) {
  const Doubles inverse = 1 / x;
  const Doubles scale = sqrt(inverse);
  const Doubles in_phase = fitted(of_order<Order>(special::kInPhase0, special::kInPhase1), inverse * inverse);
  const Doubles out_of_phase = fitted(of_order<Order>(special::kOutOfPhase0, special::kOutOfPhase1), inverse * inverse);
  const Wave value = wave(scale * in_phase, scale * inverse * out_of_phase, x);
  return Order == 0 ? value : Wave{value.imaginary, -value.real};
}

template <int Order>
HWY_INLINE Doubles near_j(Doubles x) {
  const Doubles even = mul_add(x * x, fitted(of_order<Order>(special::kNearJ0, special::kNearJ1), x * x), 1);
  return Order == 0 ? even : 0.5 * x * even;
}

template <int Order>
HWY_NOINLINE Doubles bessel_j(Doubles x) {
  const auto far = [&]() HWY_ATTR { return hankel<Order>(abs(x)).real * (Order == 0 ? 1 : copysign(Doubles(1), x)); };
  return piecewise(abs(x) < 5, [&]() HWY_ATTR { return near_j<Order>(x); }, far);
}

template <int Order>
HWY_NOINLINE Doubles bessel_y(Doubles x) {
  const auto near = [&]() HWY_ATTR {
    constexpr double kFactor = 2 / std::numbers::pi;
    const Doubles singular = kFactor * logarithm(abs(x)) * near_j<Order>(x);
    const Doubles regular = fitted(of_order<Order>(special::kNearY0, special::kNearY1), x * x);
    const Doubles value = Order == 0 ? regular + singular : mul_add(x, regular, singular) - kFactor / x;
    return select(x > 0, value, select(x == 0, -special::kInfinity, special::kNaN));
  };
  return piecewise(x < 5, near, [&]() HWY_ATTR { return hankel<Order>(x).imaginary; });
}

HWY_NOINLINE inline Doubles spherical_j0(Doubles x) {
  return select(abs(x) == special::kInfinity, 0, select(x == 0, 1, sin(x) / x));
}

HWY_NOINLINE inline Doubles airy_ai(Doubles x) {
  const auto far = [&]() HWY_ATTR {
    const Doubles root = sqrt(abs(x));
    const Doubles phase = (2. / 3) * abs(x) * root;
    const Doubles inverse = 1 / phase;
    const auto decaying = [&]() HWY_ATTR { return fitted(special::kAiryDecay, inverse) * exponential(-phase); };
    const auto oscillating = [&]() HWY_ATTR {
      const Doubles square = inverse * inverse;
      return wave(fitted(special::kAiryInPhase, square), inverse * fitted(special::kAiryOutOfPhase, square), phase)
          .real;
    };
    return select(x == special::kInfinity, special::kNaN, piecewise(x > 0, decaying, oscillating) / sqrt(root));
  };
  return piecewise((x > -4) & (x < 2), [&]() HWY_ATTR { return fitted(special::kNearAiry, x); }, far);
}

}  // namespace rushlight::cpu::HWY_NAMESPACE::functions
HWY_AFTER_NAMESPACE();

#endif
