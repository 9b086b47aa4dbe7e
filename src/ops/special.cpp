// The special functions of statistics and physics. Those marked `Internal` are public in `rushlight.special`.
#include "ops/special.h"

#include <cmath>
#include <numbers>

#include "ops/activation.h"
#include "ops/arithmetic.h"
#include "ops/elementwise.h"
#include "ops/exponential.h"
#include "ops/logic.h"
#include "ops/precision.h"
#include "ops/ranges.h"
#include "ops/reshape.h"
#include "ops/sum.h"
#include "ops/transcendental.h"

namespace rushlight::ops {
namespace {

using std::numbers::inv_sqrtpi, std::numbers::pi, std::numbers::sqrt2;

constexpr uint32_t kSpecial = Pointwise | FloatResult | Internal;

/// For a function that has no gradient, as in PyTorch.
Op without_gradient(const char* signature, const char* doc) {
  return Op({.signature = signature, .doc = doc, .traits = kSpecial | NoGradient});
}

Op polynomial(const char* signature, const char* doc) {
  return Op({.signature = signature, .doc = doc, .traits = kSpecial | NoGradient, .check = check_not_both_numbers});
}

/// So that a composite rounds once: in a dtype that kernels compute in, and then back in the result's.
template <class Function>
Tensor in_floating_point(const Tensor& input, const Function& function) {
  check_is_real(input);
  const DType dtype = is_floating(input.dtype()) ? input.dtype() : default_dtype();
  return in_dtype(function(in_dtype(input, compute_dtype(dtype))), dtype);
}

Tensors only_for_other(const Backward& b, const Tensor& slope) {
  check<ErrorKind::NotImplemented>(!b.needs(0), "only the second argument of this function has a derivative");
  return {{}, b.grad() * slope};
}

Tensor gamma_density(const Tensor& shape, const Tensor& x, DType dtype) {
  const Tensor a = in_dtype(shape, compute_dtype(dtype));
  return exp(xlogy(a - 1, x) - x - lgamma(a));
}

/// value / x, where value is i1(x) or i1e(x). At 0 the start of the series stands in.
Tensor over_argument(const Tensor& value, const Tensor& x) {
  const Tensor is_zero = eq(x, 0);
  return where(is_zero, 0.5 + square(where(is_zero, x, 0)) / 16, value / where(is_zero, 1, x));
}

}  // namespace

const Op lgamma{{
    .signature = "lgamma(Tensor input)",
    .doc = "The logarithm of the size of the gamma function.",
    .traits = kElementary,
    .saves = "input",
    .gradient = [](const Tensor& grad, const Tensor& x) { return grad * digamma(x); },
}};

const Op digamma{{
    .signature = "digamma(Tensor input)",
    .doc = "The derivative of lgamma.",
    .traits = kElementary,
    .saves = "input",
    .gradient = [](const Tensor& grad, const Tensor& x) { return grad * polygamma(x, 1); },
}};

const Op polygamma{{
    .signature = "polygamma(Tensor input, int n)",
    .doc = "The nth derivative of digamma.",
    .traits = kElementary | MethodOnly,
    .check = [](const Tensor& /*input*/, int64_t n) { check(n >= 0, "n must not be negative, but got ", n); },
    .saves = "input",
    .gradient = [](const Tensor& grad, const Tensor& x, int64_t n) { return grad * polygamma(x, n + 1); },
}};

const Op polygamma_function{{
    .signature = "polygamma(int n, Tensor input)",
    .doc = "The nth derivative of digamma.",
    .composite = [](int64_t n, const Tensor& input) { return polygamma(input, n); },
}};

const Op mvlgamma{{
    .signature = "mvlgamma(Tensor input, int p)",
    .doc = "The logarithm of the multivariate gamma function in p dimensions.",
    .traits = InPlace,
    .composite =
        [](const Tensor& input, int64_t p) {
          check(p >= 1, "p must be at least 1, but got ", p);
          check(input.dtype() != DType::Bool, "not implemented for ", input.dtype());
          return in_floating_point(input, [p](const Tensor& x) {
            const Tensor steps = arange(0, p, 1, x.dtype(), x.device());
            const auto pairs = static_cast<double>(p) * static_cast<double>(p - 1) / 2;
            return sum(lgamma(unsqueeze(x, -1) - steps / 2), -1) + pairs * std::log(pi) / 2;
          });
        },
}};

const Op igamma{{
    .signature = "igamma(Tensor input, Tensor other)",
    .doc = "The regularised lower incomplete gamma function of the shape input, from 0 to other.",
    .traits = Pointwise | FloatOnly | InPlace,
    .saves = "input, other",
    .gradient = [](const Backward& b, const Tensor& a,
                   const Tensor& x) { return only_for_other(b, gamma_density(a, x, b.grad().dtype())); },
}};

const Op igammac{{
    .signature = "igammac(Tensor input, Tensor other)",
    .doc = "1 - igamma(input, other), accurate where that is small.",
    .traits = Pointwise | FloatOnly | InPlace,
    .saves = "input, other",
    .gradient = [](const Backward& b, const Tensor& a,
                   const Tensor& x) { return only_for_other(b, -gamma_density(a, x, b.grad().dtype())); },
}};

const Op zeta{{
    .signature = "zeta(Operand input, Operand other)",
    .doc = "Hurwitz's zeta function: the sum of (k + other) ** -input over k from 0.",
    .traits = kSpecial,
    .check = check_not_both_numbers,
    .saves = "input, other",
    .gradient =
        [](const Backward& b, const Value& s, const Value& q) {
          const Tensor power = s.is_tensor() ? in_dtype(s.tensor(), b.grad().dtype()) : full_like(b.grad(), s);
          return only_for_other(b, -power * zeta(power + 1, q));
        },
}};

const Op entr{{
    .signature = "entr(Tensor input)",
    .doc = "-input * log(input), 0 at 0, and -inf below it.",
    .traits = kSpecial,
    .saves = "input",
    .gradient = [](const Tensor& grad, const Tensor& x) { return grad * -(log(x) + 1); },
}};

const Op erfcx{{
    .signature = "erfcx(Tensor input)",
    .doc = "exp(input * input) * erfc(input), without overflow.",
    .traits = kSpecial,
    .saves = "input, result",
    .gradient = [](const Backward& b, const Tensor& x) { return b.grad() * (2 * (x * b.result() - inv_sqrtpi)); },
}};

const Op ndtr{{
    .signature = "ndtr(Tensor input)",
    .doc = "The standard normal distribution function.",
    .traits = kSpecial,
    .saves = "input",
    .gradient = [](const Tensor& grad, const Tensor& x) { return grad * (inv_sqrtpi / sqrt2 * exp(-0.5 * x * x)); },
    .composite =
        [](const Tensor& input) {
          return in_floating_point(input, [](const Tensor& x) { return 0.5 * erfc(x * (-1 / sqrt2)); });
        },
}};

const Op log_ndtr{{
    .signature = "log_ndtr(Tensor input)",
    .doc = "log(ndtr(input)), accurate in both tails.",
    .traits = kSpecial,
    .saves = "input",
    .gradient =
        [](const Tensor& grad, const Tensor& x) {
          // The density over the probability, in the form that neither overflows nor vanishes on each side.
          const Tensor is_left = x < 0;
          const Tensor left = where(is_left, x, 0);
          const Tensor right = where(is_left, 0, x);
          return grad * kNormalPeak * where(is_left, 2 / erfcx(left / -sqrt2), exp(-0.5 * square(right)) / ndtr(right));
        },
}};

const Op ndtri{{
    .signature = "ndtri(Tensor input)",
    .doc = "The inverse of ndtr.",
    .traits = kSpecial,
    .saves = "result",
    .gradient = [](const Backward& b) { return b.grad() * (exp(0.5 * square(b.result())) / kNormalPeak); },
}};

const Op sinc{{
    .signature = "sinc(Tensor input)",
    .doc = "sin(pi * input) / (pi * input), and 1 at 0.",
    .traits = kElementary,
    .saves = "input, result",
    .gradient =
        [](const Backward& b, const Tensor& x) {
          // Near 0 the quotient cancels, and its series takes over.
          const Tensor is_small = abs(x) < 0.02;
          const Tensor u = pi * where(is_small, x, 0);
          const Tensor z = square(u);
          const Tensor series = pi * u * (-1. / 3 + z * (1. / 30 + z * (-1. / 840 + z / 45360)));
          return b.grad() * where(is_small, series, (cos(pi * x) - b.result()) / where(is_small, 1, x));
        },
    .on_complex =
        [](const Tensor& input) {
          const Tensor is_zero = eq(input, 0);
          const Tensor turn = pi * where(is_zero, 1, input);
          // At 0 the start of the series stands in, which also has the right derivatives there.
          return where(is_zero, 1 - square(pi * where(is_zero, input, 0)) / 6, sin(turn) / turn);
        },
}};

const Op i0{{
    .signature = "i0(Tensor input)",
    .doc = "The modified Bessel function of the first kind and order 0.",
    .traits = kElementary,
    .saves = "input",
    .gradient = [](const Tensor& grad, const Tensor& x) { return grad * i1(x); },
}};

const Op i0e{{
    .signature = "i0e(Tensor input)",
    .doc = "exp(-abs(input)) * i0(input), without overflow.",
    .traits = kSpecial,
    .saves = "input, result",
    .gradient = [](const Backward& b, const Tensor& x) { return b.grad() * (i1e(x) - sign(x) * b.result()); },
}};

const Op i1{{
    .signature = "i1(Tensor input)",
    .doc = "The modified Bessel function of the first kind and order 1.",
    .traits = kSpecial,
    .saves = "input, result",
    .gradient = [](const Backward& b, const Tensor& x) { return b.grad() * (i0(x) - over_argument(b.result(), x)); },
}};

const Op i1e{{
    .signature = "i1e(Tensor input)",
    .doc = "exp(-abs(input)) * i1(input), without overflow.",
    .traits = kSpecial,
    .saves = "input, result",
    .gradient =
        [](const Backward& b, const Tensor& x) {
          return b.grad() * (i0e(x) - sign(x) * b.result() - over_argument(b.result(), x));
        },
}};

const Op airy_ai = without_gradient("airy_ai(Tensor x)", "Airy's function Ai.");
const Op bessel_j0 = without_gradient("bessel_j0(Tensor input)", "The Bessel function of the first kind and order 0.");
const Op bessel_j1 = without_gradient("bessel_j1(Tensor input)", "The Bessel function of the first kind and order 1.");
const Op bessel_y0 = without_gradient("bessel_y0(Tensor input)", "The Bessel function of the second kind and order 0.");
const Op bessel_y1 = without_gradient("bessel_y1(Tensor input)", "The Bessel function of the second kind and order 1.");
const Op modified_bessel_i0 =
    without_gradient("modified_bessel_i0(Tensor input)", "The modified Bessel function of the first kind and order 0.");
const Op modified_bessel_i1 =
    without_gradient("modified_bessel_i1(Tensor input)", "The modified Bessel function of the first kind and order 1.");
const Op modified_bessel_k0 = without_gradient("modified_bessel_k0(Tensor input)",
                                               "The modified Bessel function of the second kind and order 0.");
const Op modified_bessel_k1 = without_gradient("modified_bessel_k1(Tensor input)",
                                               "The modified Bessel function of the second kind and order 1.");
const Op scaled_modified_bessel_k0 =
    without_gradient("scaled_modified_bessel_k0(Tensor x)", "exp(x) * modified_bessel_k0(x), without overflow.");
const Op scaled_modified_bessel_k1 =
    without_gradient("scaled_modified_bessel_k1(Tensor x)", "exp(x) * modified_bessel_k1(x), without overflow.");
const Op spherical_bessel_j0 = without_gradient("spherical_bessel_j0(Tensor x)", "sin(x) / x, and 1 at 0.");

const Op chebyshev_polynomial_t = polynomial("chebyshev_polynomial_t(Operand x, Operand n)",
                                             "Chebyshev's polynomial of the first kind and degree n.");
const Op chebyshev_polynomial_u = polynomial("chebyshev_polynomial_u(Operand x, Operand n)",
                                             "Chebyshev's polynomial of the second kind and degree n.");
const Op chebyshev_polynomial_v = polynomial("chebyshev_polynomial_v(Operand x, Operand n)",
                                             "Chebyshev's polynomial of the third kind and degree n.");
const Op chebyshev_polynomial_w = polynomial("chebyshev_polynomial_w(Operand x, Operand n)",
                                             "Chebyshev's polynomial of the fourth kind and degree n.");
const Op shifted_chebyshev_polynomial_t =
    polynomial("shifted_chebyshev_polynomial_t(Operand x, Operand n)", "chebyshev_polynomial_t(2 * x - 1, n).");
const Op shifted_chebyshev_polynomial_u =
    polynomial("shifted_chebyshev_polynomial_u(Operand x, Operand n)", "chebyshev_polynomial_u(2 * x - 1, n).");
const Op shifted_chebyshev_polynomial_v =
    polynomial("shifted_chebyshev_polynomial_v(Operand x, Operand n)", "chebyshev_polynomial_v(2 * x - 1, n).");
const Op shifted_chebyshev_polynomial_w =
    polynomial("shifted_chebyshev_polynomial_w(Operand x, Operand n)", "chebyshev_polynomial_w(2 * x - 1, n).");
const Op hermite_polynomial_h =
    polynomial("hermite_polynomial_h(Operand x, Operand n)", "The physicists' Hermite polynomial of degree n.");
const Op hermite_polynomial_he =
    polynomial("hermite_polynomial_he(Operand x, Operand n)", "The probabilists' Hermite polynomial of degree n.");
const Op laguerre_polynomial_l =
    polynomial("laguerre_polynomial_l(Operand x, Operand n)", "Laguerre's polynomial of degree n.");
const Op legendre_polynomial_p =
    polynomial("legendre_polynomial_p(Operand x, Operand n)", "Legendre's polynomial of degree n.");

}  // namespace rushlight::ops
