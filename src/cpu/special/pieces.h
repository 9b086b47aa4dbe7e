// What the special functions of `Pack<double>` are put together from.
//
// Include this after <hwy/foreach_target.h>. Its guard toggles, so that it is compiled once for each instruction set.
#if defined(RUSHLIGHT_CPU_SPECIAL_PIECES_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RUSHLIGHT_CPU_SPECIAL_PIECES_H
#undef RUSHLIGHT_CPU_SPECIAL_PIECES_H
#else
#define RUSHLIGHT_CPU_SPECIAL_PIECES_H
#endif

#include "cpu/simd/math.h"
#include "cpu/special/fits.h"
#include "cpu/special/functions.h"

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE::functions {

using Doubles = Pack<double>;

// One copy of each serves all the functions, which keeps their code short.
HWY_NOINLINE inline Doubles exponential(Doubles x) { return exp(x); }
HWY_NOINLINE inline Doubles logarithm(Doubles x) { return log(x); }

template <size_t Terms>
HWY_INLINE Doubles fitted(const special::Fit<Terms>& fit, Doubles t) {
  const Doubles x = (t - fit.centre) * fit.scale;
  return [&]<size_t... Term>(std::index_sequence<Term...>)
             HWY_ATTR { return long_polynomial(x, fit.coefficients[Term]...); }(std::make_index_sequence<Terms>());
}

/// `inside()` where the condition holds and `outside()` elsewhere. Each is only called if some lane needs it.
template <class Inside, class Outside>
HWY_INLINE Doubles piecewise(Condition<double> is_inside, const Inside& inside, const Outside& outside) {
  const Doubles value = in_every_lane(!is_inside) ? 0 : inside();
  return in_every_lane(is_inside) ? value : select(is_inside, value, outside());
}

}  // namespace rushlight::cpu::HWY_NAMESPACE::functions
HWY_AFTER_NAMESPACE();

#endif
