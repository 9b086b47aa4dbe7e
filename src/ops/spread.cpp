// How far elements lie from their mean or from zero: variances and norms.
#include "ops/spread.h"

#include <algorithm>
#include <cmath>

#include "core/host.h"
#include "ops/arithmetic.h"
#include "ops/complex.h"
#include "ops/exponential.h"
#include "ops/extremes.h"
#include "ops/linalg/norms.h"
#include "ops/logic.h"
#include "ops/precision.h"
#include "ops/sum.h"

namespace rushlight::ops {
namespace {

void check_is_floating(const Tensor& input) {
  check(is_floating(input.dtype()), "expected a floating-point input, but got ", input.dtype());
}

/// `base` to a power, with no gradient where the base is 0.
Tensor power_flat_at_zero(const Tensor& base, double exponent) {
  const Tensor is_zero = eq(base, 0);
  return masked_fill(pow(masked_fill(base, is_zero, 1), exponent), is_zero, std::pow(0.0, exponent));
}

enum class Spread : uint8_t { Variance, Deviation };
enum class Mean : uint8_t { Dropped, Returned };

template <Spread Kind, Mean With>
Tensors spread_of(const Tensor& input, Ints dim, std::optional<bool> unbiased, bool keepdim,
                  std::optional<double> correction) {
  check<ErrorKind::Type>(!unbiased || !correction, "pass unbiased or correction, but not both");
  Tensors results = moments.results(input, dim, correction.value_or(unbiased.value_or(true) ? 1 : 0), keepdim,
                                    Kind == Spread::Deviation);
  if (With == Mean::Dropped) results.pop_back();
  // The gradient reads both results, so the caller gets copies that it may change in place.
  for (Tensor& result : results) {
    if (result.requires_grad()) result = clone(result);
  }
  return results;
}

template <Spread Kind, Mean With>
Op spread_over_dims(const char* signature, const char* doc) {
  return Op({.signature = signature,
             .doc = doc,
             .traits = With == Mean::Returned ? FunctionOnly : 0U,
             .composite = spread_of<Kind, With>});
}

/// The form whose second argument is `unbiased`.
template <Spread Kind, Mean With>
Op spread_of_all(const char* signature) {
  return Op({.signature = signature,
             .traits = With == Mean::Returned ? FunctionOnly : 0U,
             .composite = [](const Tensor& input, bool unbiased) {
               return spread_of<Kind, With>(input, {}, unbiased, false, std::nullopt);
             }});
}

Tensor vector_norm(const Tensor& x, double p, Ints dim, bool keepdim) {
  if (is_complex(x.dtype())) return vector_norm(abs(x), p, dim, keepdim);
  if (p == 2) return euclidean_norm(x, dim, keepdim);
  // By way of `sign`, so that the count has a gradient, which is zero.
  if (p == 0) return sum(masked_fill(sign(x), ne(x, 0), 1), dim, keepdim);
  if (p == 1) return sum(abs(x), dim, keepdim);
  check((p > 0 && !std::isinf(p)) || reduced_length(x.sizes(), DimSet::or_all(dim, x.dim())) > 0, "the ", p,
        "-norm of no elements is not defined, and the shape is ", x.sizes());
  if (std::isinf(p)) return (p > 0 ? amax : amin)(abs(x), dim, keepdim);
  const Tensor total = sum(power_flat_at_zero(abs(widened(x)), p), dim, keepdim);
  return in_dtype(power_flat_at_zero(total, 1 / p), x.dtype());
}

}  // namespace

Tensor quotient_or_zero(const Tensor& numerator, const Tensor& divisor) {
  const Tensor is_zero = eq(divisor, 0);
  return masked_fill(numerator / masked_fill(divisor, is_zero, 1), is_zero, 0);
}

const Op moments{{
    .signature = "_moments(Tensor input, int[] dim, float correction, bool keepdim, bool takes_root) -> (spread, mean)",
    .traits = Internal,
    .shape = [](const Tensor& input, Ints dim, double correction, bool keepdim) -> Tensors {
      check_is_floating(input);
      const DimSet dims = DimSet::or_all(dim, input.dim());
      const int64_t length = reduced_length(input.sizes(), dims);
      if (static_cast<double>(length) <= correction) {
        warn(text("degrees of freedom is <= 0: the correction ", correction, " is not less than the ", length,
                  " elements that go into each result")
                 .c_str());
      }
      return {empty_reduced(input, dims, keepdim, input.dtype()), empty_reduced(input, dims, keepdim, input.dtype())};
    },
    .saves = "input, spread, mean",
    .gradient =
        [](const Backward& b, const Tensor& input, Ints dim, double correction, bool /*keepdim*/, bool takes_root) {
          const DimSet dims = DimSet::or_all(dim, input.dim());
          const auto restored = [&](const Tensor& reduced) { return restore_dims(reduced, input.sizes(), dims); };
          const auto length = static_cast<double>(reduced_length(input.sizes(), dims));
          const Tensor grad = widened(b.grad(0));
          const Tensor slope = takes_root ? quotient_or_zero(grad, b.result(0)) : grad * 2;
          return addcmul(restored(b.grad(1) / std::max(length, 1.0)), input - restored(b.result(1)),
                         restored(slope / std::max(length - correction, 0.0)));
        },
    .on_complex = [](const Tensor& input, Ints dim, double correction, bool keepdim, bool takes_root) -> Tensors {
      const Tensors x = moments.results(real(input), dim, correction, keepdim, false);
      const Tensors y = moments.results(imag(input), dim, correction, keepdim, false);
      return {takes_root ? power_flat_at_zero(x[0] + y[0], 0.5) : x[0] + y[0], complex(x[1], y[1])};
    },
}};

const Op var = spread_over_dims<Spread::Variance, Mean::Dropped>(
    "var(Tensor input, int[]? dim=None, bool? unbiased=None, bool keepdim=False, *, float? correction=None)",
    "The squared distances from the mean, summed and divided by their number less correction. That is 1 by default, "
    "and 0 if unbiased is False.");
const Op var_of_all = spread_of_all<Spread::Variance, Mean::Dropped>("var(Tensor input, bool unbiased)");

const Op deviation = spread_over_dims<Spread::Deviation, Mean::Dropped>(
    "std(Tensor input, int[]? dim=None, bool? unbiased=None, bool keepdim=False, *, float? correction=None)",
    "The standard deviation: the square root of var.");
const Op deviation_of_all = spread_of_all<Spread::Deviation, Mean::Dropped>("std(Tensor input, bool unbiased)");

const Op var_mean = spread_over_dims<Spread::Variance, Mean::Returned>(
    "var_mean(Tensor input, int[]? dim=None, bool? unbiased=None, bool keepdim=False, *, float? correction=None) "
    "-> Tensor[]",
    "var and mean at once.");
const Op var_mean_of_all =
    spread_of_all<Spread::Variance, Mean::Returned>("var_mean(Tensor input, bool unbiased) -> Tensor[]");

const Op std_mean = spread_over_dims<Spread::Deviation, Mean::Returned>(
    "std_mean(Tensor input, int[]? dim=None, bool? unbiased=None, bool keepdim=False, *, float? correction=None) "
    "-> Tensor[]",
    "std and mean at once.");
const Op std_mean_of_all =
    spread_of_all<Spread::Deviation, Mean::Returned>("std_mean(Tensor input, bool unbiased) -> Tensor[]");

const Op euclidean_norm{{
    .signature = "_euclidean_norm(Tensor input, int[] dim, bool keepdim)",
    .traits = Internal,
    .shape =
        [](const Tensor& input, Ints dim, bool keepdim) {
          check_is_floating(input);
          return empty_reduced(input, DimSet::or_all(dim, input.dim()), keepdim, input.dtype());
        },
    .saves = "input, result",
    .gradient =
        [](const Backward& b, const Tensor& input, Ints dim) {
          const Tensor slope = quotient_or_zero(widened(b.grad()), b.result());
          return input * restore_dims(slope, input.sizes(), DimSet::or_all(dim, input.dim()));
        },
}};

const Op norm{{
    .signature = "norm(Tensor input, float? p=2, int[]? dim=None, bool keepdim=False, *, dtype? dtype=None)",
    .doc = "sum(abs(input) ** p) ** (1 / p) over the given dimensions, or over all. p=0 counts the elements that are "
           "not zero, and p=inf and p=-inf give the largest and the smallest magnitude.",
    .traits = CastsFloat32OnGpu,
    .composite =
        [](const Tensor& input, std::optional<double> p, Ints dim, bool keepdim, std::optional<DType> dtype) {
          if (!is_complex(input.dtype())) check_is_floating(input);
          check(!dtype || is_complex(*dtype) == is_complex(input.dtype()),
                "the dtype and the input must both be complex or both be real, but got ", dtype.value_or(input.dtype()),
                " and ", input.dtype());
          check(!dtype || promote_types(input.dtype(), *dtype) == dtype, "the dtype ", dtype.value_or(input.dtype()),
                " cannot hold every value of the input's ", input.dtype());
          return vector_norm(in_dtype(input, dtype), p.value_or(2), dim, keepdim);
        },
}};

const Op named_norm{{
    .signature = "norm(Tensor input, str p, int[]? dim=None, bool keepdim=False, *, dtype? dtype=None)",
    .doc = "p='fro' is the Frobenius norm, the same as p=2, and p='nuc' is the sum of the singular values.",
    .traits = CastsFloat32OnGpu,
    .composite =
        [](const Tensor& input, std::string_view p, Ints dim, bool keepdim, std::optional<DType> dtype) {
          check(p == "fro" || p == "nuc", "expected p to be a number, 'fro' or 'nuc', but got '", p, "'");
          if (p == "fro") return norm(input, 2, dim, keepdim, dtype);
          check(!dim.empty() || input.dim() == 2, "without dim, the nuclear norm takes a matrix, but got the shape ",
                input.sizes());
          return linalg_named_matrix_norm(input, p, dim.empty() ? Value() : Value(dim), keepdim, dtype);
        },
}};

const Op dist{{
    .signature = "dist(Tensor input, Tensor other, float p=2)",
    .doc = "The p-norm of input - other.",
    .traits = CastsFloat32OnGpu,
    .composite = [](const Tensor& input, const Tensor& other, double p) { return norm(input - other, p); },
}};

const Op renorm{{
    .signature = "renorm(Tensor input, float p, int dim, float maxnorm)",
    .doc = "Scales down each slice along dim whose p-norm exceeds maxnorm, so that it no longer does.",
    .traits = InPlace | CastsFloat32OnGpu,
    .composite =
        [](const Tensor& input, double p, int64_t dim, double maxnorm) {
          // Keeps a scaled slice from rounding to just above the limit.
          constexpr double kMargin = 1e-7;
          check(p > 0 && maxnorm >= 0, "expected p > 0 and maxnorm >= 0, but got ", p, " and ", maxnorm);
          check(input.dim() >= 2, "expected at least 2 dimensions, but got the shape ", input.sizes());
          Dims others;
          for (int64_t other = 0; other < input.dim(); ++other) {
            if (other != wrap_dim(dim, input.dim())) others.push_back(other);
          }
          const Tensor x = widened(input);
          const Tensor norms = norm(x, p, others, true);
          return contiguous(in_dtype(x * where(norms > maxnorm, maxnorm / (norms + kMargin), 1), input.dtype()));
        },
}};

}  // namespace rushlight::ops
