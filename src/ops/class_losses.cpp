// Losses for choosing one class of many. The classes are dimension 1, or the only dimension.
#include "ops/class_losses.h"

#include "ops/arithmetic.h"
#include "ops/logic.h"
#include "ops/loss_reduction.h"
#include "ops/precision.h"
#include "ops/reshape.h"
#include "ops/softmax.h"
#include "ops/sum.h"
#include "ops/views.h"

namespace rushlight::ops {
namespace {

int64_t class_dim(const Tensor& input) { return input.dim() > 1 ? 1 : 0; }

Dims target_shape(const Tensor& input) {
  check<ErrorKind::Value>(input.dim() > 0, "expected an input with a dimension for the classes, but it is 0-d");
  Dims shape(input.sizes());
  shape.erase(class_dim(input));
  return shape;
}

/// The class numbers as int64, in the input's shape without the classes.
Tensor checked_target(const Tensor& input, const Tensor& target) {
  const Dims shape = target_shape(input);
  const bool is_single = shape.empty() && target.dim() <= 1;
  const bool batches_agree =
      is_single ? target.numel() == 1 : shape.empty() || (target.dim() > 0 && target.size(0) == shape[0]);
  check<ErrorKind::Value>(batches_agree, "the batch sizes of the input ", input.sizes(), " and the target ",
                          target.sizes(), " do not match");
  check(is_single || target.sizes() == shape, "the input ", input.sizes(), " expects a target of shape ", shape,
        ", but got ", target.sizes());
  check(target.dtype() == DType::Int64 || target.dtype() == DType::UInt8,
        "expected a target of class numbers as int64 or uint8, but got ", target.dtype());
  return in_dtype(target.sizes() == shape ? target : view(target, shape), DType::Int64);
}

/// The weights of the classes as a view that broadcasts against the input, or undefined if there are none.
Tensor class_weights(const Tensor& input, const Tensor& weight) {
  if (!weight.defined()) return {};
  const int64_t classes = input.size(class_dim(input));
  check(weight.dim() == 1 && weight.size(0) == classes, "expected one weight for each of the ", classes,
        " classes, but the weight's shape is ", weight.sizes());
  Dims shape(input.dim() - class_dim(input), 1);
  shape[0] = classes;
  return view(widened(weight), shape);
}

Tensor weighted(const Tensor& values, const Tensor& weights) { return weights.defined() ? values * weights : values; }

Tensor loss_for_classes(const Tensor& log_p, const Tensor& given, const Tensor& weight, int64_t ignore_index,
                        LossReduction reduction, double smoothing) {
  const Tensor target = checked_target(log_p, given);
  const Tensor weights = class_weights(log_p, weight);
  check(!weight.defined() || weight.dtype() == log_p.dtype(), "expected the weight to have the input's dtype ",
        log_p.dtype(), ", but got ", weight.defined() ? weight.dtype() : log_p.dtype());
  const Tensor picked = widened(pick_targets(log_p, target, ignore_index));
  const Tensor shares =
      weights.defined() ? pick_targets(expand(weights, log_p.sizes()), target, ignore_index) : ne(target, ignore_index);
  Tensor gains = weights.defined() ? picked * shares : picked;
  if (smoothing > 0) {
    const Tensor spread = mean(weighted(log_p, weights), class_dim(log_p), false, picked.dtype());
    gains = gains * (1 - smoothing) + masked_fill(spread, eq(target, ignore_index), 0) * smoothing;
  }
  // Subtracted from 0, because negating would give ignored elements a loss of -0.
  return 0 - reduce_loss(gains, reduction, log_p.dtype(), shares);
}

Tensor loss_for_probabilities(const Tensor& input, const Tensor& target, const Tensor& weight, int64_t ignore_index,
                              LossReduction reduction, double smoothing) {
  check(is_floating(target.dtype()), "a target of the input's shape ", input.sizes(),
        " holds class probabilities and must be floating-point, but got ", target.dtype());
  check(ignore_index < 0, "ignore_index needs a target of class numbers, but this one holds probabilities");
  const int64_t dim = class_dim(input);
  const auto classes = static_cast<double>(input.size(dim));
  const Tensor soft = smoothing > 0 ? widened(target) * (1 - smoothing) + smoothing / classes : widened(target);
  const Tensor losses =
      -sum(weighted(plain_log_softmax(widened(input), dim) * soft, class_weights(input, weight)), dim);
  const DType dtype = promote_types(input.dtype(), target.dtype());
  return reduce_loss(losses, reduction, weight.defined() ? promote_types(dtype, weight.dtype()) : dtype);
}

void check_class_numbers(const Tensor& target, Ints shape) {
  check(target.dtype() == DType::Int64 && target.sizes() == shape, "expected an int64 target of shape ", shape,
        ", but got ", target.dtype(), " of shape ", target.sizes());
}

}  // namespace

// Each target's element of the input, or 0 if it is ignored. This and `place_targets` are each other's gradient.
const Op pick_targets{{
    .signature = "_pick_targets(Tensor input, Tensor target, int ignore_index)",
    .traits = Internal,
    .shape =
        [](const Tensor& input, const Tensor& target) {
          check<ErrorKind::NotImplemented>(is_floating(input.dtype()), "not implemented for ", input.dtype(),
                                           ": expected a floating-point dtype");
          check_class_numbers(target, target_shape(input));
          return Tensor::empty(target.sizes(), input.dtype(), input.device());
        },
    .saves = "target",
    .gradient =
        [](const Tensor& grad, const Tensor& input, const Tensor& target, int64_t ignore_index) {
          return place_targets(grad, target, ignore_index, input.size(class_dim(input)));
        },
}};

// Zeros with a new dimension for the classes, and each value at its target unless that is ignored.
const Op place_targets{{
    .signature = "_place_targets(Tensor values, Tensor target, int ignore_index, int classes)",
    .traits = Internal,
    .shape =
        [](const Tensor& values, const Tensor& target, int64_t /*ignore_index*/, int64_t classes) {
          check_class_numbers(target, values.sizes());
          Dims shape(values.sizes());
          shape.insert(shape.empty() ? 0 : 1, classes);
          return Tensor::empty(shape, values.dtype(), values.device());
        },
    .saves = "target",
    .gradient = [](const Tensor& grad, const Tensor& /*values*/, const Tensor& target,
                   int64_t ignore_index) { return pick_targets(grad, target, ignore_index); },
}};

const Op nll_loss{{
    .signature =
        "nll_loss(Tensor input, Tensor target, Tensor? weight=None, int ignore_index=-100, str reduction='mean')",
    .traits = Internal | CastsFloat32,
    .composite =
        [](const Tensor& input, const Tensor& target, const Tensor& weight, int64_t ignore_index,
           std::string_view reduction) {
          return loss_for_classes(input, target, weight, ignore_index, parse_reduction(reduction), 0);
        },
}};

const Op cross_entropy{{
    .signature = "cross_entropy(Tensor input, Tensor target, Tensor? weight=None, int ignore_index=-100, "
                 "str reduction='mean', float label_smoothing=0.0)",
    .traits = Internal | CastsFloat32,
    .composite =
        [](const Tensor& input, const Tensor& target, const Tensor& weight, int64_t ignore_index, std::string_view name,
           double smoothing) {
          const LossReduction reduction = parse_reduction(name);
          check(smoothing >= 0 && smoothing <= 1, "label_smoothing must be between 0 and 1, but got ", smoothing);
          if (target.sizes() == input.sizes()) {
            return loss_for_probabilities(input, target, weight, ignore_index, reduction, smoothing);
          }
          return loss_for_classes(plain_log_softmax(input, class_dim(input)), target, weight, ignore_index, reduction,
                                  smoothing);
        },
}};

}  // namespace rushlight::ops
