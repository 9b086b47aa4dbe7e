// The gamma distribution, and those that are drawn through it.
#include "ops/rejection_sampling.h"

#include <limits>

#include "ops/arithmetic.h"
#include "ops/elementwise.h"
#include "ops/exponential.h"
#include "ops/precision.h"
#include "ops/softmax.h"

namespace rushlight::ops {
namespace {

/// Samples are kept this far from the ends of the support, where a log density is infinite.
struct Margins {
  double above_zero;
  double below_one;
};

Margins margins_of(DType dtype) {
  switch (dtype) {
    case DType::Float16: return {0x1p-24, 0x1p-11};
    case DType::BFloat16: return {std::numeric_limits<float>::min(), 0x1p-8};
    case DType::Float32: return {std::numeric_limits<float>::min(), 0x1p-24};
    default: return {std::numeric_limits<double>::min(), 0x1p-53};
  }
}

Tensor log_gammas(const Tensor& shapes, Generator* generator) {
  return sample_log_gamma(in_dtype(shapes, DType::Float64), generator);
}

}  // namespace

// Logarithms, because with a small shape most samples are below the least double, and Dirichlet needs their ratios.
const Op sample_log_gamma{{
    .signature = "_sample_log_gamma(Tensor input, Generator? generator=None)",
    .traits = Internal | ChecksValues,
    .check = check_floating_input,
    .shape = [](const Tensor& input) { return Tensor::empty(input.sizes(), input.dtype(), input.device()); },
    .saves = "input, result",
    .gradient = [](const Backward& b, const Tensor& input) { return b.grad() * log_gamma_slope(input, b.result()); },
}};

const Op log_gamma_slope{{
    .signature = "_log_gamma_slope(Tensor input, Tensor log_sample)",
    .doc = "The derivative of a gamma sample's logarithm by the shape, with the sample's quantile held fixed.",
    .traits = Pointwise | FloatOnly | Internal,
    .gradient = [](const Tensor& /*grad*/) -> Tensor {
      fail<ErrorKind::NotImplemented>("the second derivative of a gamma sample by its shape is not implemented");
    },
}};

const Op standard_gamma{{
    .signature = "_standard_gamma(Tensor input, Generator? generator=None)",
    .doc = "Gamma random numbers with the shapes in input and the rate 1. They are differentiable in the shapes.",
    .traits = FunctionOnly,
    .check = check_floating_input,
    .composite =
        [](const Tensor& input, Generator* generator) {
          const Tensor samples = exp(log_gammas(input, generator));
          return in_dtype(clamp_min(samples, margins_of(input.dtype()).above_zero), input.dtype());
        },
}};

const Op sample_dirichlet{{
    .signature = "_sample_dirichlet(Tensor input, Generator? generator=None)",
    .doc = "Dirichlet random vectors with the concentrations along input's last dimension, differentiable in them.",
    .traits = FunctionOnly,
    .check = check_floating_input,
    .composite =
        [](const Tensor& input, Generator* generator) {
          const auto [above_zero, below_one] = margins_of(input.dtype());
          const Tensor shares = softmax(log_gammas(input, generator), -1);
          return in_dtype(clamp(shares, above_zero, 1 - below_one), input.dtype());
        },
}};

const Op binomial{{
    .signature = "binomial(Tensor count, Tensor prob, Generator? generator=None)",
    .doc = "The number of successes in count trials, each of which succeeds with the probability prob.",
    .traits = FunctionOnly | ChecksValues,
    .shape =
        [](const Tensor& count, const Tensor& prob) {
          check<ErrorKind::Value>(is_floating(count.dtype()) && is_floating(prob.dtype()),
                                  "expected floating-point tensors, but got ", count.dtype(), " and ", prob.dtype());
          check(count.dtype() == prob.dtype(), "expected one dtype, but got ", count.dtype(), " and ", prob.dtype());
          Dims shape(count.sizes());
          broadcast_with(shape, prob.sizes());
          return Tensor::empty(shape, count.dtype(), count.device());
        },
    .gradient = flat_gradient,
}};

}  // namespace rushlight::ops
