#include "ops/fused_norms.h"

#include "dispatch/call.h"
#include "ops/activation.h"
#include "ops/arithmetic.h"
#include "ops/flops.h"
#include "ops/normalization.h"

namespace rushlight::ops {
namespace {

void check_like_input(const char* name, const Tensor& tensor, const Tensor& input) {
  if (!tensor.defined()) return;
  check(tensor.sizes() == input.sizes() && tensor.dtype() == input.dtype(), "expected ", name, " to be ", input.sizes(),
        " of ", input.dtype(), " like the input, but got ", tensor.sizes(), " of ", tensor.dtype());
}

template <const Op& Norm>
Tensors forward_shape(Args args) {
  check_like_input("addend", args.last(2)[0].tensor(), args[0].tensor());
  return Norm.shape(args);
}

template <const Op& Norm>
Tensors forward_in_steps(Args args) {
  Tensors results = call(Norm, args.first(args.size() - 2));
  const Tensor& addend = args.last(2)[0].tensor();
  if (addend.defined()) results[0] = results[0] + addend;
  if (args.back().as<bool>()) results[0] = relu(results[0]);
  return results;
}

}  // namespace

const Op fused_batch_norm_training{{
    .signature = "_fused_batch_norm_training(Tensor input, Tensor? weight, Tensor? bias, float eps, "
                 "Tensor?! running_mean, Tensor?! running_var, float momentum, Tensor? addend, bool rectifies) "
                 "-> (result, statistics)",
    .traits = Internal,
    .shape = forward_shape<batch_norm_training>,
    .composite = forward_in_steps<batch_norm_training>,
    .flops = flops::per_element<5>,
}};

const Op fused_batch_norm_inference{{
    .signature = "_fused_batch_norm_inference(Tensor input, Tensor? weight, Tensor? bias, float eps, "
                 "Tensor running_mean, Tensor running_var, Tensor? addend, bool rectifies) -> (result, statistics)",
    .traits = Internal,
    .shape = forward_shape<batch_norm_inference>,
    .composite = forward_in_steps<batch_norm_inference>,
    .flops = flops::per_element<2>,
}};

const Op renormalize{{
    .signature = "_renormalize(Tensor input, Tensor? weight, Tensor? bias, Tensor statistics, Tensor? addend, "
                 "bool rectifies)",
    .doc = "The very result of the batch norm that gave these statistics.",
    .traits = Internal | NoGradient,
    .shape =
        [](const Tensor& input, const Tensor& weight, const Tensor& bias, const Tensor& statistics,
           const Tensor& addend) {
          check(input.dim() >= 2 && is_floating(input.dtype()), "expected floats with channels, but got ",
                input.sizes(), " of ", input.dtype());
          check(statistics.sizes() == Ints{2, input.size(1)} && statistics.dtype() == DType::Float64 &&
                    statistics.is_contiguous(),
                "expected the statistics of ", input.size(1), " channels, but got ", statistics.sizes());
          for (const Tensor* parameter : {&weight, &bias}) {
            check(!parameter->defined() || parameter->numel() == input.size(1), "expected a weight and a bias for ",
                  input.size(1), " channels");
          }
          check_like_input("addend", addend, input);
          return Tensor::empty_like(input);
        },
}};

const Op fused_batch_norm_backward{{
    .signature = "_fused_batch_norm_backward(Tensor grad, Tensor input, Tensor? weight, Tensor statistics, "
                 "bool for_input, bool for_parameters, bool training, float eps, Tensor rectified, Tensor? other_grad, "
                 "bool keeps_gated) -> (grad_input, grad_weight, grad_bias, gated)",
    .doc = "The norm's gradients for gated, which is grad + other_grad except where rectified is not positive.",
    .traits = Internal,
    .shape =
        [](Args args) {
          const Tensor& input = args[1].tensor();
          const Args own = args.last(3);
          check_like_input("grad", args[0].tensor(), input);
          check_like_input("rectified", own[0].tensor(), input);
          check_like_input("other_grad", own[1].tensor(), input);
          Tensors results = batch_norm_backward.shape(args);
          results.push_back(own[2].as<bool>() ? Tensor::empty_like(input) : Tensor());
          return results;
        },
    .composite =
        [](Args args) {
          const Args own = args.last(3);
          const Tensor gated = threshold_backward(own[1].is_none() ? args[0].tensor() : args[0] + own[1], own[0], 0);
          Values plain(args.first(args.size() - own.size()));
          plain[0] = gated;
          Tensors results = call(batch_norm_backward, plain);
          results.push_back(own[2].as<bool>() ? gated : Tensor());
          return results;
        },
    .flops = flops::per_element<8>,
}};

}  // namespace rushlight::ops
