// Elementary functions of `Pack<float>` and `Pack<double>`.
//
// Each is within 4 units in the last place (erfc: 6) over its whole range, and treats zeros, subnormals, infinities and
// NaN as C does; Highway's own hold only over part of the range. A lane's result never depends on the other lanes.
// Those of math_double.h and trigonometry.h are within 2 units, and leave rare arguments to the C library.
//
// Include this after <hwy/foreach_target.h>. Its guard toggles, so that it is compiled once for each instruction set.
#if defined(RUSHLIGHT_CPU_SIMD_MATH_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RUSHLIGHT_CPU_SIMD_MATH_H
#undef RUSHLIGHT_CPU_SIMD_MATH_H
#else
#define RUSHLIGHT_CPU_SIMD_MATH_H
#endif

#include <limits>
#include <numbers>

#include "cpu/simd/math_double.h"
#include "cpu/simd/trigonometry.h"

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE {

/// The rough cost of one element of a function here, where an addition is 1.
inline constexpr int64_t kVectorFunctionCost = 4;

namespace single_precision {

using Floats = Pack<float>;
using Bits = Pack<int32_t>;

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
/// Floats near this are the integers, so adding it rounds, and leaves the integer in the low bits.
inline constexpr float kRounder = 0x1.8p23F;
/// ln 2 in two parts. The first is short, so that its product with any exponent is exact.
inline constexpr float kLn2High = 0x1.62e4p-1F;
inline constexpr double kLn2Low = std::numbers::ln2 - kLn2High;

HWY_INLINE Bits bits_of(Floats x) { return hn::BitCast(Bits::Tag(), x.raw); }
HWY_INLINE Floats from_bits(Bits bits) { return hn::BitCast(Floats::Tag(), bits.raw); }
HWY_INLINE Floats power_of_two(Bits exponent) { return from_bits(hn::ShiftLeft<23>((exponent + 127).raw)); }

/// The number 2^exponent * (1 + excess).
struct Exponential {
  Bits exponent;
  Floats excess;

  /// Scales in two steps, as 2^exponent itself may be out of range when the result is not.
  HWY_INLINE Floats value() const {
    const Bits half = hn::ShiftRight<1>(exponent.raw);
    return (excess + 1) * power_of_two(half) * power_of_two(exponent - half);
  }
};

/// (e^y - 1 - y) / x² at y = x / Divisor, for |y| up to ln 2 / 2: a minimax fit, which gives e^y within 4e-9.
template <int Divisor = 1>
HWY_INLINE Floats curvature(Floats x) {
  constexpr double kFactor = 1. / Divisor;
  constexpr double kSquare = kFactor * kFactor;
  return polynomial(x, 0.49999994 * kSquare, 0.166665196 * kSquare * kFactor, 0.0416683927 * kSquare * kSquare,
                    0.00836878084 * kSquare * kSquare * kFactor, 0.00138144672 * kSquare * kSquare * kSquare);
}

HWY_INLINE Floats small_expm1(Floats x) { return mul_add(x * x, curvature(x), x); }

/// The number 2^exponent * fraction, where the fraction is between √½ and √2.
struct Power {
  Bits biased;  ///< the exponent plus a bias, in the low bits
  Floats fraction;

  /// 2^(exponent + bias - 127), which is 0 if the sum is 0, and infinite if it is 255.
  HWY_INLINE Floats scale() const { return from_bits(hn::ShiftLeft<23>(biased.raw)); }
};

/// e^(x / Divisor), where the divisor is a power of two with either sign.
template <int Bias, int Divisor = 1>
HWY_INLINE Power power_of_e(Floats x) {
  const Floats shifted = mul_add(x, std::numbers::log2e / Divisor, kRounder + Bias);
  const Floats whole = shifted - (kRounder + Bias);
  const Floats rest = mul_add(whole, -kLn2Low * Divisor, mul_add(whole, -kLn2High * Divisor, x));
  return {bits_of(shifted), mul_add(mul_add(curvature<Divisor>(rest), rest, 1. / Divisor), rest, 1)};
}

/// e^x for x from -104 to 89.
HWY_INLINE Exponential exponential(Floats x) {
  const Floats shifted = mul_add(x, std::numbers::log2e, kRounder);
  const Floats whole = shifted - kRounder;
  return {bits_of(shifted) - bits_of(kRounder), small_expm1(mul_add(whole, -kLn2Low, mul_add(whole, -kLn2High, x)))};
}

/// The logarithm of 2^exponent * fraction, as the exponent and the fraction's natural logarithm.
struct Logarithm {
  Floats exponent;
  Floats of_fraction;
};

/// a * b + c. Unless it `Fuses`, the bits are the same on every processor.
template <bool Fuses>
HWY_INLINE Floats step(Floats a, Floats b, Floats c) {
  return Fuses ? mul_add(a, b, c) : a * b + c;
}

template <bool Fuses, class... Higher>
HWY_INLINE Floats series(Floats x, double constant, Higher... higher) {
  if constexpr (sizeof...(Higher) == 0) {
    return constant;
  } else {
    return step<Fuses>(series<Fuses>(x, higher...), x, constant);
  }
}

template <bool Fuses = true>
HWY_INLINE Logarithm logarithm(Floats x) {
  constexpr float kSmallest = std::numeric_limits<float>::min();
  const auto is_subnormal = x < kSmallest;
  const bool is_ordinary = in_every_lane((x >= kSmallest) & (x < kInfinity));
  Bits bits = bits_of(x);
  if (HWY_UNLIKELY(!is_ordinary)) bits = bits_of(select(is_subnormal, x * 0x1p23, x));
  // Counting from the bits of √½ leaves a fraction between that and √2.
  const Bits exponent = hn::ShiftRight<23>((bits - bits_of(std::numbers::sqrt2 / 2)).raw);
  const Floats excess = from_bits(bits - hn::ShiftLeft<23>(exponent.raw)) - 1;
  // log(1 + excess) = 2 atanh(s), whose leading term 2 s is excess - s * excess.
  const Floats s = excess / (excess + 2);
  const Floats z = s * s;
  const Floats lack = step<Fuses>(z, series<Fuses>(z, 2. / 3, 2. / 5, 2. / 7, 2. / 9), -excess);
  const Logarithm result{hn::ConvertTo(Floats::Tag(), exponent.raw), step<Fuses>(s, lack, excess)};
  if (HWY_LIKELY(is_ordinary)) return result;
  const Floats special = select(x == 0, -kInfinity, select(x > 0, x, std::numeric_limits<float>::quiet_NaN()));
  return {result.exponent - select(is_subnormal, 23, 0),
          select((x > 0) & (x < kInfinity), result.of_fraction, special)};
}

/// The largest argument of `shifted_sine`: the count of quarter turns must fit 12 bits.
inline constexpr float kLargestAngle = 6400;

/// sin(x + quarters * π/2).
template <bool Fuses = true>
HWY_INLINE Floats shifted_sine(Floats x, int32_t quarters) {
  const Floats shifted = step<Fuses>(x, 2 / std::numbers::pi, kRounder);
  const Floats turns = shifted - kRounder;
  // π/2 in four parts, of which the first three have 12 bits, so that their products are exact.
  const Floats rough = step<Fuses>(turns, 0x1.2aep-18, step<Fuses>(turns, -0x1.922p0, x));
  const Floats r = step<Fuses>(turns, -0x1.184698p-44, step<Fuses>(turns, 0x1.deap-31, rough));
  const Floats z = r * r;
  const Floats sine = step<Fuses>(r * z, series<Fuses>(z, -1. / 6, 1. / 120, -1. / 5040, 1. / 362880), r);
  const Floats cosine = series<Fuses>(z, 1, -1. / 2, 1. / 24, -1. / 720, 1. / 40320, -1. / 3628800);
  const Bits quadrant = bits_of(shifted) + quarters;
  const Condition<float> is_odd{hn::RebindMask(Floats::Tag(), ((quadrant & 1) == 1).raw)};
  return select(is_odd, cosine, sine) ^ from_bits(hn::ShiftLeft<30>((quadrant & 2).raw));
}

}  // namespace single_precision

HWY_INLINE Pack<float> exp(Pack<float> x) {
  using namespace single_precision;
  // Lanes that vanish compute on 0 instead: masks put many -inf here, and underflow is slow on some processors.
  const auto vanishes = (x < -104).raw;
  const auto [biased, fraction] = power_of_e<2 * 127>(hn::IfThenZeroElse(vanishes, lesser(89, x).raw));
  // In two steps, as the power of two may be out of range when the result is not.
  const Bits half = Bits(hn::ShiftLeft<22>(biased.raw)) & bits_of(kInfinity);
  const Floats other_half = from_bits(Bits(hn::ShiftLeft<23>(biased.raw)) - half);
  return fraction * from_bits(half) * Floats(hn::IfThenZeroElse(vanishes, other_half.raw));
}

HWY_INLINE Pack<float> exp2(Pack<float> x) {
  using namespace single_precision;
  const Floats limited = greater(-151, lesser(129, x));
  const Floats shifted = limited + kRounder;
  const Floats rest = limited - (shifted - kRounder);
  return Exponential{bits_of(shifted) - bits_of(kRounder), small_expm1(rest * std::numbers::ln2)}.value();
}

HWY_INLINE Pack<float> expm1(Pack<float> x) {
  using namespace single_precision;
  const auto [exponent, excess] = exponential(greater(-20, lesser(89, x)));
  const Floats half_scale = power_of_two(exponent - 1);
  return select(abs(x) < 0x1p-25, x, 2 * mul_add(half_scale, excess, half_scale - 0.5));
}

template <bool Fuses = true>
HWY_INLINE Pack<float> log(Pack<float> x) {
  using namespace single_precision;
  const auto [exponent, of_fraction] = logarithm<Fuses>(x);
  return step<Fuses>(exponent, kLn2High, step<Fuses>(exponent, kLn2Low, of_fraction));
}

HWY_INLINE Pack<float> log2(Pack<float> x) {
  const auto [exponent, of_fraction] = single_precision::logarithm(x);
  return mul_add(of_fraction, std::numbers::log2e, exponent);
}

HWY_INLINE Pack<float> log10(Pack<float> x) {
  using namespace single_precision;
  // log10(2) in two parts, like ln 2.
  constexpr float kHigh = 0x1.344p-2F;
  constexpr double kLow = std::numbers::ln2 * std::numbers::log10e - kHigh;
  const auto [exponent, of_fraction] = logarithm(x);
  return mul_add(exponent, kHigh, mul_add(of_fraction, std::numbers::log10e, exponent * kLow));
}

HWY_INLINE Pack<float> log1p(Pack<float> x) {
  const Pack<float> sum = x + 1;
  // What the sum rounded away comes back through the logarithm's slope.
  const Pack<float> lost = select((sum > 0) & (sum < 0x1p24), (x - (sum - 1)) / sum, 0);
  return select(sum == 1, x, log(sum) + lost);
}

HWY_INLINE Pack<float> tanh(Pack<float> x) {
  using namespace single_precision;
  // In this range, e^y - 1 needs none of the guards that `expm1` has.
  const auto [exponent, excess] = exponential(2 * lesser(10, abs(x)));
  const Floats scale = power_of_two(exponent);
  const Floats rise = mul_add(scale, excess, scale - 1);
  return copysign(rise / (rise + 2), x);
}

/// A function of floats by way of doubles, so that it is rounded just once.
template <class Function, class... Floats>
HWY_INLINE Pack<float> in_double(const Function& function, Floats... x) {
  const Pack<double>::Tag wide;
  const Pack<double> lower = function(Pack<double>(hn::PromoteLowerTo(wide, x.raw))...);
  const Pack<double> upper = function(Pack<double>(hn::PromoteUpperTo(wide, x.raw))...);
#if HWY_TARGET == HWY_EMU128
  // Highway's emulation would make an infinity the largest float.
  const auto at = [](Pack<double> pack, size_t lane) { return static_cast<float>(hn::ExtractLane(pack.raw, lane)); };
  return hn::Dup128VecFromValues(Pack<float>::Tag(), at(lower, 0), at(lower, 1), at(upper, 0), at(upper, 1));
#else
  const hn::Half<Pack<float>::Tag> half;
  return hn::Combine(Pack<float>::Tag(), hn::DemoteTo(half, upper.raw), hn::DemoteTo(half, lower.raw));
#endif
}

/// The formula of a function of doubles. Floats are widened for `ForFloats`.
template <auto Function, auto ForFloats = Function, class = decltype(Function)>
struct InDouble;

template <auto Function, auto ForFloats, class... Others>
struct InDouble<Function, ForFloats, Pack<double> (*)(Pack<double>, Others...)> {
  template <class V>
  static V apply(V x, std::conditional_t<true, V, Others>... others) {
    if constexpr (std::is_same_v<typename V::Element, float>)
      return in_double([](auto... wide) HWY_ATTR { return ForFloats(wide...); }, x, others...);
    else
      return Function(x, others...);
  }
};

HWY_INLINE Pack<float> sinh(Pack<float> x) {
  const Pack<float> rise = expm1(abs(x));
  return or_by_lane(abs(x) < 88, copysign(0.5 * (rise + rise / (rise + 1)), x), std::sinh, x);
}

HWY_INLINE Pack<float> cosh(Pack<float> x) {
  const Pack<float> growth = exp(abs(x));
  return or_by_lane(abs(x) < 88, mul_add(growth, 0.5, 0.5 / growth), std::cosh, x);
}

/// The inverse hyperbolic functions square their arguments, which is safe up to here.
inline constexpr double kSafeToSquare = 0x1p60;

template <class T>
HWY_INLINE Pack<T> asinh(Pack<T> x) {
  const Pack<T> excess = abs(x) + x * x / (1 + sqrt(mul_add(x, x, 1)));
  return or_by_lane(abs(x) < kSafeToSquare, copysign(log1p(excess), x), std::asinh, x);
}

template <class T>
HWY_INLINE Pack<T> acosh(Pack<T> x) {
  const Pack<T> above = x - 1;
  const Pack<T> excess = above + sqrt(mul_add(above, above, above + above));
  return or_by_lane((x >= 1) & (x < kSafeToSquare), log1p(excess), std::acosh, x);
}

template <class T>
HWY_INLINE Pack<T> atanh(Pack<T> x) {
  const Pack<T> excess = (Split<T>{2 * abs(x), 0} / Split<T>{1, -abs(x)}.normalized()).value();
  return or_by_lane(abs(x) < 1, copysign(0.5 * log1p(excess), x), std::atanh, x);
}

/// 1 / (1 + e^-x).
HWY_INLINE Pack<double> sigmoid(Pack<double> x) {
  const Pack<double> decay = exp(-abs(x));
  return select(x < 0, decay, 1) / (decay + 1);
}

HWY_INLINE Pack<float> sigmoid(Pack<float> x) {
  // With both terms of the quotient times 2^-23, the exponential overflows just where the result vanishes.
  const auto growth = single_precision::power_of_e<127 - 23, -1>(greater(-104.7, lesser(20, x)));
  return 0x1p-23 / mul_add(growth.fraction, growth.scale(), 0x1p-23);
}

// The coefficients of the three error functions are minimax fits, with relative errors below 2e-8 before rounding.
HWY_INLINE Pack<float> erfc(Pack<float> x) {
  using namespace single_precision;
  const Floats size = lesser(10.5, abs(x));
  // The exponential would magnify the rounding of the square a hundredfold, so that is found and taken out.
  const Floats square = size * size;
  const Floats head = from_bits(bits_of(size) & ~0xfff);
  const Floats rounding = mul_add(size - head, size + head, head * head - square);
  const Floats t = 2 / (size + 2);
  const Floats scaled =
      t * polynomial(t - 0.5, 0.510791361, 0.687160671, 0.55894351, 0.14576748, -0.172044054, -0.103626125,
                     0.0979840755, 0.053409677, -0.0758654177, -0.0127083268, 0.036317803);
  const Floats tail = exp(-square) * mul_add(-rounding, scaled, scaled);
  return select(x < 0, 2 - tail, tail);
}

HWY_INLINE Pack<float> erf(Pack<float> x) {
  const auto is_central = abs(x) < 1;
  const Pack<float> central = mul_add(x,
                                      polynomial(x * x, 0.128379166, -0.37612626, 0.112835854, -0.026853811,
                                                 0.00518832775, -0.000801019254, 7.85385782e-05),
                                      x);
  // -log erfc, which needs ever fewer digits as erfc vanishes beside 1.
  const auto tail =
      single_precision::power_of_e<127, -1>(polynomial(lesser(4, abs(x)) - 1, 1.84960554, 2.63896693, 0.843117641,
                                                       0.0415034968, -0.00989546065, 0.0018293833, -0.000186379255));
  return select(is_central, central, copysign(mul_add(-tail.fraction, tail.scale(), 1), x));
}

HWY_INLINE Pack<float> erfinv(Pack<float> y) {
  // erfinv(y) / y is smooth in this, and in the tails in its square root.
  const Pack<float> depth = -log((1 - y) * (1 + y));
  const Pack<float> central =
      polynomial(depth - 2, 1.37721527, 0.249768153, -0.00196818262, -0.00169245608, 0.000215979278, 7.86769942e-06,
                 -4.88536762e-06, 2.16236927e-07, 6.8496405e-08);
  const Pack<float> tail =
      polynomial(sqrt(depth) - 3, 2.83297682, 1.00167477, 0.00944603607, -0.00763439946, 0.00568071147, -0.0036065632,
                 0.00150222424, -5.04967029e-05, -0.000324354158, 0.000119023352);
  return y * select(depth < 4, central, tail);
}

template <bool Fuses = true>
HWY_INLINE Pack<float> sin(Pack<float> x) {
  const auto is_moderate = abs(x) <= single_precision::kLargestAngle;
  const Pack<float> sine = select(x == 0, x, single_precision::shifted_sine<Fuses>(x, 0));
  return HWY_LIKELY(in_every_lane(is_moderate))
             ? sine
             : select(is_moderate, sine, each_lane([](float lane) { return std::sin(lane); }, x));
}

template <bool Fuses = true>
HWY_INLINE Pack<float> cos(Pack<float> x) {
  const auto is_moderate = abs(x) <= single_precision::kLargestAngle;
  const Pack<float> cosine = single_precision::shifted_sine<Fuses>(x, 1);
  return HWY_LIKELY(in_every_lane(is_moderate))
             ? cosine
             : select(is_moderate, cosine, each_lane([](float lane) { return std::cos(lane); }, x));
}

/// Wraps around on overflow. A negative exponent gives the reciprocal, rounded toward zero.
inline int64_t integer_power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t result = 1;
  auto square = static_cast<uint64_t>(base);
  for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1U) {
    if ((bits & 1U) != 0) result *= square;
    square *= square;
  }
  return static_cast<int64_t>(result);
}

