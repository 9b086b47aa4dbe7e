// Normalisations, which differ in the elements that share a mean and a variance.
#include "ops/normalization.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "dispatch/modes.h"
#include "ops/arithmetic.h"
#include "ops/copy.h"
#include "ops/creation.h"
#include "ops/exponential.h"
#include "ops/flops.h"
#include "ops/format.h"
#include "ops/padding.h"
#include "ops/reshape.h"
#include "ops/sum.h"
#include "ops/views.h"

namespace rushlight::ops {
namespace {

struct NamedParameter {
  const char* name;
  const Tensor& tensor;
};

/// Parameters share one dtype: the input's, or float32 beside a 16-bit input.
void check_parameters(const Tensor& input, Ints shape, std::initializer_list<NamedParameter> parameters) {
  check<ErrorKind::NotImplemented>(is_inexact(input.dtype()), "expected a floating point input, but got ",
                                   input.dtype());
  std::optional<DType> shared;
  for (const auto& [name, tensor] : parameters) {
    if (!tensor.defined()) continue;
    check(tensor.sizes() == shape, "the input ", input.sizes(), " needs a ", name, " of shape ", shape, ", but got ",
          tensor.sizes());
    check(tensor.dtype() == input.dtype() || tensor.dtype() == compute_dtype(input.dtype()), "the input is ",
          input.dtype(), ", but ", name, " is ", tensor.dtype());
    if (!shared) shared = tensor.dtype();
    check(tensor.dtype() == shared, name, " is ", tensor.dtype(), ", but another parameter is ", *shared);
  }
}

void check_running_statistics(const Tensor& mean, const Tensor& variance) {
  check<ErrorKind::Value>(mean.defined() == variance.defined(),
                          "running_mean and running_var must be given together, or both be None");
  check(!mean.defined() || !modes.grad_enabled || !(mean.requires_grad() || variance.requires_grad()),
        "the result is not differentiable with respect to running_mean and running_var, so they must not require grad");
}

void check_groups(const Tensor& input, int64_t groups) {
  check(input.dim() >= 2, "expected an input of shape [batch, channels, ...], but got ", input.sizes());
  check(product(input.sizes().from(1)) > 0, "only the batch may be empty, but the input is ", input.sizes());
  check(groups > 0 && input.size(1) % groups == 0, "the ", input.size(1), " channels of the input ", input.sizes(),
        " are not divisible into ", groups, " groups");
}

void check_normalized_shape(const Tensor& input, Ints shape) {
  check(!shape.empty(), "normalized_shape needs at least one dimension");
  check(shape.size() <= input.dim() && input.sizes().last(shape.size()) == shape, "the input ", input.sizes(),
        " does not end in the normalized_shape ", shape);
}

Dims last_dims(int64_t count) {
  Dims dims;
  for (int64_t dim = -count; dim < 0; ++dim) dims.push_back(dim);
  return dims;
}

Tensor arranged_like(const Tensor& input) {
  return empty_in(arrangement_of(input), input.sizes(), input.dtype(), input.device());
}

Tensor empty_statistics(const Tensor& input, int64_t count) {
  return Tensor::empty({2, count}, DType::Float64, input.device());
}

Tensors batch_norm_shape(const Tensor& input) { return {arranged_like(input), empty_statistics(input, input.size(1))}; }

/// The results of a backward operator: the gradients of the input, the weight and the bias.
Tensors empty_gradients(const Tensor& grad_input, const Tensor& input, Ints parameter_shape, bool for_parameters) {
  if (!for_parameters) return {grad_input, {}, {}};
  const DType dtype = compute_dtype(input.dtype());
  return {grad_input, Tensor::empty(parameter_shape, dtype, input.device()),
          Tensor::empty(parameter_shape, dtype, input.device())};
}

Tensors channel_gradients_shape(const Tensor& /*grad*/, const Tensor& input, const Tensor& /*weight*/,
                                const Tensor& /*statistics*/, bool for_input, bool for_parameters) {
  return empty_gradients(for_input ? arranged_like(input) : Tensor(), input, {input.size(1)}, for_parameters);
}

Tensors batch_norm_gradient(const Backward& b, const Tensor& input, const Tensor& weight, bool training, double eps) {
  return batch_norm_backward.results(b.grad(), input, weight, b.result(1), b.needs(0), b.needs(1) || b.needs(2),
                                     training, eps);
}

Tensor widened(const Tensor& tensor) { return to_dtype(tensor, compute_dtype(tensor.dtype())); }

/// The input's gradient and the normalised input, in operators. The statistics are computed again, since higher
/// derivatives pass through them. `grad` already includes the weight. Unless it `centres`, the mean counts as zero.
std::pair<Tensor, Tensor> differentiate_standardizing(const Tensor& grad, const Tensor& input, Ints dims, double eps,
                                                      bool centres = true) {
  const auto average = [&](const Tensor& values) { return mean(values, dims, true); };
  const Tensor centred = centres ? input - average(input) : input;
  const Tensor scale = rsqrt(average(centred * centred) + eps);
  const Tensor normalized = centred * scale;
  return {((centres ? grad - average(grad) : grad) - normalized * average(grad * normalized)) * scale, normalized};
}

Tensor as_planes(const Tensor& tensor) {
  return reshape(widened(tensor), Ints{tensor.size(0), tensor.size(1), product(tensor.sizes().from(2))});
}

Tensor per_channel(const Tensor& values, DType dtype) { return unsqueeze(to_dtype(values, dtype), 1); }

Tensor weighted_by_channel(const Tensor& planes, const Tensor& weight) {
  return weight.defined() ? planes * per_channel(weight, planes.dtype()) : planes;
}

Tensors channel_gradients(const Tensor& grad_input, const Tensor& grad, const Tensor& normalized, Ints input_sizes) {
  return {reshape(grad_input, input_sizes), sum(grad * normalized, Ints{0, 2}), sum(grad, Ints{0, 2})};
}

/// A forward kernel's result, its means and its reciprocal deviations, with the dtype that the parameters have.
Tensors with_statistics(const Tensors& results, Ints shape, TensorList parameters) {
  const auto* given = std::ranges::find_if(parameters, &Tensor::defined);
  const DType dtype = given != parameters.end() ? given->dtype() : results[0].dtype();
  const auto row = [&](int64_t index, double if_empty) {
    if (results[0].numel() == 0) return full(shape, if_empty, dtype, results[0].device());
    return to_copy(view(select(results[1], 0, index), shape), dtype);
  };
  return {results[0], row(0, 0), row(1, NAN)};
}

}  // namespace

void check_batch_norm(const Tensor& input, const Tensor& mean, const Tensor& variance, const Tensor& weight,
                      const Tensor& bias, bool training) {
  check<ErrorKind::Index>(input.dim() >= 2, "expected an input of shape [batch, channels, ...], but got ",
                          input.sizes());
  check(training || (mean.defined() && variance.defined()),
        "running_mean and running_var must be given in evaluation mode");
  check_running_statistics(mean, variance);
  check_parameters(input, {input.size(1)},
                   {{"running_mean", mean}, {"running_var", variance}, {"weight", weight}, {"bias", bias}});
}

const Op batch_norm{{
    .signature = "batch_norm(Tensor input, Tensor? running_mean, Tensor? running_var, Tensor? weight=None, "
                 "Tensor? bias=None, bool training=False, float momentum=0.1, float eps=1e-05)",
    .traits = Internal,
    .composite =
        [](const Tensor& input, const Tensor& mean, const Tensor& variance, const Tensor& weight, const Tensor& bias,
           bool training, double momentum, double eps) {
          // PyTorch takes the shape [0] for an empty batch without channels.
          if (input.dim() == 1 && input.numel() == 0) {
            return view(batch_norm(view(input, Ints{0, 0}), mean, variance, weight, bias, training, momentum, eps), 0);
          }
          check<ErrorKind::Value>(!training || input.dim() < 2 || input.size(0) * product(input.sizes().from(2)) != 1,
                                  "Expected more than 1 value per channel when training, but the input is ",
                                  input.sizes());
          check<ErrorKind::Value>(training ? eps > 0 : eps >= 0, "eps must be ",
                                  std::string_view(training ? "positive in training" : "non-negative"), ", but got ",
                                  eps);
          check_batch_norm(input, mean, variance, weight, bias, training);
          if (!training) return batch_norm_inference(input, weight, bias, eps, mean, variance);
          return batch_norm_training(input, weight, bias, eps, mean, variance, momentum);
        },
}};

const Op native_batch_norm{{
    .signature = "native_batch_norm(Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, "
                 "Tensor? running_var, bool training, float momentum, float eps) -> Tensor[]",
    .doc = "As nn.functional.batch_norm, and also the batch's means and reciprocal standard deviations, which are "
           "empty unless training.",
    .traits = FunctionOnly,
    .composite = [](const Tensor& input, const Tensor& weight, const Tensor& bias, const Tensor& mean,
                    const Tensor& variance, bool training, double momentum, double eps) -> Tensors {
      check_batch_norm(input, mean, variance, weight, bias, training);
      if (!training) {
        const DType dtype = mean.dtype();
        return {batch_norm_inference(input, weight, bias, eps, mean, variance),
                Tensor::empty({0}, dtype, input.device()), Tensor::empty({0}, dtype, input.device())};
      }
      check(input.numel() > 0, "training needs at least one element, but the input is ", input.sizes());
      return with_statistics(batch_norm_training.results(input, weight, bias, eps, mean, variance, momentum),
                             {input.size(1)}, {weight, bias, mean});
    },
}};

const Op batch_norm_training{{
    .signature = "_batch_norm_training(Tensor input, Tensor? weight, Tensor? bias, float eps, Tensor?! running_mean, "
                 "Tensor?! running_var, float momentum) -> (result, statistics)",
    .traits = Internal | FirstResultOnly,
    .shape = batch_norm_shape,
    .saves = "input, weight, statistics",
    .gradient = [](const Backward& b, const Tensor& input, const Tensor& weight, const Tensor& /*bias*/,
                   double eps) { return batch_norm_gradient(b, input, weight, true, eps); },
    .flops = flops::per_element<5>,
}};

// `statistics` is a snapshot, so later updates of the running ones do not reach the gradient.
const Op batch_norm_inference{{
    .signature = "_batch_norm_inference(Tensor input, Tensor? weight, Tensor? bias, float eps, Tensor running_mean, "
                 "Tensor running_var) -> (result, statistics)",
    .traits = Internal | FirstResultOnly,
    .shape = batch_norm_shape,
    .saves = "input, weight, statistics",
    .gradient = [](const Backward& b, const Tensor& input, const Tensor& weight, const Tensor& /*bias*/,
                   double eps) { return batch_norm_gradient(b, input, weight, false, eps); },
    .flops = flops::per_element<2>,
}};

const Op batch_norm_backward{{
    .signature = "_batch_norm_backward(Tensor grad, Tensor input, Tensor? weight, Tensor statistics, bool for_input, "
                 "bool for_parameters, bool training, float eps) -> (grad_input, grad_weight, grad_bias)",
    .traits = Internal,
    .shape = channel_gradients_shape,
    .composite =
        [](const Tensor& grad, const Tensor& input, const Tensor& weight, const Tensor& statistics, bool /*for_input*/,
           bool /*for_parameters*/, bool training, double eps) {
          const Tensor x = as_planes(input);
          const Tensor g = as_planes(grad);
          const Tensor weighted = weighted_by_channel(g, weight);
          if (training) {
            const auto [grad_input, normalized] = differentiate_standardizing(weighted, x, {0, 2}, eps);
            return channel_gradients(grad_input, g, normalized, input.sizes());
          }
          const Tensor mean = per_channel(select(statistics, 0, 0), x.dtype());
          const Tensor scale = per_channel(select(statistics, 0, 1), x.dtype());
          return channel_gradients(weighted * scale, g, (x - mean) * scale, input.sizes());
        },
    .flops = flops::per_element<8>,
}};

const Op group_norm{{
    .signature = "group_norm(Tensor input, int num_groups, Tensor? weight=None, Tensor? bias=None, float eps=1e-05, "
                 "bool cudnn_enabled=True)",
    .doc = "As nn.functional.group_norm. cudnn_enabled has no effect on the CPU.",
    .traits = FunctionOnly | CastsFloat32OnGpu,
    .composite =
        [](const Tensor& input, int64_t groups, const Tensor& weight, const Tensor& bias, double eps) {
          check_groups(input, groups);
          check<ErrorKind::Value>(input.numel() != groups || input.size(0) != 1,
                                  "Expected more than 1 value per group, but the input ", input.sizes(), " has ",
                                  groups, " groups");
          check_parameters(input, {input.size(1)}, {{"weight", weight}, {"bias", bias}});
          return group_norm_forward(input, weight, bias, eps, groups);
        },
}};

const Op native_group_norm{{
    .signature = "native_group_norm(Tensor input, Tensor? weight, Tensor? bias, int N, int C, int HxW, int group, "
                 "float eps) -> Tensor[]",
    .doc = "As nn.functional.group_norm of N images with C channels and HxW positions, and also each group's mean and "
           "reciprocal standard deviation.",
    .traits = FunctionOnly,
    .composite = [](const Tensor& input, const Tensor& weight, const Tensor& bias, int64_t images, int64_t channels,
                    int64_t positions, int64_t groups, double eps) -> Tensors {
      check_groups(input, groups);
      check(input.size(0) == images && input.size(1) == channels && product(input.sizes().from(2)) == positions,
            "the input ", input.sizes(), " does not have N=", images, ", C=", channels, " and HxW=", positions);
      check_parameters(input, {channels}, {{"weight", weight}, {"bias", bias}});
      Tensors results = with_statistics(group_norm_forward.results(input, weight, bias, eps, groups), {images, groups},
                                        {weight, bias});
      if (!results[0].requires_grad()) return results;
      // In PyTorch these statistics require grad whenever the result does. An empty sum is a zero with its history.
      const Tensor grouped = reshape(widened(input), Ints{images, groups, channels / groups * positions}) +
                             sum(narrow(results[0], 0, 0, 0));
      const Tensor centred = grouped - mean(grouped, 2, true);
      return {results[0], to_dtype(mean(grouped, 2), results[1].dtype()),
              to_dtype(rsqrt(mean(centred * centred, 2) + eps), results[2].dtype())};
    },
}};

const Op group_norm_forward{{
    .signature =
        "_group_norm(Tensor input, Tensor? weight, Tensor? bias, float eps, int groups) -> (result, statistics)",
    .traits = Internal | FirstResultOnly,
    .shape = [](const Tensor& input, const Tensor& /*weight*/, const Tensor& /*bias*/, double /*eps*/,
                int64_t groups) -> Tensors {
      return {arranged_like(input), empty_statistics(input, input.numel() > 0 ? input.size(0) * groups : 0)};
    },
    .saves = "input, weight, statistics",
    .gradient =
        [](const Backward& b, const Tensor& input, const Tensor& weight, const Tensor& /*bias*/, double eps,
           int64_t groups) {
          return group_norm_backward.results(b.grad(), input, weight, b.result(1), b.needs(0), b.needs(1) || b.needs(2),
                                             groups, eps);
        },
    .flops = flops::per_element<5>,
}};

const Op group_norm_backward{{
    .signature = "_group_norm_backward(Tensor grad, Tensor input, Tensor? weight, Tensor statistics, bool for_input, "
                 "bool for_parameters, int groups, float eps) -> (grad_input, grad_weight, grad_bias)",
    .traits = Internal,
    .shape = channel_gradients_shape,
    .composite =
        [](const Tensor& grad, const Tensor& input, const Tensor& weight, const Tensor& /*statistics*/,
           bool /*for_input*/, bool /*for_parameters*/, int64_t groups, double eps) {
          const Tensor g = as_planes(grad);
          const Dims grouped{g.size(0), groups, g.size(1) / groups * g.size(2)};
          const auto [grad_input, normalized] = differentiate_standardizing(
              reshape(weighted_by_channel(g, weight), grouped), reshape(widened(input), grouped), {2}, eps);
          return channel_gradients(grad_input, g, reshape(normalized, g.sizes()), input.sizes());
        },
    .flops = flops::per_element<8>,
}};

const Op instance_norm{{
    .signature =
        "instance_norm(Tensor input, Tensor? running_mean=None, Tensor? running_var=None, Tensor? weight=None, "
        "Tensor? bias=None, bool use_input_stats=True, float momentum=0.1, float eps=1e-05)",
    .traits = Internal,
    .composite =
        [](const Tensor& input, const Tensor& mean, const Tensor& variance, const Tensor& weight, const Tensor& bias,
           bool use_input_stats, double momentum, double eps) {
          check<ErrorKind::Value>(
              !use_input_stats || product(input.sizes().from(std::min<int64_t>(input.dim(), 2))) != 1,
              "Expected more than 1 spatial element when training, but the input is ", input.sizes());
          // Unlike the other normalisations, PyTorch's gives a contiguous result for channels-last strides.
          if (!use_input_stats)
            return contiguous(batch_norm(input, mean, variance, weight, bias, false, momentum, eps));
          check_running_statistics(mean, variance);
          check_parameters(input, {input.size(1)},
                           {{"running_mean", mean}, {"running_var", variance}, {"weight", weight}, {"bias", bias}});
          const Tensors results =
              group_norm_forward.results(input, weight, bias, eps, std::max<int64_t>(input.size(1), 1));
          if (mean.defined() && input.numel() > 0) {
            const GradMode no_grad(false);
            const Tensor planes = as_planes(input);
            const Tensor means = view(select(results[1], 0, 0), Ints{planes.size(0), planes.size(1)});
            const Tensor centred = planes - to_dtype(unsqueeze(means, 2), planes.dtype());
            const auto move_toward = [&](const Tensor& running, const Tensor& total, int64_t count) {
              copy.in_place(running, running * (1 - momentum) + total * (momentum / static_cast<double>(count)));
            };
            move_toward(mean, sum(means, 0), planes.size(0));
            move_toward(variance, sum(centred * centred, Ints{0, 2}), planes.size(0) * (planes.size(2) - 1));
          }
          return contiguous(results[0]);
        },
}};

const Op layer_norm{{
    .signature = "layer_norm(Tensor input, int[] normalized_shape, Tensor? weight=None, Tensor? bias=None, "
                 "float eps=1e-05, bool cudnn_enable=True)",
    .doc = "As nn.functional.layer_norm. cudnn_enable has no effect on the CPU.",
    .traits = FunctionOnly | CastsFloat32OnGpu,
    .composite =
        [](const Tensor& input, Ints shape, const Tensor& weight, const Tensor& bias, double eps) {
          check_normalized_shape(input, shape);
          check_parameters(input, shape, {{"weight", weight}, {"bias", bias}});
          return layer_norm_forward(input, weight, bias, eps, shape.size());
        },
}};

const Op native_layer_norm{{
    .signature = "native_layer_norm(Tensor input, int[] normalized_shape, Tensor? weight, Tensor? bias, float eps) "
                 "-> Tensor[]",
    .doc = "As nn.functional.layer_norm, and also the means and the reciprocal standard deviations.",
    .traits = FunctionOnly | CastsFloat32OnGpu,
    .composite =
        [](const Tensor& input, Ints shape, const Tensor& weight, const Tensor& bias, double eps) {
          check_normalized_shape(input, shape);
          check_parameters(input, shape, {{"weight", weight}, {"bias", bias}});
          return with_statistics(layer_norm_forward.results(input, weight, bias, eps, shape.size()),
                                 reduced_shape(input.sizes(), DimSet(last_dims(shape.size()), input.dim()), true),
                                 {weight, bias});
        },
}};

// Unless it `centres`, the mean counts as zero, which makes this the RMS norm.
const Op layer_norm_forward{{
    .signature = "_layer_norm(Tensor input, Tensor? weight, Tensor? bias, float eps, int dims, bool centres=True) "
                 "-> (result, statistics)",
    .traits = Internal | FirstResultOnly,
    .shape = [](const Tensor& input, const Tensor& /*weight*/, const Tensor& /*bias*/, double /*eps*/,
                int64_t dims) -> Tensors {
      const int64_t rows = input.numel() > 0 ? product(input.sizes().first(input.dim() - dims)) : 0;
      return {Tensor::empty(input.sizes(), input.dtype(), input.device()), empty_statistics(input, rows)};
    },
    .saves = "input, weight, statistics",
    .gradient =
        [](const Backward& b, const Tensor& input, const Tensor& weight, const Tensor& /*bias*/, double eps,
           int64_t dims, bool centres) {
          return layer_norm_backward.results(b.grad(), input, weight, b.result(1), b.needs(0), b.needs(1) || b.needs(2),
                                             dims, centres, eps);
        },
    .flops = flops::per_element<7>,
}};

const Op layer_norm_backward{{
    .signature = "_layer_norm_backward(Tensor grad, Tensor input, Tensor? weight, Tensor statistics, bool for_input, "
                 "bool for_parameters, int dims, bool centres, float eps) -> (grad_input, grad_weight, grad_bias)",
    .traits = Internal,
    .shape =
        [](const Tensor& /*grad*/, const Tensor& input, const Tensor& /*weight*/, const Tensor& /*statistics*/,
           bool for_input, bool for_parameters, int64_t dims) {
          return empty_gradients(for_input ? Tensor::empty(input.sizes(), input.dtype(), input.device()) : Tensor(),
                                 input, input.sizes().last(dims), for_parameters);
        },
    .composite = [](const Tensor& grad, const Tensor& input, const Tensor& weight, const Tensor& /*statistics*/,
                    bool /*for_input*/, bool /*for_parameters*/, int64_t dims, bool centres, double eps) -> Tensors {
      const Tensor g = widened(grad);
      const auto [grad_input, normalized] =
          differentiate_standardizing(weight.defined() ? g * weight : g, widened(input), last_dims(dims), eps, centres);
      const Ints shape = input.sizes().last(dims);
      return {grad_input, sum_to_size(g * normalized, shape), sum_to_size(g, shape)};
    },
    .flops = flops::per_element<12>,
}};

const Op rms_norm{{
    .signature = "rms_norm(Tensor input, int[] normalized_shape, Tensor? weight=None, float? eps=None)",
    .doc = "As nn.functional.rms_norm.",
    .traits = FunctionOnly | CastsFloat32OnGpu,
    .composite =
        [](const Tensor& input, Ints shape, const Tensor& weight, std::optional<double> eps) {
          check_normalized_shape(input, shape);
          // Unlike the other normalisations, this one takes a weight of any dtype.
          const DType dtype = compute_dtype(input.dtype());
          const Tensor scale = weight.defined() && weight.dtype() != input.dtype() ? to_dtype(weight, dtype) : weight;
          check_parameters(input, shape, {{"weight", scale}});
          const double least = real_dtype(dtype) == DType::Float64 ? DBL_EPSILON : FLT_EPSILON;
          if (!is_complex(dtype) && !input.looks_channels_last()) {
            return layer_norm_forward(input, scale, Tensor(), eps.value_or(least), shape.size(), false);
          }
          const Tensor x = widened(input);
          const Tensor normalized = x * rsqrt(mean(x * x, last_dims(shape.size()), true) + eps.value_or(least));
          const Tensor result = to_dtype(scale.defined() ? normalized * scale : normalized, input.dtype());
          return input.looks_channels_last() ? result : contiguous(result);
        },
}};

const Op local_response_norm{{
    .signature = "local_response_norm(Tensor input, int size, float alpha=0.0001, float beta=0.75, float k=1.0)",
    .traits = Internal,
    .composite =
        [](const Tensor& input, int64_t size, double alpha, double beta, double k) {
          check<ErrorKind::Value>(input.dim() >= 3,
                                  "expected an input of shape [batch, channels, length, ...], but got ", input.sizes());
          if (input.numel() == 0) return input;
          check(size > 0, "size must be positive, but got ", size);
          const bool is_whole = !is_inexact(input.dtype());
          const Tensor x = widened(input);
          // Neighbours further away than there are channels would all be padding.
          const int64_t channels = input.size(1);
          const int64_t before = std::min(size / 2, channels - 1);
          const int64_t after = std::min((size - 1) / 2, channels - 1);
          Dims sides(2 * (input.dim() - 2), 0);
          sides.extend(Ints{before, after});
          const Tensor squares = constant_pad(x * x, sides);
          Tensor total = narrow(squares, 1, 0, channels);
          for (int64_t shift = 1; shift <= before + after; ++shift) total = total + narrow(squares, 1, shift, channels);
          if (is_whole) return x / pow(trunc_divide(total, size) * alpha + k, beta);
          return to_dtype(x / pow(total * (alpha / static_cast<double>(size)) + k, beta), input.dtype());
        },
}};

}  // namespace rushlight::ops
