// Passes over all of a model's gradients, for loss scaling and for clipping. A GPU does each in a few launches.
#include "ops/gradient_scaling.h"

#include "dispatch/modes.h"
#include "dispatch/writes.h"
#include "ops/arithmetic.h"
#include "ops/copy.h"
#include "ops/creation.h"
#include "ops/joining.h"
#include "ops/logic.h"
#include "ops/spread.h"
#include "ops/sum.h"

namespace rushlight::ops {
namespace {

void check_are_inexact(TensorList tensors) {
  for (const Tensor& tensor : tensors)
    check(is_inexact(tensor.dtype()), "expected floating-point or complex tensors, but got ", tensor.dtype());
}

void check_scaling(TensorList tensors, const Tensor& factor) {
  check_are_inexact(tensors);
  check(factor.dim() == 0, "expected a 0-d factor, but got the shape ", factor.sizes());
  for (const Tensor& tensor : tensors) check_elements_are_distinct(tensor);
}

}  // namespace

const Op unscale{{
    .signature = "_unscale(Tensor[]! grads, Tensor scale) -> bool",
    .doc = "Divides each gradient by scale in place, and tells whether all of their elements are then finite.",
    .traits = Internal | NoGradient,
    .check = check_scaling,
    .shape =
        [](TensorList grads, const Tensor& scale) {
          return Tensor::empty({}, DType::Bool, (grads.empty() ? scale : grads[0]).device());
        },
    .composite =
        [](TensorList grads, const Tensor& scale) {
          const GradMode no_grad(false);
          Tensor are_finite = ones(Ints(), DType::Bool, scale.device());
          for (const Tensor& grad : grads) {
            div.in_place(grad, scale);
            are_finite = bitwise_and(to(are_finite, grad.device()), all(isfinite(grad)));
          }
          return are_finite;
        },
}};

const Op scale_each{{
    .signature = "_scale_each(Tensor[]! tensors, Tensor factor) -> None",
    .doc = "Multiplies each tensor by factor in place.",
    .traits = Internal | NoGradient,
    .check = check_scaling,
    .composite =
        [](TensorList tensors, const Tensor& factor) {
          const GradMode no_grad(false);
          for (const Tensor& tensor : tensors) mul.in_place(tensor, factor);
        },
}};

const Op joint_norm{{
    .signature = "_joint_norm(Tensor[] tensors)",
    .doc = "The Euclidean norm of all the tensors' elements, as if they were one vector.",
    .traits = Internal | NoGradient,
    .check =
        [](TensorList tensors) {
          check(!tensors.empty(), "expected at least one tensor");
          check_are_inexact(tensors);
        },
    .shape =
        [](TensorList tensors) {
          DType dtype = tensors[0].dtype();
          Device device = tensors[0].device();
          for (const Tensor& tensor : tensors) {
            dtype = promote_types(dtype, tensor.dtype());
            if (device.type == DeviceType::CPU) device = tensor.device();
          }
          return Tensor::empty({}, dtype, device);
        },
    .composite =
        [](TensorList tensors) {
          const GradMode no_grad(false);
          Tensors parts;
          for (const Tensor& tensor : tensors) parts.push_back(norm(tensor));
          return norm(stack(parts));
        },
}};

}  // namespace rushlight::ops
