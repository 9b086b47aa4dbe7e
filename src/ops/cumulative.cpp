// Running totals and running extremes along a dimension.
#include "ops/cumulative.h"

#include <limits>

#include "ops/arithmetic.h"
#include "ops/creation.h"
#include "ops/exponential.h"
#include "ops/extremes.h"
#include "ops/gather.h"
#include "ops/joining.h"
#include "ops/padding.h"
#include "ops/precision.h"
#include "ops/sum.h"
#include "ops/views.h"

namespace rushlight::ops {
namespace {

Tensor empty_scan(const Tensor& input, int64_t dim) {
  wrap_dim(dim, input.dim());
  return Tensor::empty(input.sizes(), input.dtype(), input.device());
}

Tensors empty_scan_and_positions(const Tensor& input, int64_t dim) {
  check_is_ordered(input.dtype());
  return {empty_scan(input, dim), Tensor::empty(input.sizes(), DType::Int64, input.device())};
}

/// The element before each one along `dim`, with `first` where there is none.
Tensor predecessors(const Tensor& x, int64_t dim, double first) {
  if (x.dim() == 0) return full_like(x, first);
  Dims padding(2 * (x.dim() - wrap_dim(dim, x.dim())), 0);
  padding[padding.size() - 2] = 1;
  return narrow(constant_pad(x, padding, first), dim, 0, x.size(dim));
}

/// A scan by an associative operator, in as many passes as the length has bits. Each doubles the reach of every
/// element.
template <const Op& Combine>
Tensor scan_by_doubling(const Tensor& input, int64_t dim) {
  const int64_t length = input.size(dim);
  Tensor result = clone(input, MemoryFormat::Contiguous);
  for (int64_t reach = 1; reach < length; reach *= 2) {
    const Tensor later = Combine(narrow(result, dim, 0, length - reach), narrow(result, dim, reach, length - reach));
    result = cat(TensorList{narrow(result, dim, 0, reach), later}, dim);
  }
  return result;
}

Tensor add_to_chosen(const Backward& b, const Tensor& input, int64_t dim) {
  return scatter_add(zeros(input.sizes(), b.grad().dtype(), b.grad().device()), dim, b.result(1), b.grad());
}

}  // namespace

const Op cumsum{{
    .signature = "cumsum(Tensor input, int dim, *, dtype? dtype=None)",
    .doc = "The sum of each element and those before it along dim. Integers and bools add up in int64.",
    .traits = InPlace | CastsFloat32OnGpu,
    .composite =
        [](const Tensor& input, int64_t dim, std::optional<DType> dtype) {
          return running_sum(in_dtype(input, total_dtype(input, dtype)), dim, false);
        },
}};

const Op running_sum{{
    .signature = "_running_sum(Tensor input, int dim, bool from_end)",
    .traits = Internal | Partwise,
    .shape = empty_scan,
    .gradient = [](const Tensor& grad, const Tensor& /*input*/, int64_t dim,
                   bool from_end) { return running_sum(grad, dim, !from_end); },
}};

const Op cumprod{{
    .signature = "cumprod(Tensor input, int dim, *, dtype? dtype=None)",
    .doc = "The product of each element and those before it along dim. Integers and bools multiply in int64.",
    .traits = InPlace | CastsFloat32OnGpu,
    .composite =
        [](const Tensor& input, int64_t dim, std::optional<DType> dtype) {
          return running_product(in_dtype(input, total_dtype(input, dtype)), dim);
        },
}};

const Op running_product{{
    .signature = "_running_product(Tensor input, int dim)",
    .traits = Internal,
    .shape = empty_scan,
    .saves = "input, result",
    // With no division, gradients of every order are right even where elements are zero. The product of the later
    // elements alone may overflow where the whole does not, hence float64.
    .gradient =
        [](const Backward& b, const Tensor& input, int64_t dim) {
          return recurrence(in_dtype(b.grad(), DType::Float64), dim, input, true) * predecessors(b.result(), dim, 1);
        },
    .on_complex = scan_by_doubling<mul>,
}};

// Each result is its term plus a multiple of the result that came before. `links[i]` is the factor between the
// elements i - 1 and i in either direction, which makes the two directions each other's gradient.
const Op recurrence{{
    .signature = "_recurrence(Tensor terms, int dim, Tensor links, bool from_end)",
    .traits = Internal,
    .shape =
        [](const Tensor& terms, int64_t dim, const Tensor& links) {
          check_floating_input(terms);
          check(terms.sizes() == links.sizes(), "the links ", links.sizes(), " do not match the terms ", terms.sizes());
          return empty_scan(terms, dim);
        },
    .saves = "links, result for links",
    .gradient = [](const Backward& b, const Tensor& /*terms*/, int64_t dim, const Tensor& links,
                   bool from_end) -> Tensors {
      const Tensor of_terms = recurrence(b.grad(), dim, links, !from_end);
      if (!b.needs(1)) return {of_terms, {}};
      return {of_terms,
              from_end ? b.result() * predecessors(of_terms, dim, 0) : of_terms * predecessors(b.result(), dim, 0)};
    },
}};

const Op logcumsumexp{{
    .signature = "logcumsumexp(Tensor input, int dim)",
    .doc = "log(cumsum(exp(input))) along dim, with no overflow on the way.",
    .shape =
        [](const Tensor& input, int64_t dim) {
          check_floating_input(input);
          return empty_scan(input, dim);
        },
    .saves = "input",
    // The rounding error of a large result would be the relative error of the gradient, so it is found again in
    // float64. Results never fall, so no exponent here is positive.
    .gradient =
        [](const Tensor& grad, const Tensor& input, int64_t dim) {
          const Tensor result = logcumsumexp(in_dtype(input, DType::Float64), dim);
          const Tensor links = exp(predecessors(result, dim, -std::numeric_limits<double>::infinity()) - result);
          return recurrence(in_dtype(grad, DType::Float64), dim, links, true) * exp(input - result);
        },
    .on_complex = scan_by_doubling<logaddexp>,
}};

const Op cummax{{
    .signature = "cummax(Tensor input, int dim) -> (values, indices)",
    .doc = "The largest element so far along dim, and its index. NaN beats every number, and the last of a tie wins.",
    .traits = FirstResultOnly | ExactOut,
    .shape = empty_scan_and_positions,
    .saves = "indices",
    .gradient = add_to_chosen,
}};

const Op cummin{{
    .signature = "cummin(Tensor input, int dim) -> (values, indices)",
    .doc = "The smallest element so far along dim, and its index. NaN beats every number, and the last of a tie wins.",
    .traits = FirstResultOnly | ExactOut,
    .shape = empty_scan_and_positions,
    .saves = "indices",
    .gradient = add_to_chosen,
}};

}  // namespace rushlight::ops