/// Raises a pack, or one lane, to the power if arithmetic or a square root can do it, and says whether it did.
template <class V, class T>
HWY_INLINE bool raise_simply(V& x, T exponent) {
  using std::sqrt;
  if (exponent == 2) {
    x = x * x;
  } else if (exponent == 3) {
    x = x * x * x;
  } else if (exponent == T{0.5}) {
    x = sqrt(x);
  } else if (exponent == T{-0.5}) {
    x = 1 / sqrt(x);
  } else if (exponent == -1) {
    x = 1 / x;
  } else if (exponent == -2) {
    x = 1 / (x * x);
  } else {
    return exponent == 1;
  }
  return true;
}

/// Also for integers. Unlike in C, the exponents ±½ are square roots, and so give NaN for -inf.
template <class T>
HWY_INLINE Pack<T> pow(Pack<T> base, Pack<T> exponent) {
  if constexpr (Pack<T>::kIsInteger) {
    return in_every_lane(exponent == 2) ? base * base : each_lane(integer_power, base, exponent);
  } else {
    const T first = hn::GetLane(exponent.raw);
    if (in_every_lane(exponent == first) && raise_simply(base, first)) return base;
    return each_lane([](T x, T y) HWY_ATTR { return raise_simply(x, y) ? x : std::pow(x, y); }, base, exponent);
  }
}

}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
