#include "ops/exponential.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/exponential.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/family.h"
#include "cpu/simd/formula.h"
#include "cpu/simd/math.h"

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE {

/// size^exponent for half a vector of floats. Computing in double leaves enough digits that the logarithm's error
/// survives its product with the exponent, so that a power which a float can hold comes out exactly.
HWY_INLINE Pack<double> widened_power(Pack<double> size, Pack<double> exponent) {
  using V = Pack<double>;
  using Bits = Pack<int64_t>;
  constexpr double kRounder = 0x1.8p52;
  const auto bits_of = [](V x) HWY_ATTR { return Bits(hn::BitCast(Bits::Tag(), x.raw)); };
  const auto from_bits = [](Bits bits) HWY_ATTR { return V(hn::BitCast(V::Tag(), bits.raw)); };

  // size = 2^(biased - 1023) * fraction, with the fraction between √½ and √2, and log(fraction) = 2 atanh(s).
  const auto shifted = hn::BitCast(hn::RebindToUnsigned<V::Tag>(), (size * std::numbers::sqrt2).raw);
  const Bits biased = hn::BitCast(Bits::Tag(), hn::ShiftRight<52>(shifted));
  const V fraction = from_bits(bits_of(size) - hn::ShiftLeft<52>((biased - 1023).raw));
  const V s = (fraction - 1) / (fraction + 1);
  const V series = s * polynomial(s * s, 2, 2. / 3, 2. / 5, 2. / 7, 2. / 9, 2. / 11);
  const V logarithm = mul_add(series, std::numbers::log2e, from_bits(bits_of(kRounder) + biased) - (kRounder + 1023));

  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const V product = exponent * select(size == 0, -kInfinity, select(size < kInfinity, logarithm, size));
  const V limited = select(product < -200, -200, select(product > 200, 200, product));
  const V whole = limited + (kRounder + 1023);
  const V rest = (limited - (whole - (kRounder + 1023))) * std::numbers::ln2;
  return from_bits(hn::ShiftLeft<52>(bits_of(whole).raw)) *
         polynomial(rest, 1, 1, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040, 1. / 40320);
}

HWY_INLINE Pack<float> general_power(Pack<float> base, Pack<float> exponent) {
  using V = Pack<float>;
  const V size = abs(base);
  const V magnitude = in_double([](auto x, auto y) HWY_ATTR { return widened_power(x, y); }, size, exponent);

  const auto is_whole = trunc(exponent) == exponent;
  const auto is_odd = is_whole & (trunc(exponent * 0.5) != exponent * 0.5);
  const auto is_complex = (base < 0) & (size < single_precision::kInfinity) & !is_whole;
  const V result = select((exponent == 0) | (size == 1), 1, magnitude);
  return select(is_complex, std::numeric_limits<float>::quiet_NaN(), select(is_odd, copysign(result, base), result));
}

HWY_INLINE Pack<double> general_power(Pack<double> base, Pack<double> exponent) {
  using namespace double_precision;
  const Split<double> product = logarithm<true>(factor(abs(base))).normalized() * Split<double>{exponent, 0};
  const Doubles size = exponential(product.head, product.tail).value();
  const auto is_real = (base > 0) | (trunc(exponent) == exponent);
  const auto is_ordinary = is_positive_normal(abs(base)) & is_real & (abs(product.head) < kModerateExponent);
  const auto is_even = trunc(exponent * 0.5) == exponent * 0.5;
  return or_by_lane(is_ordinary, select(is_even, size, copysign(size, base)), std::pow, base, exponent);
}

/// `pow` as C has it, which unlike a square root drops the sign of -0 and -inf.
template <class T>
HWY_INLINE Pack<T> power(Pack<T> base, Pack<T> exponent) {
  if constexpr (!Pack<T>::kIsInteger) {
    const Pack<T> degree = abs(exponent);
    base = select((degree == 0.5) & ((base == 0) | (base == -std::numeric_limits<T>::infinity())), abs(base), base);
    // These are the exponents that `pow` has a short way for. A lane's result must not depend on its neighbours'.
    const auto is_simple = (degree == 2) | (degree == 0.5) | (degree == 1) | (exponent == 3);
    if (!in_every_lane(is_simple)) {
      const Pack<T> general = general_power(base, exponent);
      return in_every_lane(!is_simple) ? general
                                       : select(is_simple, pow(base, select(is_simple, exponent, 1)), general);
    }
  }
  return pow(base, exponent);
}

#include "ops/formulas/exponential.h"

template <int Halves>
struct CommonPower {
  template <class V>
  static V apply(V x, V /*exponent*/) {
    if constexpr (Halves % 2 == 0)
      return Halves == 4 ? x * x : x * x * x;
    else
      return Halves > 0 ? sqrt(x) : 1 / sqrt(x);
  }
};

/// For an exponent that is a number, and not a tensor. As in PyTorch, ±½ then means a square root.
const BlockFunctions* common_power(Args args) {
  static const BlockFunctions square = compile_formula<CommonPower<4>, Domain::All, Widths::Numbers>(ops::pow);
  static const BlockFunctions cube = compile_formula<CommonPower<6>, Domain::All, Widths::Int32>(ops::pow);
  static const BlockFunctions root = compile_formula<CommonPower<1>, Domain::Floating, Widths::Numbers>(ops::pow);
  static const BlockFunctions inverse_root = compile_formula<CommonPower<-1>, Domain::Floating>(ops::pow);
  const double exponent = args[1].is_number() ? args[1].as<double>() : 0;
  if (std::abs(exponent) == 0.5) return exponent > 0 ? &root : &inverse_root;
  if (exponent == 2) return &square;
  return exponent == 3 ? &cube : nullptr;
}

void implement_pow() {
  BlockFunctions functions = compile_formula<Pow>(ops::pow, kVectorFunctionCost);
  functions.shortcut = common_power;
  implement_pointwise(ops::pow, functions);
}

void implement_exponential() {
  implement_exponential_formulas();
  implement_pow();
}

}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

RUSHLIGHT_KERNEL_FAMILY(implement_exponential)
