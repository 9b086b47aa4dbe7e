// Operators that are built on the sum of exponentials along a dimension.
#include "ops/softmax.h"

#include <limits>

#include "ops/arithmetic.h"
#include "ops/complex.h"
#include "ops/exponential.h"
#include "ops/extremes.h"
#include "ops/flops.h"
#include "ops/logic.h"
#include "ops/precision.h"
#include "ops/sum.h"

namespace rushlight::ops {
namespace {

/// Contiguous, and with the input's hidden layout where it can be.
Tensor empty_softmax(const Tensor& input, int64_t dim) {
  check<ErrorKind::NotImplemented>(is_floating(input.dtype()), "not implemented for ", input.dtype(),
                                   ": expected a floating-point dtype");
  wrap_dim(dim, input.dim());
  return input.is_contiguous() ? Tensor::empty_like(input)
                               : Tensor::empty(input.sizes(), input.dtype(), input.device());
}

Tensor empty_gradient(const Tensor& grad, const Tensor& result, int64_t dim) {
  check(grad.sizes() == result.sizes(), "the gradient ", grad.sizes(), " does not match the result ", result.sizes());
  return empty_softmax(result, dim);
}

}  // namespace

const Op softmax{{
    .signature = "softmax(Tensor input, int dim, dtype? dtype=None)",
    .doc = "exp(input), scaled to sum to 1 along dim. With dtype, the input is converted first.",
    .traits = CastsFloat32OnGpu,
    .composite = [](const Tensor& input, int64_t dim,
                    std::optional<DType> dtype) { return plain_softmax(in_dtype(input, dtype), dim); },
}};

const Op log_softmax{{
    .signature = "log_softmax(Tensor input, int dim, dtype? dtype=None)",
    .doc = "The logarithm of softmax, accurate even where softmax rounds to 0.",
    .traits = CastsFloat32OnGpu,
    .composite = [](const Tensor& input, int64_t dim,
                    std::optional<DType> dtype) { return plain_log_softmax(in_dtype(input, dtype), dim); },
}};

const Op plain_softmax{{
    .signature = "_softmax(Tensor input, int dim)",
    .traits = Internal,
    .shape = empty_softmax,
    .saves = "result",
    .gradient = [](const Backward& b, const Tensor& /*input*/,
                   int64_t dim) { return softmax_backward(b.grad(), b.result(), dim); },
    .flops = flops::per_element<5>,
}};

const Op plain_log_softmax{{
    .signature = "_log_softmax(Tensor input, int dim)",
    .traits = Internal,
    .shape = empty_softmax,
    .saves = "result",
    .gradient = [](const Backward& b, const Tensor& /*input*/,
                   int64_t dim) { return log_softmax_backward(b.grad(), b.result(), dim); },
    .flops = flops::per_element<5>,
}};

const Op softmax_backward{{
    .signature = "_softmax_backward(Tensor grad, Tensor output, int dim)",
    .traits = Internal,
    .shape = empty_gradient,
    .composite = [](const Tensor& grad, const Tensor& output,
                    int64_t dim) { return output * (grad - sum(grad * output, dim, true)); },
    .flops = flops::per_element<4>,
}};

const Op log_softmax_backward{{
    .signature = "_log_softmax_backward(Tensor grad, Tensor output, int dim)",
    .traits = Internal,
    .shape = empty_gradient,
    .composite = [](const Tensor& grad, const Tensor& output,
                    int64_t dim) { return grad - exp(output) * sum(grad, dim, true); },
    .flops = flops::per_element<4>,
}};

const Op logsumexp{{
    .signature = "logsumexp(Tensor input, int[] dim, bool keepdim=False)",
    .doc = "log(sum(exp(input))) over the given dimensions, with no overflow on the way.",
    .traits = CastsFloat32OnGpu,
    .composite =
        [](const Tensor& input, Ints dim, bool keepdim) {
          const DType dtype = is_inexact(input.dtype()) ? input.dtype() : default_dtype();
          const Tensor x = in_dtype(input, compute_dtype(dtype));
          if (x.numel() == 0) return in_dtype(sum(x, dim, keepdim) - std::numeric_limits<double>::infinity(), dtype);
          // The result does not depend on the shift, so no gradient needs to pass through it.
          const Tensor largest = amax(real(x.alias()), dim, keepdim);
          const Tensor shift = masked_fill(largest, isinf(largest), 0);
          const Tensor terms = x - restore_dims(shift, x.sizes(), DimSet::or_all(dim, x.dim()));
          exp.in_place(terms);
          return in_dtype(log(sum(terms, dim, keepdim)) + shift, dtype);
        },
}};

}  // namespace rushlight::ops
