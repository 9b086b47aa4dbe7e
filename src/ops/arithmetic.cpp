#include "ops/arithmetic.h"

#include "dispatch/pointwise.h"
#include "ops/complex.h"
#include "ops/copy.h"
#include "ops/elementwise.h"
#include "ops/logic.h"

namespace rushlight::ops {
namespace {

Tensor scaled(const Tensor& grad, Scalar factor) {
  return !factor.is_complex() && factor.to<double>() == 1 ? grad : grad * factor;
}

void check_alpha(const Value& input, const Value& other, Scalar alpha) {
  if (alpha.category() < Category::Floating && alpha.to<int64_t>() == 1) return;
  const DType dtype = result_type({input, other});
  check(!alpha.is_complex() || is_complex(dtype), "alpha must not be complex when the operands are real, but got ",
        alpha);
  if (is_inexact(dtype)) return;
  check(!alpha.is_floating(), "alpha must not be a floating point number when the operands are integers, but got ",
        alpha);
  alpha.check_fits(dtype);
}

bool is_bool(const Value& operand) {
  return operand.is_tensor() ? operand.tensor().dtype() == DType::Bool : operand.kind() == Value::Kind::Bool;
}

/// The gradient goes to the operand that `loses` does not hold for, and is shared where they tie.
Tensors share_between(const Backward& b, const Value& input, const Value& other, const Op& loses) {
  const Tensor shared = where(eq(input, other), b.grad() / 2, b.grad());
  return {b.needs(0) ? masked_fill(shared, loses(input, other), 0) : Tensor(),
          b.needs(1) ? masked_fill(shared, loses(other, input), 0) : Tensor()};
}

// As in PyTorch, an element that equals its bound shares the gradient with a tensor, and loses it to a number.
Tensors clamp_gradient(const Backward& b, const Tensor& input, const Value& min, const Value& max) {
  if (min.is_number() && max.is_number()) return {where(logical_and(input > min, input < max), b.grad(), 0)};
  const Tensor width = max - min;
  const Tensor at_min = logical_and(eq(input, min), width > 0);
  const Tensor at_max = logical_and(eq(input, max), width > 0);
  const Tensor shared = where(logical_or(at_min, at_max), b.grad() / 2, b.grad());
  const Tensor is_raised = logical_and(input < min, logical_not(width < 0));
  const Tensor is_lowered = logical_or(input > max, width < 0);
  return {b.needs(0) ? where(logical_or(input<min, input> max), 0, shared) : Tensor(),
          b.needs(1) ? where(logical_or(is_raised, at_min), shared, 0) : Tensor(),
          b.needs(2) ? where(logical_or(is_lowered, at_max), shared, 0) : Tensor()};
}

template <bool IsInPlace>
Tensor apply_bounds(const Tensor& input, const Value& min, const Value& max) {
  check(!min.is_none() || !max.is_none(), "at least one of min and max must be given");
  if (max.is_none()) return apply<IsInPlace>(clamp_min, input, min);
  if (min.is_none()) return apply<IsInPlace>(clamp_max, input, max);
  return apply<IsInPlace>(clamp_between, input, min, max);
}

}  // namespace

const Op add{{
    .signature = "add(Operand input, Operand other, *, Scalar alpha=1)",
    .doc = "input + alpha * other.",
    .traits = Pointwise | InPlace | Holomorphic,
    .check = check_alpha,
    .gradient = [](const Backward& b, const Value& /*input*/, const Value& /*other*/, Scalar alpha) -> Tensors {
      return {b.grad(), b.needs(1) ? scaled(b.grad(), alpha) : Tensor()};
    },
}};

const Op sub{{
    .signature = "sub(Operand input, Operand other, *, Scalar alpha=1)",
    .doc = "input - alpha * other.",
    .aliases = "subtract",
    .traits = Pointwise | InPlace | Holomorphic,
    .check =
        [](const Value& input, const Value& other, Scalar alpha) {
          check<ErrorKind::NotImplemented>(
              !is_bool(input) && !is_bool(other),
              "subtraction is not supported for bool. Use ~ to invert a mask, or ^ to compare two.");
          check_alpha(input, other, alpha);
        },
    .gradient = [](const Backward& b, const Value& /*input*/, const Value& /*other*/, Scalar alpha) -> Tensors {
      return {b.grad(), b.needs(1) ? -scaled(b.grad(), alpha) : Tensor()};
    },
}};

const Op rsub{{
    .signature = "rsub(Tensor input, Operand other, *, Scalar alpha=1)",
    .doc = "other - alpha * input.",
    .traits = FunctionOnly,
    .composite = [](const Tensor& input, const Value& other, Scalar alpha) { return sub(other, input, alpha); },
}};

const Op mul{{
    .signature = "mul(Operand input, Operand other)",
    .doc = "input * other.",
    .aliases = "multiply",
    .traits = Pointwise | InPlace | IgnoresSign | Holomorphic,
    .saves = "other for input, input for other",
    .gradient = [](const Backward& b, const Value& input, const Value& other) -> Tensors {
      return {b.needs(0) ? b.grad() * other : Tensor(), b.needs(1) ? b.grad() * input : Tensor()};
    },
}};

const Op div{{
    .signature = "div(Operand input, Operand other)",
    .doc = "input / other. Integers give the default floating-point dtype.",
    .aliases = "divide, true_divide",
    .traits = Pointwise | FloatResult | InPlace | Holomorphic,
    .saves = "other, input for other",
    .gradient = [](const Backward& b, const Value& input, const Value& other) -> Tensors {
      return {b.needs(0) ? b.grad() / other : Tensor(), b.needs(1) ? -b.grad() * (input / other / other) : Tensor()};
    },
}};

const Op rounded_div{{
    .signature = "div(Operand input, Operand other, *, str? rounding_mode)",
    .doc = "The quotient rounded toward zero ('trunc') or down ('floor').",
    .aliases = "divide",
    .traits = InPlace,
    .composite =
        [](const Value& input, const Value& other, std::optional<std::string_view> mode) {
          if (!mode) return input / other;
          check(mode == "trunc" || mode == "floor", "expected rounding_mode to be None, 'trunc' or 'floor', but got '",
                *mode, "'");
          return mode == "trunc" ? trunc_divide(input, other) : floor_divide(input, other);
        },
}};

const Op trunc_divide{{
    .signature = "_trunc_divide(Operand input, Operand other)",
    .traits = Pointwise | NoBool | Internal | ChecksValues,
    .gradient = flat_gradient,
}};

const Op floor_divide{{
    .signature = "floor_divide(Operand input, Operand other)",
    .doc = "input // other: the quotient rounded down.",
    .traits = Pointwise | NoBool | InPlace | ChecksValues,
    .gradient = flat_gradient,
}};

const Op fmod{{
    .signature = "fmod(Tensor input, Operand other)",
    .doc = "The remainder that has the sign of input.",
    .traits = Pointwise | NoBool | InPlace | ChecksValues,
    .saves = "input for other, other for other",
    .gradient = [](const Backward& b, const Value& input, const Value& other) -> Tensors {
      return {b.grad(), b.needs(1) ? -b.grad() * trunc_divide(input, other) : Tensor()};
    },
}};

const Op remainder{{
    .signature = "remainder(Operand input, Operand other)",
    .doc = "input % other: the remainder that has the sign of other.",
    .traits = Pointwise | NoBool | InPlace | ChecksValues,
    .check = check_not_both_numbers,
    .saves = "input for other, other for other",
    .gradient = [](const Backward& b, const Value& input, const Value& other) -> Tensors {
      return {b.grad(), b.needs(1) ? -b.grad() * floor_divide(input, other) : Tensor()};
    },
}};

const Op neg{{
    .signature = "neg(Tensor input)",
    .doc = "-input.",
    .aliases = "negative",
    .traits = Pointwise | NoBool | InPlace | Complex,
    .gradient = [](const Tensor& grad) { return -grad; },
}};

const Op positive{{
    .signature = "positive(Tensor input)",
    .doc = "+input, which is the tensor itself.",
    .composite =
        [](const Tensor& input) {
          check<ErrorKind::NotImplemented>(input.dtype() != DType::Bool, "not implemented for ", input.dtype());
          return input;
        },
}};

const Op abs{{
    .signature = "abs(Tensor input)",
    .doc = "The absolute value.",
    .aliases = "absolute",
    .traits = Pointwise | NoBool | InPlace | Complex | RealResult,
    .saves = "input",
    .gradient = [](const Tensor& grad, const Tensor& input) { return grad * sgn(input); },
}};

const Op sign{{
    .signature = "sign(Tensor input)",
    .doc = "1 where input is positive, -1 where it is negative, and 0 elsewhere.",
    .traits = Pointwise | InPlace,
    .gradient = flat_gradient,
}};

const Op sgn{{
    .signature = "sgn(Tensor input)",
    .doc = "Each element divided by its magnitude, and 0 for 0. For real numbers this is sign.",
    .traits = Pointwise | InPlace | Complex,
    .saves = "input",
    .gradient =
        [](const Tensor& grad, const Tensor& input) {
          if (!is_complex(input.dtype())) return zeros_like(grad);
          // Only the part of the gradient that is across the direction turns it.
          const Tensor is_zero = eq(input, 0);
          const Tensor safe = where(is_zero, 1, input);
          const Tensor direction = sgn(safe);
          return where(is_zero, 0, (grad - direction * real(grad * conj(direction))) / abs(safe));
        },
}};

const Op copysign{{
    .signature = "copysign(Tensor input, Operand other)",
    .doc = "The size of input with the sign of other.",
    .traits = kElementary,
    .saves = "input, result",
    .gradient = [](const Backward& b, const Tensor& input) -> Tensors {
      return {b.grad() * sign(input) * sign(b.result()), b.needs(1) ? zeros_like(b.grad()) : Tensor()};
    },
}};

const Op heaviside{{
    .signature = "heaviside(Tensor input, Tensor values)",
    .doc = "1 where input is positive, values where it is 0, and 0 elsewhere.",
    .traits = InPlace,
    .composite =
        [](const Tensor& input, const Tensor& values) {
          check(input.dtype() == values.dtype(), "the input is ", input.dtype(), ", but the values are ",
                values.dtype());
          return where(eq(input, 0), values, to_dtype(input > 0, input.dtype()));
        },
}};

const Op gcd{{
    .signature = "gcd(Tensor input, Tensor other)",
    .doc = "The greatest common divisor.",
    .traits = Pointwise | IntegerOnly | NoBool | InPlace,
}};

const Op lcm{{
    .signature = "lcm(Tensor input, Tensor other)",
    .doc = "The least common multiple.",
    .traits = Pointwise | IntegerOnly | NoBool | InPlace,
}};

const Op reciprocal{{
    .signature = "reciprocal(Tensor input)",
    .doc = "1 / input.",
    .traits = kElementary | Holomorphic | CastsFloat32OnGpu,
    .saves = "result",
    .gradient = [](const Backward& b) { return -b.grad() * square(b.result()); },
}};

const Op square{{
    .signature = "square(Tensor input)",
    .doc = "input * input.",
    .composite = [](const Tensor& input) { return input.dtype() == DType::Bool ? input * 1 : input * input; },
}};

const Op square_in_place{{
    .signature = "square_(Tensor input)",
    .doc = "square, in place.",
    .composite =
        [](const Tensor& input) {
          return input.dtype() == DType::Bool ? apply<true>(mul, input, 1) : apply<true>(mul, input, input);
        },
}};

const Op maximum{{
    .signature = "maximum(Tensor input, Tensor other)",
    .doc = "The larger of each pair, or NaN if either is.",
    .traits = Pointwise,
    .saves = "input, other",
    .gradient = [](const Backward& b, const Value& input,
                   const Value& other) { return share_between(b, input, other, lt); },
}};

const Op minimum{{
    .signature = "minimum(Tensor input, Tensor other)",
    .doc = "The smaller of each pair, or NaN if either is.",
    .traits = Pointwise,
    .saves = "input, other",
    .gradient = [](const Backward& b, const Value& input,
                   const Value& other) { return share_between(b, input, other, gt); },
}};

const Op fmax{{
    .signature = "fmax(Tensor input, Tensor other)",
    .doc = "The larger of each pair, or NaN only if both are.",
    .traits = Pointwise,
    .saves = "input, other",
    .gradient = [](const Backward& b, const Value& input,
                   const Value& other) { return share_between(b, input, other, lt); },
}};

const Op fmin{{
    .signature = "fmin(Tensor input, Tensor other)",
    .doc = "The smaller of each pair, or NaN only if both are.",
    .traits = Pointwise,
    .saves = "input, other",
    .gradient = [](const Backward& b, const Value& input,
                   const Value& other) { return share_between(b, input, other, gt); },
}};

const Op clamp_min{{
    .signature = "clamp_min(Tensor input, Operand min)",
    .doc = "Raises the elements that are below min to it.",
    .traits = Pointwise | InPlace,
    .check = check_numbers_fit,
    .saves = "input, min",
    .gradient =
        [](const Backward& b, const Tensor& input, const Value& min) {
          return min.is_tensor() ? share_between(b, input, min, lt) : Tensors{where(input > min, b.grad(), 0)};
        },
}};

const Op clamp_max{{
    .signature = "clamp_max(Tensor input, Operand max)",
    .doc = "Lowers the elements that are above max to it.",
    .traits = Pointwise | InPlace,
    .check = check_numbers_fit,
    .saves = "input, max",
    .gradient =
        [](const Backward& b, const Tensor& input, const Value& max) {
          return max.is_tensor() ? share_between(b, input, max, gt) : Tensors{where(input < max, b.grad(), 0)};
        },
}};

const Op clamp_between{{
    .signature = "_clamp(Tensor input, Operand min, Operand max)",
    .traits = Pointwise | InPlace | Internal,
    .check = check_numbers_fit,
    .saves = "input, min, max",
    .gradient = clamp_gradient,
}};

const Op clamp{{
    .signature = "clamp(Tensor input, Operand? min=None, Operand? max=None)",
    .doc = "Limits the elements to the range from min to max.",
    .aliases = "clip",
    .composite = apply_bounds<false>,
}};

const Op clamp_in_place{{
    .signature = "clamp_(Tensor input, Operand? min=None, Operand? max=None)",
    .doc = "clamp, in place.",
    .aliases = "clip_",
    .composite = apply_bounds<true>,
}};

const Op addcmul{{
    .signature = "addcmul(Tensor input, Tensor tensor1, Tensor tensor2, *, Scalar value=1)",
    .doc = "input + value * tensor1 * tensor2.",
    .traits = Pointwise | NoBool | InPlace,
    .check =
        [](const Value& input, const Value& x, const Value& y, Scalar value) {
          if (const DType dtype = result_type({input, x, y}); is_integer(dtype)) value.check_fits(dtype);
        },
    .saves = "tensor2 for tensor1, tensor1 for tensor2",
    .gradient = [](const Backward& b, const Tensor& /*input*/, const Tensor& x, const Tensor& y,
                   Scalar value) -> Tensors {
      const Tensor grad = scaled(b.grad(), value);
      return {b.grad(), b.needs(1) ? grad * y : Tensor(), b.needs(2) ? grad * x : Tensor()};
    },
    .on_complex = [](const Tensor& input, const Tensor& x, const Tensor& y,
                     Scalar value) { return add(input, x * y, value); },
}};

const Op addcdiv{{
    .signature = "addcdiv(Tensor input, Tensor tensor1, Tensor tensor2, *, Scalar value=1)",
    .doc = "input + value * tensor1 / tensor2.",
    .traits = Pointwise | FloatOnly | InPlace,
    .saves = "tensor2 for tensor1 tensor2, tensor1 for tensor2",
    .gradient = [](const Backward& b, const Tensor& /*input*/, const Tensor& x, const Tensor& y,
                   Scalar value) -> Tensors {
      const Tensor grad = b.needs(1) || b.needs(2) ? scaled(b.grad(), value) / y : Tensor();
      return {b.grad(), grad, b.needs(2) ? -grad * (x / y) : Tensor()};
    },
    .on_complex = [](const Tensor& input, const Tensor& x, const Tensor& y,
                     Scalar value) { return add(input, x / y, value); },
}};

const Op lerp{{
    .signature = "lerp(Tensor input, Tensor end, Operand weight)",
    .doc = "input + weight * (end - input).",
    .traits = Pointwise | FloatOnly | InPlace,
    .saves = "weight for input end, input for weight, end for weight",
    .gradient = [](const Backward& b, const Tensor& input, const Tensor& end, const Value& weight) -> Tensors {
      const Tensor toward_end = b.needs(0) || b.needs(1) ? b.grad() * weight : Tensor();
      return {b.needs(0) ? b.grad() - toward_end : Tensor(), toward_end,
              b.needs(2) ? b.grad() * (end - input) : Tensor()};
    },
    .on_complex = [](const Tensor& input, const Tensor& end,
                     const Value& weight) { return input + (end - input) * weight; },
}};

// PyTorch's older forms, with the factor in front. Many published optimizers still use them.

const Op add_with_leading_factor{{
    .signature = "add(Tensor input, Scalar alpha, Tensor other)",
    .traits = InPlace,
    .composite = [](const Tensor& input, Scalar alpha, const Tensor& other) { return add(input, other, alpha); },
}};

const Op sub_with_leading_factor{{
    .signature = "sub(Tensor input, Scalar alpha, Tensor other)",
    .traits = InPlace,
    .composite = [](const Tensor& input, Scalar alpha, const Tensor& other) { return sub(input, other, alpha); },
}};

const Op addcmul_with_leading_factor{{
    .signature = "addcmul(Tensor input, Scalar value, Tensor tensor1, Tensor tensor2)",
    .traits = InPlace,
    .composite = [](const Tensor& input, Scalar value, const Tensor& x,
                    const Tensor& y) { return addcmul(input, x, y, value); },
}};

const Op addcdiv_with_leading_factor{{
    .signature = "addcdiv(Tensor input, Scalar value, Tensor tensor1, Tensor tensor2)",
    .traits = InPlace,
    .composite = [](const Tensor& input, Scalar value, const Tensor& x,
                    const Tensor& y) { return addcdiv(input, x, y, value); },
}};

}  // namespace rushlight::ops
