// Exponentials, logarithms and error functions of `Pack<double>`.
//
// The polynomials interpolate at Chebyshev's nodes, with errors below a tenth of the result's last place.
//
// Include this after <hwy/foreach_target.h>. Its guard toggles, so that it is compiled once for each instruction set.
#if defined(RUSHLIGHT_CPU_SIMD_MATH_DOUBLE_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RUSHLIGHT_CPU_SIMD_MATH_DOUBLE_H
#undef RUSHLIGHT_CPU_SIMD_MATH_DOUBLE_H
#else
#define RUSHLIGHT_CPU_SIMD_MATH_DOUBLE_H
#endif

#include <limits>
#include <numbers>

#include "cpu/simd/split.h"

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE {

namespace double_precision {

using Doubles = Pack<double>;
using Bits = Pack<int64_t>;

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
/// Doubles near this are the integers, so adding it rounds, and leaves the integer in the low bits.
inline constexpr double kRounder = 0x1.8p52;
/// What rounding took from ln 2, log2 e and log10 e.
inline constexpr double kLn2Tail = 0x1.abc9e3b39803fp-56;
inline constexpr double kLog2ETail = 0x1.777d0ffda0d24p-56;
inline constexpr double kLog10ETail = 0x1.95355baaafad3p-57;
/// Up to here, e^x and e^-x are normal numbers.
inline constexpr double kModerateExponent = 700;

HWY_INLINE Bits bits_of(Doubles x) { return hn::BitCast(Bits::Tag(), x.raw); }
HWY_INLINE Doubles from_bits(Bits bits) { return hn::BitCast(Doubles::Tag(), bits.raw); }

/// The number `scale * fraction`, where the scale is a power of two.
struct Exponential {
  Doubles scale;
  Split<double> fraction;

  HWY_INLINE Doubles value() const { return scale * fraction.value(); }
  HWY_INLINE Split<double> minus_one() const {
    const Split<double> heads = exact_sum(scale * fraction.head, -1);
    return {heads.head, mul_add(scale, fraction.tail, heads.tail)};
  }
};

/// e^(x + tail), for a moderate x and a tail near its last place.
HWY_INLINE Exponential exponential(Doubles x, Doubles tail = 0) {
  const Doubles shifted = mul_add(x, std::numbers::log2e, kRounder + 1023);
  const Doubles whole = shifted - (kRounder + 1023);
  const Doubles head = mul_add(whole, -std::numbers::ln2, x);
  const Doubles low = mul_add(whole, -kLn2Tail, tail);
  const Doubles r = head + low;
  const Split<double> linear = Split<double>{1, head}.normalized();
  return {from_bits(hn::ShiftLeft<52>(bits_of(shifted).raw)),
          {linear.head, mul_add(r * r,
                                long_polynomial(r, 0.5, 0.1666666666666667, 0.04166666666666667, 0.00833333333332612,
                                                0.0013888888888883737, 0.00019841269874873975, 2.480158732558584e-05,
                                                2.755725533255441e-06, 2.755727359479951e-07, 2.5105245153901378e-08,
                                                2.0914707069587225e-09),
                                linear.tail + low)}};
}

HWY_INLINE Condition<double> is_positive_normal(Doubles x) {
  return (x >= std::numeric_limits<double>::min()) & (x < kInfinity);
}

/// The number 2^exponent * (1 + excess), where 1 + excess is between √½ and √2.
struct Factored {
  Doubles exponent;
  Doubles excess;
};

/// For a positive, normal x.
HWY_INLINE Factored factor(Doubles x) {
  const Bits offset = bits_of(x) + (bits_of(1) - bits_of(std::numbers::sqrt2 / 2));
  const Doubles biased = from_bits(
      bits_of(0x1p52) |
      Bits(hn::BitCast(Bits::Tag(), hn::ShiftRight<52>(hn::BitCast(hn::RebindToUnsigned<Bits::Tag>(), offset.raw)))));
  constexpr int64_t kFractionBits = (int64_t{1} << 52) - 1;
  return {biased - (0x1p52 + 1023), from_bits((offset & kFractionBits) + bits_of(std::numbers::sqrt2 / 2)) - 1};
}

/// The natural logarithm, to about 57 bits, or 65 if `ForPower`.
template <bool ForPower = false>
HWY_INLINE Split<double> logarithm(Factored x) {
  // log(1 + excess) = 2 atanh(s). The residual is what the division left, and comes back through the slope.
  const Doubles s = x.excess / (x.excess + 2);
  const Doubles residual = mul_add(-s, x.excess, mul_add(s, -2, x.excess));
  const Doubles z = s * s;
  const Split<double> octaves = exact_product(x.exponent, std::numbers::ln2);
  const Split<double> whole{octaves.head, mul_add(x.exponent, kLn2Tail, octaves.tail)};
  if constexpr (ForPower) {
    const Split<double> cube = exact_product(s, s) * Split<double>{s, 0};
    const Split<double> cubic = cube * Split<double>{2. / 3, 0x1.5555555555555p-55};
    const Doubles rest =
        mul_add(cube.head * z,
                long_polynomial(z, 0.4, 0.2857142857142937, 0.22222222221654733, 0.1818181833565416, 0.1538459493459791,
                                0.13334806212100966, 0.11706195689872498, 0.11723603622991519),
                residual / (1 + s));
    return ordered_sum(whole, ordered_sum<double>({s + s, rest}, cubic));
  } else {
    const Doubles series =
        long_polynomial(z, 0.666666666666667, 0.3999999999989924, 0.2857142862609589, 0.22222211115144158,
                        0.18182890556695877, 0.15331674030159775, 0.14617037548883266);
    return ordered_sum(whole, {s + s, mul_add(s * z, series, mul_add(residual, z - s, residual))});
  }
}

/// erf(x) for |x| up to 1.
HWY_INLINE Doubles central_erf(Doubles x) {
  return mul_add(
      x,
      long_polynomial(x * x, 0.12837916709551256, -0.37612638903183543, 0.11283791670945006, -0.02686617064323777,
                      0.0052239776071164225, -0.0008548325975389692, 0.00012055294904839707, -1.4924736907419649e-05,
                      1.6447424703317235e-06, -1.6208483801870763e-07, 1.3720064546773747e-08, -7.795898826994991e-10),
      x);
}

/// erfc(x) for x from 0.4 to 26.4, beyond which it nears the subnormal numbers.
HWY_INLINE Doubles error_tail(Doubles x) {
  // (1 + 2x) e^(x²) erfc(x) stays between 1 and 1.3, so the rounding of its argument hardly matters.
  const Doubles excess =
      long_polynomial((x - 4) / (x + 4), 0.2329951186255525, -0.13962111684056286, 0.015379652102621056,
                      0.068097054254734, -0.10103906603637151, 0.09373283499689343, -0.06633036581106219,
                      0.03716751556121283, -0.0161977340648559, 0.0050319697640336825, -0.0007577733009931686,
                      -0.00019925553157891968, 0.00015062207221481352, -2.440316248975042e-05, -1.1224345651069325e-05,
                      5.718050110669772e-06, 3.0068457602005e-07, -8.356350520553489e-07, 6.320363005080523e-08,
                      1.1591017157639914e-07, -7.786794098209241e-09, -1.3922845965866209e-08, -1.8982398693542047e-09);
  const Split<double> square = exact_product(x, -x);
  const Exponential bell = exponential(square.head, square.tail);
  const Split<double> scaled = bell.fraction * Split<double>{1, excess}.normalized();
  return bell.scale * (scaled / exact_sum(x + x, 1)).value();
}

/// e^(x²) erfc(x) for any x from 0 on, within 3 units in the last place.
HWY_INLINE Doubles scaled_erfc(Doubles x) {
  const Doubles finite = lesser(0x1p100, x);
  const Doubles share = finite / (finite + 4);
  const Doubles growth =
      long_polynomial(mul_add(share, 2, -1), 0.46599023725110506, -0.7452324709322313, 0.7759917751374585,
                      -0.6397976666279759, 0.4377195345559924, -0.2502538645615603, 0.11759313292488205,
                      -0.04325810182669008, 0.01086263383222094, -0.0007986939974434471, -0.0007168532694100117,
                      0.0003183402001953982, -1.709443422903628e-05, -3.170425986546388e-05, 9.254856485374614e-06,
                      2.1638402009218353e-06, -1.5687735703366231e-06, -7.954772485864461e-08, 2.2257010691123648e-07,
                      -5.588793357392365e-09, -2.7456082397643985e-08, 1.040669836902838e-09, 2.1617716866744936e-09);
  return mul_add(0.5 * share, growth, 0.5) / (x + 0.5);
}

}  // namespace double_precision

HWY_INLINE Pack<double> exp(Pack<double> x) {
  using namespace double_precision;
  // Masks put many -inf here, so those lanes must not be slow.
  const auto vanishes = x < -746;
  const Doubles kept = select(vanishes, 0, x);
  return or_by_lane(abs(kept) < kModerateExponent, select(vanishes, 0, exponential(kept).value()), std::exp, x);
}

HWY_INLINE Pack<double> exp2(Pack<double> x) {
  using namespace double_precision;
  const Split<double> natural = exact_product(x, std::numbers::ln2);
  const Doubles result = exponential(natural.head, mul_add(x, kLn2Tail, natural.tail)).value();
  return or_by_lane(abs(x) < 1000, result, std::exp2, x);
}

HWY_INLINE Pack<double> expm1(Pack<double> x) {
  using namespace double_precision;
  const Doubles result = exponential(greater(-40, x)).minus_one().value();
  return or_by_lane(x < kModerateExponent, select(x == 0, x, result), std::expm1, x);
}

/// Completes a logarithm from its `value` for positive, normal numbers.
HWY_INLINE Pack<double> any_logarithm(Pack<double> value, double (*function)(double), Pack<double> x) {
  using namespace double_precision;
  return or_by_lane(is_positive_normal(x) | (x == 0), select(x == 0, -kInfinity, value), function, x);
}

HWY_INLINE Pack<double> log(Pack<double> x) {
  using namespace double_precision;
  return any_logarithm(logarithm(factor(x)).value(), std::log, x);
}

HWY_INLINE Pack<double> log2(Pack<double> x) {
  using namespace double_precision;
  return any_logarithm((logarithm(factor(x)) * Split<double>{std::numbers::log2e, kLog2ETail}).value(), std::log2, x);
}

HWY_INLINE Pack<double> log10(Pack<double> x) {
  using namespace double_precision;
  return any_logarithm((logarithm(factor(x)) * Split<double>{std::numbers::log10e, kLog10ETail}).value(), std::log10,
                       x);
}

HWY_INLINE Pack<double> log1p(Pack<double> x) {
  using namespace double_precision;
  const Split<double> sum = exact_sum(x, 1);
  const auto [exponent, excess] = factor(sum.head);
  // Near 0, x is the excess. Elsewhere, what the sum rounded away comes back through the logarithm's slope.
  const Split<double> result = logarithm({exponent, select(exponent == 0, x, excess)});
  const Doubles value = result.head + (result.tail + select(exponent == 0, 0, sum.tail / sum.head));
  return or_by_lane(is_positive_normal(sum.head), select(abs(x) < 0x1p-54, x, value), std::log1p, x);
}

HWY_INLINE Pack<double> tanh(Pack<double> x) {
  using namespace double_precision;
  const Split<double> rise = exponential(2 * lesser(20, abs(x))).minus_one().normalized();
  const Split<double> sum = exact_sum(rise.head, 2);
  const Doubles ratio = (rise / Split<double>{sum.head, sum.tail + rise.tail}).value();
  return or_by_lane(!is_nan(x), copysign(ratio, x), std::tanh, x);
}

HWY_INLINE Pack<double> sinh(Pack<double> x) {
  using namespace double_precision;
  const Split<double> rise = exponential(abs(x)).minus_one().normalized();
  const Split<double> sum = exact_sum(rise.head, 1);
  const Doubles twice = ordered_sum(rise, rise / Split<double>{sum.head, sum.tail + rise.tail}).value();
  return or_by_lane(abs(x) < kModerateExponent, copysign(0.5 * twice, x), std::sinh, x);
}

HWY_INLINE Pack<double> cosh(Pack<double> x) {
  using namespace double_precision;
  const auto [scale, fraction] = exponential(abs(x));
  const Split<double> growth = fraction.normalized().scaled(scale);
  const Doubles twice = ordered_sum(growth, Split<double>{1, 0} / growth).value();
  return or_by_lane(abs(x) < kModerateExponent, 0.5 * twice, std::cosh, x);
}

HWY_INLINE Pack<double> erfc(Pack<double> x) {
  using namespace double_precision;
  constexpr double kFarthest = 26.4;
  const auto vanishes = (x > 27.3) | (x < -6);
  const auto is_central = abs(x) < 0.4;
  const Doubles tail =
      select(is_central, 1 - central_erf(abs(x)), select(vanishes, 0, error_tail(lesser(kFarthest, abs(x)))));
  return or_by_lane((x <= kFarthest) | vanishes, select(x < 0, 2 - tail, tail), std::erfc, x);
}

HWY_INLINE Pack<double> erf(Pack<double> x) {
  using namespace double_precision;
  const auto is_central = abs(x) < 1;
  Doubles result = central_erf(x);
  if (!in_every_lane(is_central)) {
    // Beside 1, the last digits of the tail hardly count.
    const Doubles size = lesser(6, abs(x));
    result = select(is_central, result, copysign(mul_add(-exponential(-size * size).value(), scaled_erfc(size), 1), x));
  }
  return or_by_lane(!is_nan(x), result, std::erf, x);
}

inline double inverse_erf(double target) {
  const double size = std::abs(target);
  if (size == 1) return target * std::numeric_limits<double>::infinity();
  // Winitzki's closed form is right to 0.2%, and each of Halley's steps triples the digits.
  constexpr double kShape = 0.147;
  const double depth = -std::log1p(-size * size);
  const double middle = 2 / (std::numbers::pi * kShape) - depth / 2;
  double x = std::sqrt(depth / (kShape * (std::sqrt(middle * middle + depth / kShape) + middle)));
  for (int step = 0; step < 3; ++step) {
    const double residual = size < 0.5 ? std::erf(x) - size : (1 - size) - std::erfc(x);
    const double newton = residual * std::exp(x * x) / (2 * std::numbers::inv_sqrtpi);
    x -= newton / (1 + x * newton);
  }
  return std::copysign(x, target);
}

HWY_INLINE Pack<double> erfinv(Pack<double> y) {
  using namespace double_precision;
  constexpr double kSlope = 0x1.c5bf891b4ef6bp-1;  // √π / 2
  constexpr double kSlopeTail = -0x1.618f13eb7ca89p-55;
  // erfinv(y) / y is smooth in this, which is below 4 for |y| up to 0.99.
  const Doubles depth = -logarithm(factor(mul_add(-y, y, 1))).value();
  const Doubles growth = long_polynomial(
      depth - 2, 0.24549414303103023, 0.0021369629198602965, -0.002052553230820742, 0.00018020243052483051,
      1.7867679376514582e-05, -5.143064500755312e-06, 1.3429690297762819e-07, 9.132299216074515e-08,
      -1.1130425145759852e-08, -8.828120576112846e-10, 3.132452343190136e-10, -9.66173053977838e-12,
      -5.788765505157183e-12, 7.283209835283105e-13, 5.94498274022783e-14, -2.0994228065271285e-14,
      4.4083053211047903e-16, 3.998579053006532e-16, -2.6219361116788013e-17, -4.427188743447745e-18);
  const Doubles result = mul_add(y, kSlope, y * mul_add(depth, growth, kSlopeTail));
  return or_by_lane(abs(y) < 0.99, copysign(result, y), inverse_erf, y);
}

}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
