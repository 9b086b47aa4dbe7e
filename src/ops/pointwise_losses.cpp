// Losses that compare each element with its own target.
#include "ops/pointwise_losses.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "core/host.h"
#include "dispatch/pointwise.h"
#include "ops/activation.h"
#include "ops/arithmetic.h"
#include "ops/copy.h"
#include "ops/creation.h"
#include "ops/exponential.h"
#include "ops/extremes.h"
#include "ops/logic.h"
#include "ops/loss_reduction.h"
#include "ops/pairwise.h"
#include "ops/precision.h"
#include "ops/reshape.h"
#include "ops/sum.h"

namespace rushlight::ops {
namespace {

constexpr uint32_t kLossOfElements = Pointwise | FloatOnly | Internal;

Tensors huber_gradient(const Backward& b, const Tensor& input, const Tensor& target, double delta, double divisor) {
  const Tensor grad = huber_backward(b.grad(), input, target, delta, divisor);
  return {grad, b.needs(1) ? -grad : Tensor()};
}

void warn_of_broadcast(const Tensor& input, const Tensor& target) {
  if (input.sizes() == target.sizes()) return;
  warn(text("Using a target size ", target.sizes(), " that is different to the input size ", input.sizes(),
            ". They are broadcast, which is rarely what is meant.")
           .c_str());
}

void check_same_shape(const char* name, const Tensor& other, const Tensor& input) {
  check<ErrorKind::Value>(other.sizes() == input.sizes(), "the ", name, " size ", other.sizes(),
                          " must be the same as the input size ", input.sizes());
}

void check_regression(const Tensor& input, const Tensor& target, const Tensor& weight) {
  if (weight.defined()) check_same_shape("weight", weight, input);
  warn_of_broadcast(input, target);
}

void check_broadcasts(const char* name, const Tensor& other, const Tensor& input) {
  if (!other.defined()) return;
  check(broadcasts_to(other.sizes(), input.sizes()), "the ", name, " size ", other.sizes(),
        " does not broadcast to the input size ", input.sizes());
}

void check_is_probability(const char* name, const Tensor& values) {
  if (values.numel() == 0 || values.device().type == DeviceType::Meta) return;
  const auto least = min(values.alias()).item().to<double>();
  const auto greatest = max(values.alias()).item().to<double>();
  check(least >= 0 && greatest <= 1, "all elements of ", name, " should be between 0 and 1, but they range from ",
        least, " to ", greatest);
}

enum class MeanOver : uint8_t { Elements, Weights };

Tensor finish(const Tensor& losses, const Tensor& weight, std::string_view name, MeanOver over) {
  const LossReduction reduction = parse_reduction(name);
  if (!weight.defined()) return reduce_loss(losses, reduction, losses.dtype());
  const DType dtype = result_type({losses, weight});
  return reduce_loss(widened(losses) * weight, reduction, dtype,
                     over == MeanOver::Weights ? widened(weight) : Tensor());
}

/// The dtype of a loss that takes logarithms of these.
DType floating_result(const Tensor& input, const Tensor& target) {
  const DType dtype = result_type({input, target});
  return is_inexact(dtype) ? dtype : default_dtype();
}

/// One variance for each element, or one that the last dimension shares, in a shape that broadcasts to the input.
Tensor checked_variance(const Tensor& input, const Tensor& variance) {
  if (variance.numel() > 0 && variance.device().type != DeviceType::Meta) {
    check<ErrorKind::Value>(!any(variance < 0).item().to<bool>(), "var has negative entries");
  }
  if (variance.dim() + 1 == input.dim() && variance.sizes() == input.sizes().first(variance.dim()))
    return unsqueeze(variance, -1);
  int64_t shared = 0;
  for (int64_t dim = 0; dim < std::min(variance.dim(), input.dim()); ++dim)
    shared += variance.size(dim) != input.size(dim) ? 1 : 0;
  check<ErrorKind::Value>(
      variance.dim() == input.dim() && shared <= 1 && broadcasts_to(variance.sizes(), input.sizes()),
      "var is of incorrect size: the input ", input.sizes(),
      " needs its own shape, perhaps with one size as 1 or without the last, but got ", variance.sizes());
  return variance;
}

}  // namespace

const Op squared_error{{
    .signature = "_squared_error(Tensor input, Tensor target)",
    .traits = kLossOfElements,
    .saves = "input, target",
    .gradient =
        [](const Backward& b, const Tensor& input, const Tensor& target) {
          return huber_gradient(b, input, target, std::numeric_limits<double>::infinity(), 0.5);
        },
}};

const Op huber{{
    .signature = "_huber(Tensor input, Tensor target, float delta, float divisor)",
    .traits = kLossOfElements,
    .saves = "input, target",
    .gradient = huber_gradient,
}};

const Op huber_backward{{
    .signature = "_huber_backward(Tensor grad, Tensor input, Tensor target, float delta, float divisor)",
    .traits = kLossOfElements,
    .composite = [](const Tensor& grad, const Tensor& input, const Tensor& target, double delta,
                    double divisor) { return clamp(input - target, -delta, delta) / divisor * grad; },
}};

const Op probability_entropy{{
    .signature = "_probability_entropy(Tensor input, Tensor target)",
    .traits = kLossOfElements,
    .saves = "input, target for input",
    .gradient = [](const Backward& b, const Tensor& input, const Tensor& target) -> Tensors {
      // Keeps the slope finite at 0 and 1.
      constexpr float kLeastVariance = 1e-12F;
      const Tensor p = widened(input);
      return {b.needs(0) ? b.grad() * (p - target) / clamp_min(p * (1 - p), double{kLeastVariance}) : Tensor(),
              b.needs(1) ? b.grad() * (log1p(-p) - log(p)) : Tensor()};
    },
}};

const Op logit_entropy{{
    .signature = "_logit_entropy(Tensor input, Operand target, Operand pos_weight)",
    .traits = kLossOfElements,
    .saves = "input, target for input pos_weight, pos_weight",
    .gradient = [](const Backward& b, const Tensor& input, const Value& target, const Value& pos_weight) -> Tensors {
      const bool is_plain = pos_weight.is_number() && pos_weight.as<double>() == 1;
      const auto input_slope = [&] {
        const Tensor p = sigmoid(input);
        return is_plain ? p - target : p - p * target - sigmoid(-input) * target * pos_weight;
      };
      const auto target_slope = [&] {
        return is_plain ? -input : logit_entropy(input, 1, pos_weight) - logit_entropy(input, 0, 1);
      };
      return {b.needs(0) ? b.grad() * input_slope() : Tensor(), b.needs(1) ? b.grad() * target_slope() : Tensor(),
              b.needs(2) ? b.grad() * target * logit_entropy(input, 1, 1) : Tensor()};
    },
}};

const Op mse_loss{{
    .signature = "mse_loss(Tensor input, Tensor target, Tensor? weight=None, str reduction='mean')",
    .traits = Internal | CastsFloat32,
    .check = check_regression,
    .composite =
        [](const Tensor& input, const Tensor& target, const Tensor& weight, std::string_view reduction) {
          return finish(squared_error(input, target), weight, reduction, MeanOver::Weights);
        },
}};

const Op l1_loss{{
    .signature = "l1_loss(Tensor input, Tensor target, Tensor? weight=None, str reduction='mean')",
    .traits = Internal | CastsFloat32,
    .check = check_regression,
    .composite =
        [](const Tensor& input, const Tensor& target, const Tensor& weight, std::string_view reduction) {
          return finish(abs(input - target), weight, reduction, MeanOver::Weights);
        },
}};

const Op huber_loss{{
    .signature = "huber_loss(Tensor input, Tensor target, Tensor? weight=None, str reduction='mean', float delta=1.0)",
    .traits = Internal | CastsFloat32,
    .check = check_regression,
    .composite =
        [](const Tensor& input, const Tensor& target, const Tensor& weight, std::string_view reduction, double delta) {
          check(delta > 0, "delta must be positive, but got ", delta);
          return finish(huber(input, target, delta, 1.0), weight, reduction, MeanOver::Elements);
        },
}};

const Op smooth_l1_loss{{
    .signature = "smooth_l1_loss(Tensor input, Tensor target, str reduction='mean', float beta=1.0)",
    .traits = Internal | CastsFloat32,
    .check = warn_of_broadcast,
    .composite =
        [](const Tensor& input, const Tensor& target, std::string_view reduction, double beta) {
          check(beta >= 0, "beta cannot be negative, but got ", beta);
          return finish(beta == 0 ? abs(input - target) : huber(input, target, beta, beta), {}, reduction,
                        MeanOver::Elements);
        },
}};

const Op binary_cross_entropy{{
    .signature = "binary_cross_entropy(Tensor input, Tensor target, Tensor? weight=None, str reduction='mean')",
    .traits = Internal | CastsFloat32,
    .composite =
        [](const Tensor& input, const Tensor& target, const Tensor& weight, std::string_view reduction) {
          check_same_shape("target", target, input);
          check_broadcasts("weight", weight, input);
          check(target.dtype() == input.dtype(), "expected the target to have the input's dtype ", input.dtype(),
                ", but got ", target.dtype());
          check_is_probability("input", input);
          check_is_probability("target", target);
          return in_dtype(finish(probability_entropy(input, target), weight, reduction, MeanOver::Elements),
                          input.dtype());
        },
}};

const Op binary_cross_entropy_with_logits{{
    .signature = "binary_cross_entropy_with_logits(Tensor input, Tensor target, Tensor? weight=None, "
                 "str reduction='mean', Tensor? pos_weight=None)",
    .traits = Internal | CastsFloat32,
    .composite =
        [](const Tensor& input, const Tensor& target, const Tensor& weight, std::string_view reduction,
           const Tensor& pos_weight) {
          check_same_shape("target", target, input);
          check_broadcasts("weight", weight, input);
          check_broadcasts("pos_weight", pos_weight, input);
          check(is_floating(target.dtype()), "expected a floating-point target, but got ", target.dtype());
          const Tensor losses = logit_entropy(input, target, pos_weight.defined() ? Value(pos_weight) : Value(1));
          const Tensor result = in_dtype(finish(losses, weight, reduction, MeanOver::Elements), target.dtype());
          // PyTorch's result has the target's order, so programs call view on it whatever the input's strides are.
          return target.is_contiguous() ? contiguous(result) : result;
        },
}};

const Op kl_div{{
    .signature = "kl_div(Tensor input, Tensor target, str reduction='mean', bool log_target=False)",
    .traits = Internal | CastsFloat32,
    .composite =
        [](const Tensor& input, const Tensor& target, std::string_view reduction, bool log_target) {
          check(is_floating(input.dtype()) && is_floating(target.dtype()),
                "expected floating-point arguments, but got ", input.dtype(), " and ", target.dtype());
          const DType dtype = result_type({input, target});
          const Tensor q = widened(target);
          const Tensor losses = log_target ? exp(q) * (q - input) : xlogy(q, q) - q * input;
          if (reduction == "batchmean") return in_dtype(sum(losses) / input.size(0), dtype);
          if (reduction == "mean")
            warn("kl_div: reduction='mean' divides by every element. 'batchmean' gives the KL divergence.");
          return reduce_loss(losses, parse_reduction(reduction), dtype);
        },
}};

const Op poisson_nll_loss{{
    .signature = "poisson_nll_loss(Tensor input, Tensor target, bool log_input=True, bool full=False, float eps=1e-08, "
                 "str reduction='mean')",
    .traits = Internal | CastsFloat32,
    .composite =
        [](const Tensor& input, const Tensor& target, bool log_input, bool full, double eps,
           std::string_view reduction) {
          const DType dtype = floating_result(input, target);
          const Tensor x = in_dtype(input, compute_dtype(dtype));
          const Tensor counts = in_dtype(target, x.dtype());
          Tensor losses = log_input ? exp(x) - counts * x : x - counts * log(x + eps);
          if (full) {
            const Tensor stirling = counts * log(counts) - counts + log(counts * (2 * std::numbers::pi)) * 0.5;
            losses = losses + masked_fill(stirling, counts <= 1, 0);
          }
          return reduce_loss(losses, parse_reduction(reduction), dtype);
        },
}};

const Op gaussian_nll_loss{{
    .signature = "gaussian_nll_loss(Tensor input, Tensor target, Operand var, bool full=False, float eps=1e-06, "
                 "str reduction='mean')",
    .traits = Internal,
    .composite =
        [](const Tensor& input, const Tensor& target, const Value& var, bool is_full, double eps,
           std::string_view reduction) {
          const Tensor given = var.is_tensor()
                                   ? var.tensor()
                                   : full_like(input, var.scalar(), compute_dtype(floating_result(input, input)));
          const Tensor variance = raised_to(widened(checked_variance(input, given)), eps);
          const Tensor losses = (log(variance) + square(widened(input) - target) / variance) * 0.5;
          return reduce_loss(is_full ? losses + 0.5 * std::log(2 * std::numbers::pi) : losses,
                             parse_reduction(reduction), result_type({input, target, var}));
        },
}};

const Op soft_margin_loss{{
    .signature = "soft_margin_loss(Tensor input, Tensor target, str reduction='mean')",
    .traits = Internal | CastsFloat32,
    .composite =
        [](const Tensor& input, const Tensor& target, std::string_view reduction) {
          check_broadcasts("target", target, input);
          return 0 - reduce_loss(logsigmoid(widened(input) * target), parse_reduction(reduction), input.dtype());
        },
}};

const Op multilabel_soft_margin_loss{{
    .signature = "multilabel_soft_margin_loss(Tensor input, Tensor target, Tensor? weight=None, str reduction='mean')",
    .traits = Internal,
    .composite =
        [](const Tensor& input, const Tensor& target, const Tensor& weight, std::string_view reduction) {
          const Tensor terms = logit_entropy(widened(input), target, 1);
          const Tensor losses = sum(weight.defined() ? terms * weight : terms, input.dim() - 1) / input.size(-1);
          return reduce_loss(losses, parse_reduction(reduction),
                             result_type({input, target, weight.defined() ? weight : input}));
        },
}};

}  // namespace rushlight::ops
