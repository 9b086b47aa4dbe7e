// Activation functions, and dropout.
//
// An activation saves what PyTorch's does, because that decides which tensor a program may go on to change in place.
// So `leaky_relu` and `elu` save their input, and have second records for the in-place forms, which save the result.
#include "ops/activation.h"

#include <cmath>
#include <limits>

#include "ops/arithmetic.h"
#include "ops/copy.h"
#include "ops/elementwise.h"
#include "ops/exponential.h"
#include "ops/logic.h"
#include "ops/random.h"
#include "ops/reshape.h"
#include "ops/transcendental.h"
#include "ops/views.h"

namespace rushlight::ops {
namespace {

constexpr uint32_t kFunctional = Pointwise | FloatOnly | KeepsDtype | Internal;
constexpr double kNoThreshold = std::numeric_limits<double>::infinity();

// The values at which a normalised input stays so, from Klambauer et al., "Self-Normalizing Neural Networks".
constexpr double kSeluAlpha = 1.6732632423543772;
constexpr double kSeluScale = 1.0507009873554805;

template <bool IsInPlace>
Tensor apply_selu(const Tensor& input) {
  return apply<IsInPlace>(IsInPlace ? elu_in_place : elu, input, kSeluAlpha, kSeluScale);
}

template <bool IsInPlace>
Tensor apply_celu(const Tensor& input, double alpha) {
  check(alpha != 0, "alpha must not be 0");
  return apply<IsInPlace>(IsInPlace ? elu_in_place : elu, input, alpha, 1, 1 / alpha);
}

template <bool IsInPlace>
Tensor apply_rrelu(const Tensor& input, double lower, double upper, bool training, Generator* generator) {
  check(lower <= upper && std::isfinite(upper - lower), "expected finite slopes with lower <= upper, but got ", lower,
        " and ", upper);
  if (!training) return apply<IsInPlace>(leaky_relu, input, (lower + upper) / 2);
  const Tensor source = IsInPlace ? input : contiguous(input);
  return apply<IsInPlace>(leaky_relu, source, fill_uniform(source.alias(), lower, upper, generator));
}

Tensor shrink_gradient(const Tensor& grad, const Tensor& input, double limit) {
  return where(abs(input) <= limit, 0, grad);
}

void check_sign_survives(double slope) {
  check(slope >= 0, "an in-place activation whose slope below 0 is ", slope,
        " has no gradient, as its result hides the input's sign. Pass inplace=False.");
}

void check_limits(const Tensor& input, Scalar first, Scalar second) {
  if (is_floating(input.dtype())) return;
  first.check_fits(input.dtype());
  second.check_fits(input.dtype());
}

Tensor mask_of_elements(const Tensor& input) { return empty_like(input, DType::Bool); }

Tensor mask_of_channels(const Tensor& input) {
  check(input.dim() >= 2, "expected a batch and a channel dimension, but got the shape ", input.sizes());
  Dims shape(input.dim(), 1);
  shape[0] = input.size(0);
  shape[1] = input.size(1);
  return empty(shape, DType::Bool, input.device());
}

template <bool IsInPlace, auto AllocateMask>
Tensor drop(const Tensor& input, double p, bool train) {
  check_probability(p);
  if (!train || p == 0 || input.numel() == 0) return input;
  const Tensor kept = AllocateMask(input);
  fill_bernoulli.in_place(kept, 1 - p);
  return apply<IsInPlace>(scale_kept, input, kept, p == 1 ? 0 : 1 / (1 - p));
}

/// Dropped elements take SELU's lowest value. A scale and a shift then restore a mean of 0 and a variance of 1.
template <bool IsInPlace, auto AllocateMask>
Tensor drop_to_saturation(const Tensor& input, double p, bool train) {
  check_probability(p);
  if (!train || p == 0 || p == 1 || input.numel() == 0) return drop<IsInPlace, AllocateMask>(input, p, train);
  constexpr double kLowest = -kSeluAlpha * kSeluScale;
  const double scale = 1 / std::sqrt((1 - p) * (1 + p * kLowest * kLowest));
  const Tensor kept = AllocateMask(input);
  fill_bernoulli.in_place(kept, 1 - p);
  Tensor result = apply<IsInPlace>(scale_kept, input, kept, scale);
  add.in_place(result, to_dtype(logical_not(kept), input.dtype()) - p, scale * kLowest);
  return result;
}

}  // namespace

const Op relu{{
    .signature = "relu(Tensor input)",
    .doc = "max(input, 0).",
    .traits = Pointwise | NoBool | InPlace,
    .saves = "result",
    .gradient = [](const Backward& b) { return threshold_backward(b.grad(), b.result(), 0); },
}};

const Op threshold{{
    .signature = "threshold(Tensor input, Scalar threshold, Scalar value)",
    .doc = "Replaces the elements that are not above threshold with value.",
    .traits = Pointwise | NoBool | InPlace | FunctionOnly,
    .check = check_limits,
    .saves = "input",
    .gradient = [](const Tensor& grad, const Tensor& input,
                   Scalar limit) { return threshold_backward(grad, input, limit); },
}};

const Op threshold_backward{{
    .signature = "_threshold_backward(Tensor grad, Tensor input, Scalar threshold)",
    .traits = kFunctional,
    .composite = [](const Tensor& grad, const Tensor& input, Scalar limit) { return where(input <= limit, 0, grad); },
}};

const Op hardtanh{{
    .signature = "hardtanh(Tensor input, Scalar min_val=-1.0, Scalar max_val=1.0)",
    .traits = Pointwise | NoBool | InPlace | Internal,
    .check =
        [](const Tensor& input, Scalar low, Scalar high) {
          check<ErrorKind::Value>(low.to<double>() <= high.to<double>(), "min_val ", low, " must not exceed max_val ",
                                  high);
          check(info(input.dtype()).is_signed || low.to<double>() >= 0, input.dtype(), " can't hold the limit ", low);
          check_limits(input, low, high);
        },
    .saves = "input",
    .gradient = [](const Tensor& grad, const Tensor& input, Scalar low,
                   Scalar high) { return hardtanh_backward(grad, input, low, high); },
}};

const Op hardtanh_backward{{
    .signature = "_hardtanh_backward(Tensor grad, Tensor input, Scalar min_val, Scalar max_val)",
    .traits = kFunctional,
    .composite = [](const Tensor& grad, const Tensor& input, Scalar low,
                    Scalar high) { return where(logical_or(input <= low, input >= high), 0, grad); },
}};

const Op hardsigmoid{{
    .signature = "hardsigmoid(Tensor input)",
    .traits = kFunctional | InPlace,
    .saves = "input",
    .gradient = [](const Tensor& grad, const Tensor& input) { return hardsigmoid_backward(grad, input); },
}};

const Op hardsigmoid_backward{{
    .signature = "_hardsigmoid_backward(Tensor grad, Tensor input)",
    .traits = kFunctional,
    .composite = [](const Tensor& grad, const Tensor& input) { return where(abs(input) < 3, grad / 6, 0); },
}};

const Op hardswish{{
    .signature = "hardswish(Tensor input)",
    .traits = kFunctional | InPlace,
    .saves = "input",
    .gradient = [](const Tensor& grad, const Tensor& input) { return hardswish_backward(grad, input); },
}};

const Op hardswish_backward{{
    .signature = "_hardswish_backward(Tensor grad, Tensor input)",
    .traits = kFunctional,
    .composite = [](const Tensor& grad,
                    const Tensor& x) { return where(x <= -3, 0, grad * where(x < 3, x / 3 + 0.5, 1)); },
}};

const Op leaky_relu{{
    .signature = "leaky_relu(Tensor input, Operand negative_slope=0.01)",
    .traits = kFunctional,
    .saves = "input, negative_slope for input",
    .gradient = [](const Backward& b, const Tensor& input, const Value& slope) -> Tensors {
      return {b.needs(0) ? leaky_relu_backward(b.grad(), input, slope) : Tensor(),
              b.needs(1) ? where(input > 0, 0, b.grad() * input) : Tensor()};
    },
}};

const Op leaky_relu_in_place{{
    .signature = "leaky_relu(Tensor input, float negative_slope=0.01)",
    .traits = kFunctional | InPlaceOnly,
    .saves = "result",
    .gradient =
        [](const Backward& b, const Tensor& /*input*/, double slope) {
          check_sign_survives(slope);
          return leaky_relu_backward(b.grad(), b.result(), slope);
        },
}};

const Op leaky_relu_backward{{
    .signature = "_leaky_relu_backward(Tensor grad, Tensor input, Operand negative_slope)",
    .traits = kFunctional,
    .composite = [](const Tensor& grad, const Tensor& input,
                    const Value& slope) { return where(input > 0, grad, grad * slope); },
}};

const Op prelu{{
    .signature = "prelu(Tensor input, Tensor weight)",
    .doc = "A leaky ReLU whose slopes are weight: one for each channel, or one for all.",
    .traits = CastsLow,
    .composite =
        [](const Tensor& input, const Tensor& weight) {
          const int64_t channels = input.dim() > 1 ? input.size(1) : 1;
          check(weight.dim() <= 1 && (weight.numel() == 1 || weight.numel() == channels),
                "expected one weight, or one for each of the ", channels, " channels of the input ", input.sizes(),
                ", but got the shape ", weight.sizes());
          check(weight.dtype() == input.dtype(), "the input is ", input.dtype(), ", but the weight is ",
                weight.dtype());
          Dims shape(input.dim(), 1);
          if (input.dim() > 1) shape[1] = weight.numel();
          return leaky_relu(input, reshape(weight, shape));
        },
}};

const Op rrelu{{
    .signature = "rrelu(Tensor input, float lower=0.125, float upper=0.3333333333333333, bool training=False, "
                 "Generator? generator=None)",
    .doc = "A leaky ReLU whose slopes are drawn from lower to upper in training, and are otherwise their mean.",
    .traits = FunctionOnly,
    .composite = apply_rrelu<false>,
}};

const Op rrelu_in_place{{
    .signature = "rrelu_(Tensor input, float lower=0.125, float upper=0.3333333333333333, bool training=False, "
                 "Generator? generator=None)",
    .doc = "rrelu, in place.",
    .traits = FunctionOnly,
    .composite = apply_rrelu<true>,
}};

const Op elu{{
    .signature = "elu(Tensor input, float alpha=1, float scale=1, float input_scale=1)",
    .traits = kFunctional,
    .saves = "input",
    .gradient = [](const Tensor& grad, const Tensor& input, double alpha, double scale,
                   double input_scale) { return elu_backward(grad, input, alpha, scale, input_scale); },
}};

const Op elu_in_place{{
    .signature = "elu(Tensor input, float alpha=1, float scale=1, float input_scale=1)",
    .traits = kFunctional | InPlaceOnly,
    .saves = "result",
    .gradient =
        [](const Backward& b, const Tensor& /*input*/, double alpha, double scale, double input_scale) {
          check_sign_survives(alpha * scale * input_scale);
          return elu_result_backward(b.grad(), b.result(), alpha * scale, scale, input_scale);
        },
}};

const Op elu_result_backward{{
    .signature = "_elu_result_backward(Tensor grad, Tensor result, float depth, float scale, float input_scale)",
    .traits = kFunctional,
    .composite = [](const Tensor& grad, const Tensor& result, double depth, double scale,
                    double input_scale) { return grad * where(result <= 0, (result + depth) * input_scale, scale); },
}};

const Op elu_backward{{
    .signature = "_elu_backward(Tensor grad, Tensor input, float alpha, float scale, float input_scale)",
    .traits = kFunctional,
    .composite =
        [](const Tensor& grad, const Tensor& input, double alpha, double scale, double input_scale) {
          // Clamped, because an overflow in the branch that is not taken would make the next gradient NaN.
          const Tensor slope = alpha * scale * input_scale * exp(where(input > 0, 0, input) * input_scale);
          return grad * where(input <= 0, slope, scale);
        },
}};

const Op selu{{
    .signature = "selu(Tensor input)",
    .doc = "The scaled ELU of self-normalising networks.",
    .traits = FunctionOnly,
    .composite = apply_selu<false>,
}};

const Op selu_in_place{{
    .signature = "selu_(Tensor input)",
    .doc = "selu, in place.",
    .traits = FunctionOnly,
    .composite = apply_selu<true>,
}};

const Op celu{{
    .signature = "celu(Tensor input, float alpha=1)",
    .doc = "input where it is positive, and alpha * (exp(input / alpha) - 1) elsewhere.",
    .traits = FunctionOnly,
    .composite = apply_celu<false>,
}};

const Op celu_in_place{{
    .signature = "celu_(Tensor input, float alpha=1)",
    .doc = "celu, in place.",
    .traits = FunctionOnly,
    .composite = apply_celu<true>,
}};

const Op gelu{{
    .signature = "gelu(Tensor input, *, str approximate='none')",
    .traits = Internal,
    .composite =
        [](const Tensor& input, std::string_view form) {
          check(form == "none" || form == "tanh", "expected approximate to be 'none' or 'tanh', but got '", form, "'");
          return form == "none" ? exact_gelu(input) : tanh_gelu(input);
        },
}};

const Op exact_gelu{{
    .signature = "_gelu(Tensor input)",
    .traits = kFunctional,
    .saves = "input",
    .gradient = [](const Tensor& grad, const Tensor& input) { return exact_gelu_backward(grad, input); },
}};

const Op exact_gelu_backward{{
    .signature = "_gelu_backward(Tensor grad, Tensor input)",
    .traits = kFunctional,
    .composite =
        [](const Tensor& grad, const Tensor& x) {
          return grad * (0.5 * erfc(x / -std::numbers::sqrt2) + kNormalPeak * x * exp(-0.5 * x * x));
        },
}};

const Op tanh_gelu{{
    .signature = "_tanh_gelu(Tensor input)",
    .traits = kFunctional,
    .saves = "input",
    .gradient = [](const Tensor& grad, const Tensor& input) { return tanh_gelu_backward(grad, input); },
}};

const Op tanh_gelu_backward{{
    .signature = "_tanh_gelu_backward(Tensor grad, Tensor input)",
    .traits = kFunctional,
    .composite =
        [](const Tensor& grad, const Tensor& x) {
          const Tensor gate = sigmoid(x * (kGeluLinear + kGeluCubic * x * x));
          return grad * gate * (1 + (1 - gate) * x * (kGeluLinear + 3 * kGeluCubic * x * x));
        },
}};

const Op silu{{
    .signature = "silu(Tensor input)",
    .traits = kFunctional | InPlace,
    .saves = "input",
    .gradient = [](const Tensor& grad, const Tensor& input) { return silu_backward(grad, input); },
}};

const Op silu_backward{{
    .signature = "_silu_backward(Tensor grad, Tensor input)",
    .traits = kFunctional,
    .composite =
        [](const Tensor& grad, const Tensor& x) {
          const Tensor gate = sigmoid(x);
          return grad * gate * (1 + (1 - gate) * x);
        },
}};

const Op softplus{{
    .signature = "softplus(Tensor input, float beta=1, float threshold=20)",
    .traits = kFunctional | CastsFloat32OnGpu,
    .saves = "input",
    .gradient = [](const Tensor& grad, const Tensor& input, double beta,
                   double limit) { return softplus_backward(grad, input, beta, limit); },
}};

const Op softplus_backward{{
    .signature = "_softplus_backward(Tensor grad, Tensor input, float beta, float threshold)",
    .traits = kFunctional,
    .composite =
        [](const Tensor& grad, const Tensor& input, double beta, double limit) {
          const Tensor scaled = beta == 1 ? input : input * beta;
          return where(scaled > limit, grad, grad * sigmoid(scaled));
        },
}};

const Op logsigmoid{{
    .signature = "logsigmoid(Tensor input)",
    .traits = Internal,
    .composite = [](const Tensor& input) { return softplus(input, -1, kNoThreshold); },
}};

const Op mish{{
    .signature = "mish(Tensor input)",
    .traits = kFunctional | InPlace,
    .saves = "input",
    .gradient = [](const Tensor& grad, const Tensor& input) { return mish_backward(grad, input); },
    .composite = [](const Tensor& input) { return input * tanh(softplus(input, 1, kNoThreshold)); },
}};

const Op mish_backward{{
    .signature = "_mish_backward(Tensor grad, Tensor input)",
    .traits = kFunctional,
    .composite =
        [](const Tensor& grad, const Tensor& x) {
          const Tensor gate = tanh(softplus(x, 1, kNoThreshold));
          return grad * (gate + x * sigmoid(x) * (1 - gate * gate));
        },
}};

const Op softsign{{
    .signature = "softsign(Tensor input)",
    .traits = Internal,
    .composite = [](const Tensor& input) { return input / (abs(input) + 1); },
}};

const Op hardshrink{{
    .signature = "hardshrink(Tensor input, float lambd=0.5)",
    .doc = "Zeroes the elements that are within lambd of 0.",
    .traits = Pointwise | FloatOnly,
    .saves = "input",
    .gradient = shrink_gradient,
}};

const Op softshrink{{
    .signature = "softshrink(Tensor input, float lambd=0.5)",
    .traits = kFunctional,
    .check =
        [](const Tensor& input, double limit) {
          check(limit >= 0 && limit <= largest_finite(input.dtype()), "lambd must be from 0 to the largest ",
                input.dtype(), ", but got ", limit);
        },
    .saves = "input",
    .gradient = shrink_gradient,
}};

const Op tanhshrink{{
    .signature = "tanhshrink(Tensor input)",
    .traits = Internal,
    .composite = [](const Tensor& input) { return input - tanh(input); },
}};

const Op glu{{
    .signature = "glu(Tensor input, int dim=-1)",
    .traits = Internal,
    .check = check_floating_input,
    .composite =
        [](const Tensor& input, int64_t dim) {
          check(input.size(dim) % 2 == 0, "dimension ", dim, " must have an even size, but the shape is ",
                input.sizes());
          const int64_t half = input.size(dim) / 2;
          return narrow(input, dim, 0, half) * sigmoid(narrow(input, dim, half, half));
        },
}};

const Op scale_kept{{
    .signature = "_scale_kept(Tensor input, Tensor kept, float scale)",
    .doc = "input * kept * scale, so that dropout saves a byte for each element and makes one pass.",
    .traits = kFunctional | InPlace,
    .saves = "kept",
    .gradient = [](const Tensor& grad, const Tensor& /*input*/, const Tensor& kept, double scale) -> Tensors {
      return {scale_kept(grad, kept, scale), Tensor()};
    },
}};

const Op dropout{{
    .signature = "dropout(Tensor input, float p, bool train)",
    .doc = "In training, zeroes each element with the probability p, and divides the others by 1 - p.",
    .traits = FunctionOnly,
    .composite = drop<false, mask_of_elements>,
}};

const Op dropout_in_place{{
    .signature = "dropout_(Tensor input, float p, bool train)",
    .doc = "dropout, in place.",
    .traits = FunctionOnly,
    .composite = drop<true, mask_of_elements>,
}};

const Op feature_dropout{{
    .signature = "feature_dropout(Tensor input, float p, bool train)",
    .doc = "dropout of whole channels.",
    .traits = FunctionOnly,
    .composite = drop<false, mask_of_channels>,
}};

const Op feature_dropout_in_place{{
    .signature = "feature_dropout_(Tensor input, float p, bool train)",
    .doc = "feature_dropout, in place.",
    .traits = FunctionOnly,
    .composite = drop<true, mask_of_channels>,
}};

const Op alpha_dropout{{
    .signature = "alpha_dropout(Tensor input, float p, bool train)",
    .doc = "dropout that keeps the mean at 0 and the variance at 1, for networks that use selu.",
    .traits = FunctionOnly,
    .composite = drop_to_saturation<false, mask_of_elements>,
}};

const Op alpha_dropout_in_place{{
    .signature = "alpha_dropout_(Tensor input, float p, bool train)",
    .doc = "alpha_dropout, in place.",
    .traits = FunctionOnly,
    .composite = drop_to_saturation<true, mask_of_elements>,
}};

const Op feature_alpha_dropout{{
    .signature = "feature_alpha_dropout(Tensor input, float p, bool train)",
    .doc = "alpha_dropout of whole channels.",
    .traits = FunctionOnly,
    .composite = drop_to_saturation<false, mask_of_channels>,
}};

const Op feature_alpha_dropout_in_place{{
    .signature = "feature_alpha_dropout_(Tensor input, float p, bool train)",
    .doc = "feature_alpha_dropout, in place.",
    .traits = FunctionOnly,
    .composite = drop_to_saturation<true, mask_of_channels>,
}};

}  // namespace rushlight::ops
