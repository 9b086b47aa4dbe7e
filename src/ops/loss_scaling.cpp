#include "dispatch/modes.h"
#include "ops/arithmetic.h"
#include "ops/copy.h"
#include "ops/creation.h"
#include "ops/logic.h"
#include "ops/sum.h"

namespace rushlight::ops {

const Op unscale{{
    .signature = "_unscale(Tensor[] grads, Tensor scale) -> bool",
    .doc = "Divides each gradient by scale in place, and tells whether all of their elements are then finite.",
    .traits = Internal,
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

}  // namespace rushlight::ops
