// Exponentials, logarithms, powers and roots.
#include "ops/exponential.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "dispatch/pointwise.h"
#include "ops/arithmetic.h"
#include "ops/complex.h"
#include "ops/copy.h"
#include "ops/creation.h"
#include "ops/elementwise.h"
#include "ops/logic.h"
#include "ops/precision.h"

namespace rushlight::ops {
namespace {

// Both gradients of a power are 0 where their formulas give 0 * inf at a base of 0, but the power itself is constant.
Tensor base_gradient(const Tensor& grad, const Tensor& base, const Value& exponent) {
  if (exponent.is_tensor() || exponent.names_complex()) {
    const Tensor power = exponent.is_tensor() ? to_dtype(exponent, grad.dtype()) : full(Ints(), exponent, grad.dtype());
    return where(eq(power, 0), 0, grad * (power * pow(base, power - 1)));
  }
  const auto power = exponent.as<double>();
  if (power == 0) return zeros_like(grad);
  return grad * (power * (power == 2 ? base : pow(base, power - 1)));
}

Tensor exponent_gradient(const Tensor& grad, const Value& base, const Tensor& exponent, const Tensor& result) {
  const Tensor x = base.is_tensor() ? to_dtype(base, grad.dtype()) : full(Ints(), base, compute_dtype(grad.dtype()));
  if (base.is_number() && !base.names_complex() && base.as<double>() != 0) return grad * (result * log(x));
  return grad * where(logical_and(eq(x, 0), real(exponent) >= 0), 0, result * log(x));
}

DType widest_dtype(const Value& input, const Value& other) {
  return is_complex(result_type({input, other})) ? DType::Complex128 : DType::Float64;
}

Value converted(const Value& operand, DType dtype, Tensor& holder) {
  if (!operand.is_tensor()) return operand;
  holder = in_dtype(operand.tensor(), dtype);
  return holder;
}

/// For `product`, which is x * log(y + shift). Where x is 0 it is constant, whatever the logarithm.
Tensors log_product_gradient(const Op& product, double shift, const Backward& b, const Value& x, const Value& y) {
  const Tensor argument = y.is_tensor() ? y.tensor() + shift : full_like(b.grad(), y.as<double>() + shift);
  return {b.needs(0) ? masked_fill(product(b.grad(), y), logical_and(eq(x, 0), argument <= 0), 0) : Tensor(),
          b.needs(1) ? b.grad() * x / argument : Tensor()};
}

}  // namespace

const Op exp{{
    .signature = "exp(Tensor input)",
    .doc = "e to the power of input.",
    .traits = kElementary | Holomorphic | CastsFloat32OnGpu,
    .saves = "result",
    .gradient = [](const Backward& b) { return b.grad() * b.result(); },
}};

const Op exp2{{
    .signature = "exp2(Tensor input)",
    .doc = "2 to the power of input.",
    .traits = kElementary | Holomorphic,
    .saves = "result",
    .gradient = [](const Backward& b) { return b.grad() * b.result() * std::numbers::ln2; },
}};

const Op expm1{{
    .signature = "expm1(Tensor input)",
    .doc = "exp(input) - 1, accurate near 0.",
    .traits = kElementary | Holomorphic | CastsFloat32OnGpu,
    .saves = "result",
    .gradient = [](const Backward& b) { return b.grad() * (b.result() + 1); },
}};

const Op log{{
    .signature = "log(Tensor input)",
    .doc = "The natural logarithm.",
    .traits = kElementary | Holomorphic | CastsFloat32OnGpu,
    .saves = "input",
    .gradient = [](const Tensor& grad, const Tensor& input) { return grad / input; },
}};

const Op log2{{
    .signature = "log2(Tensor input)",
    .doc = "The logarithm to base 2.",
    .traits = kElementary | Holomorphic | CastsFloat32OnGpu,
    .saves = "input",
    .gradient = [](const Tensor& grad, const Tensor& input) { return grad / (input * std::numbers::ln2); },
}};

const Op log10{{
    .signature = "log10(Tensor input)",
    .doc = "The logarithm to base 10.",
    .traits = kElementary | Holomorphic | CastsFloat32OnGpu,
    .saves = "input",
    .gradient = [](const Tensor& grad, const Tensor& input) { return grad / (input * std::numbers::ln10); },
}};

const Op log1p{{
    .signature = "log1p(Tensor input)",
    .doc = "log(1 + input), accurate near 0.",
    .traits = kElementary | Holomorphic | CastsFloat32OnGpu,
    .saves = "input",
    .gradient = [](const Tensor& grad, const Tensor& input) { return grad / (input + 1); },
}};

const Op sqrt{{
    .signature = "sqrt(Tensor input)",
    .doc = "The square root.",
    .traits = kElementary | Holomorphic,
    .saves = "result",
    .gradient = [](const Backward& b) { return b.grad() / (2 * b.result()); },
}};

const Op rsqrt{{
    .signature = "rsqrt(Tensor input)",
    .doc = "1 / sqrt(input).",
    .traits = kElementary | Holomorphic | CastsFloat32OnGpu,
    .saves = "result",
    .gradient = [](const Backward& b) { return -0.5 * b.grad() * pow(b.result(), 3); },
}};

const Op pow{{
    .signature = "pow(Operand input, Operand exponent)",
    .doc = "input to the power of exponent.",
    .traits = Pointwise | NoBool | InPlace | Holomorphic | CastsFloat32OnGpu,
    .check =
        [](const Value& input, const Value& exponent) {
          check_not_both_numbers(input, exponent);
          if (exponent.kind() != Value::Kind::Int || is_inexact(result_type({input, exponent}))) return;
          check(exponent.as<int64_t>() >= 0,
                "integers to negative integer powers are not allowed, but the exponent is ", exponent.scalar());
          exponent.scalar().check_fits(result_type({input, exponent}));
        },
    .saves = "input, exponent, result for exponent",
    .gradient = [](const Backward& b, const Value& base, const Value& exponent) -> Tensors {
      return {b.needs(0) ? base_gradient(b.grad(), base.tensor(), exponent) : Tensor(),
              b.needs(1) ? exponent_gradient(b.grad(), base, exponent.tensor(), b.result()) : Tensor()};
    },
}};

const Op float_power{{
    .signature = "float_power(Operand input, Operand exponent)",
    .doc = "pow in float64.",
    .check = check_not_both_numbers,
    .composite =
        [](const Value& input, const Value& exponent) {
          Tensor base;
          Tensor power;
          const DType dtype = widest_dtype(input, exponent);
          return pow(converted(input, dtype, base), converted(exponent, dtype, power));
        },
}};

const Op float_power_in_place{{
    .signature = "float_power(Tensor input, Operand exponent)",
    .doc = "pow, for a float64 tensor.",
    .traits = InPlaceOnly,
    .composite =
        [](const Tensor& input, const Value& exponent) {
          const DType dtype = widest_dtype(input, exponent);
          check(input.dtype() == dtype, "the result is ", dtype, ", but the tensor is ", input.dtype());
          return pow(input, exponent);
        },
}};

const Op logaddexp{{
    .signature = "logaddexp(Tensor input, Tensor other)",
    .doc = "log(exp(input) + exp(other)), without overflow.",
    .traits = Pointwise | FloatOnly | Holomorphic,
    .saves = "input, other",
    .gradient = [](const Backward& b, const Tensor& x, const Tensor& y) -> Tensors {
      return {b.needs(0) ? b.grad() * sigmoid(x - y) : Tensor(), b.needs(1) ? b.grad() * sigmoid(y - x) : Tensor()};
    },
}};

const Op logaddexp2{{
    .signature = "logaddexp2(Tensor input, Tensor other)",
    .doc = "log2(exp2(input) + exp2(other)), without overflow.",
    .traits = Pointwise | FloatOnly,
    .saves = "input, other",
    .gradient = [](const Backward& b, const Tensor& x, const Tensor& y) -> Tensors {
      const Tensor lead = (x - y) * std::numbers::ln2;
      return {b.needs(0) ? b.grad() * sigmoid(lead) : Tensor(), b.needs(1) ? b.grad() * sigmoid(-lead) : Tensor()};
    },
}};

const Op xlogy{{
    .signature = "xlogy(Operand input, Operand other)",
    .doc = "input * log(other), but 0 where input is 0 and other is not NaN.",
    .traits = kElementary,
    .check = check_not_both_numbers,
    .saves = "input, other",
    .gradient = [](const Backward& b, const Value& x,
                   const Value& y) { return log_product_gradient(xlogy, 0, b, x, y); },
}};

const Op xlog1py{{
    .signature = "xlog1py(Operand input, Operand other)",
    .doc = "input * log1p(other), but 0 where input is 0 and other is not NaN.",
    .traits = Pointwise | FloatResult | Internal,
    .check = check_not_both_numbers,
    .saves = "input, other",
    .gradient = [](const Backward& b, const Value& x,
                   const Value& y) { return log_product_gradient(xlog1py, 1, b, x, y); },
}};

const Op logit{{
    .signature = "logit(Tensor input, float? eps=None)",
    .doc = "The inverse of sigmoid. With eps, input is first limited to the range from eps to 1 - eps.",
    .traits = InPlace,
    .composite = [](const Tensor& input, std::optional<double> eps) { return clamped_logit(input, eps.value_or(-1)); },
}};

const Op clamped_logit{{
    .signature = "_logit(Tensor input, float eps)",
    .doc = "A negative eps sets no limits.",
    .traits = Pointwise | FloatResult | Internal,
    .saves = "input",
    .gradient =
        [](const Tensor& grad, const Tensor& x, double eps) {
          const double margin = std::max(eps, 0.0);
          const Tensor is_outside = logical_or(x < margin, x > 1 - margin);
          const Tensor inside = where(is_outside, 0.5, x);
          return where(is_outside, eps < 0 ? std::numeric_limits<double>::quiet_NaN() : 0,
                       grad / (inside * (1 - inside)));
        },
}};

const Op tanh{{
    .signature = "tanh(Tensor input)",
    .doc = "The hyperbolic tangent.",
    .traits = kElementary | Holomorphic,
    .saves = "result",
    .gradient = [](const Backward& b) { return tanh_backward(b.grad(), b.result()); },
}};

const Op tanh_backward{{
    .signature = "_tanh_backward(Tensor grad, Tensor output)",
    .traits = Pointwise | FloatOnly | Internal,
    .composite = [](const Tensor& grad, const Tensor& output) { return grad * (1 - output * output); },
}};

const Op sigmoid{{
    .signature = "sigmoid(Tensor input)",
    .doc = "1 / (1 + exp(-input)).",
    .traits = kElementary | Holomorphic,
    .saves = "result",
    .gradient = [](const Backward& b) { return sigmoid_backward(b.grad(), b.result()); },
}};

const Op sigmoid_backward{{
    .signature = "_sigmoid_backward(Tensor grad, Tensor output)",
    .traits = Pointwise | FloatOnly | Internal,
    .composite = [](const Tensor& grad, const Tensor& output) { return grad * (1 - output) * output; },
}};

}  // namespace rushlight::ops
