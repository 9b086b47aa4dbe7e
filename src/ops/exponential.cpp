// Exponentials, logarithms, powers and roots.
#include "ops/exponential.h"

#include <cmath>
#include <numbers>

#include "dispatch/pointwise.h"
#include "ops/arithmetic.h"
#include "ops/copy.h"
#include "ops/creation.h"
#include "ops/logic.h"

namespace rushlight::ops {
namespace {

// Both gradients of a power are 0 where their formulas give 0 * inf at a base of 0, but the power itself is constant.
Tensor base_gradient(const Tensor& grad, const Tensor& base, const Value& exponent) {
  if (exponent.is_tensor()) {
    const Tensor power = to_dtype(exponent, grad.dtype());
    return where(eq(power, 0), 0, grad * (power * pow(base, power - 1)));
  }
  const auto power = exponent.as<double>();
  if (power == 0) return zeros_like(grad);
  return grad * (power * (power == 2 ? base : pow(base, power - 1)));
}

Tensor exponent_gradient(const Tensor& grad, const Value& base, const Tensor& exponent, const Tensor& result) {
  if (base.is_tensor()) {
    const Tensor slope = result * log(to_dtype(base, grad.dtype()));
    return grad * where(logical_and(eq(base, 0), exponent >= 0), 0, slope);
  }
  const Tensor slope = result * std::log(base.as<double>());
  return grad * (base.as<double>() == 0 ? where(exponent >= 0, 0, slope) : slope);
}

}  // namespace

void check_floating_input(const Tensor& input) {
  check<ErrorKind::NotImplemented>(is_floating(input.dtype()), "not implemented for ", input.dtype(),
                                   ": expected a floating-point dtype");
}

const Op exp{{
    .signature = "exp(Tensor input)",
    .doc = "e to the power of input.",
    .traits = kElementary,
    .saves = "result",
    .gradient = [](const Backward& b) { return b.grad() * b.result(); },
}};

const Op exp2{{
    .signature = "exp2(Tensor input)",
    .doc = "2 to the power of input.",
    .traits = kElementary,
    .saves = "result",
    .gradient = [](const Backward& b) { return b.grad() * b.result() * std::numbers::ln2; },
}};

const Op expm1{{
    .signature = "expm1(Tensor input)",
    .doc = "exp(input) - 1, accurate near 0.",
    .traits = kElementary,
    .saves = "result",
    .gradient = [](const Backward& b) { return b.grad() * (b.result() + 1); },
}};

const Op log{{
    .signature = "log(Tensor input)",
    .doc = "The natural logarithm.",
    .traits = kElementary,
    .saves = "input",
    .gradient = [](const Tensor& grad, const Tensor& input) { return grad / input; },
}};

const Op log2{{
    .signature = "log2(Tensor input)",
    .doc = "The logarithm to base 2.",
    .traits = kElementary,
    .saves = "input",
    .gradient = [](const Tensor& grad, const Tensor& input) { return grad / (input * std::numbers::ln2); },
}};

const Op log10{{
    .signature = "log10(Tensor input)",
    .doc = "The logarithm to base 10.",
    .traits = kElementary,
    .saves = "input",
    .gradient = [](const Tensor& grad, const Tensor& input) { return grad / (input * std::numbers::ln10); },
}};

const Op log1p{{
    .signature = "log1p(Tensor input)",
    .doc = "log(1 + input), accurate near 0.",
    .traits = kElementary,
    .saves = "input",
    .gradient = [](const Tensor& grad, const Tensor& input) { return grad / (input + 1); },
}};

const Op sqrt{{
    .signature = "sqrt(Tensor input)",
    .doc = "The square root.",
    .traits = kElementary,
    .saves = "result",
    .gradient = [](const Backward& b) { return b.grad() / (2 * b.result()); },
}};

const Op rsqrt{{
    .signature = "rsqrt(Tensor input)",
    .doc = "1 / sqrt(input).",
    .traits = kElementary,
    .saves = "result",
    .gradient = [](const Backward& b) { return -0.5 * b.grad() * pow(b.result(), 3); },
}};

const Op pow{{
    .signature = "pow(Operand input, Operand exponent)",
    .doc = "input to the power of exponent.",
    .traits = Pointwise | NoBool | InPlace,
    .check =
        [](const Value& input, const Value& exponent) {
          if (exponent.kind() != Value::Kind::Int || is_floating(result_type({input, exponent}))) return;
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

const Op tanh{{
    .signature = "tanh(Tensor input)",
    .doc = "The hyperbolic tangent.",
    .traits = kElementary,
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
    .traits = kElementary,
    .saves = "result",
    .gradient = [](const Backward& b) { return sigmoid_backward(b.grad(), b.result()); },
}};

const Op sigmoid_backward{{
    .signature = "_sigmoid_backward(Tensor grad, Tensor output)",
    .traits = Pointwise | FloatOnly | Internal,
    .composite = [](const Tensor& grad, const Tensor& output) { return grad * (1 - output) * output; },
}};

}  // namespace rushlight::ops
