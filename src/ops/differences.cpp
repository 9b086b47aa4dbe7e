// Differences and sums of neighbours along a dimension.
#include <algorithm>

#include "ops/arithmetic.h"
#include "ops/copy.h"
#include "ops/cumulative.h"
#include "ops/joining.h"
#include "ops/logic.h"
#include "ops/precision.h"
#include "ops/reshape.h"
#include "ops/sum.h"
#include "ops/views.h"

namespace rushlight::ops {
namespace {

/// `combine(next, previous)` for each pair of neighbours.
Tensor of_neighbours(const Op& combine, const Tensor& input, int64_t dim) {
  const int64_t pairs = std::max<int64_t>(input.size(dim) - 1, 0);
  return combine(narrow(input, dim, input.size(dim) - pairs, pairs), narrow(input, dim, 0, pairs));
}

int64_t dim_of_samples(const Tensor& y, int64_t dim) {
  check<ErrorKind::Index>(y.dim() > 0, "a 0-dim tensor has no dimension ", dim);
  check<ErrorKind::NotImplemented>(y.dtype() != DType::Bool, "cannot integrate bools");
  return wrap_dim(dim, y.dim());
}

/// `Total` is `sum` or `cumsum`.
template <const Op& Total>
Tensor integrate_at(const Tensor& y, const Tensor& x, int64_t dim) {
  dim = dim_of_samples(y, dim);
  check<ErrorKind::NotImplemented>(x.dtype() != DType::Bool, "the sample points cannot be bools");
  Dims shape(x.sizes());
  if (x.dim() == 1) {
    check(x.numel() == y.size(dim), "expected one x for each of the ", y.size(dim), " samples, but got ", x.numel());
    shape.resize(y.dim() - dim, 1);
  }
  while (shape.size() < y.dim()) shape.insert(0, 1);
  return Total(of_neighbours(add, y, dim) * of_neighbours(sub, view(x, shape), dim), dim) / 2.0;
}

template <const Op& Total>
Tensor integrate_evenly(const Tensor& y, double dx, int64_t dim) {
  dim = dim_of_samples(y, dim);
  const DType dtype = is_inexact(y.dtype()) ? y.dtype() : default_dtype();
  const Tensor samples = widened(in_dtype(y, dtype));
  if (const int64_t count = y.size(dim); &Total == &sum && count > 2) {
    // Each inner sample counts whole, so no tensor of the pairs is needed.
    const Tensor ends = select(samples, dim, 0) + select(samples, dim, -1);
    return in_dtype(add(sum(narrow(samples, dim, 1, count - 2), dim), ends, 0.5) * dx, dtype);
  }
  return in_dtype(Total(of_neighbours(add, samples, dim), dim) * (dx / 2), dtype);
}

/// The slopes at the first sample, at the inner ones and at the last, for samples that are `step` apart.
Tensors even_slopes(const Tensor& y, const Value& step, int64_t dim, int64_t edge_order) {
  const int64_t count = y.size(dim);
  const auto at = [&](int64_t index) { return narrow(y, dim, index, 1); };
  const Tensor inner = (narrow(y, dim, 2, count - 2) - narrow(y, dim, 0, count - 2)) / step / 2;
  if (edge_order == 1) return {(at(1) - at(0)) / step, inner, (at(-1) - at(-2)) / step};
  return {(at(1) * 2 - at(0) * 1.5 - at(2) * 0.5) / step, inner, (at(-1) * 1.5 - at(-2) * 2 + at(-3) * 0.5) / step};
}

/// As `even_slopes`, for samples at `x`. The parabola through three samples has the slope of each chord at that
/// chord's middle, and its slope is linear.
Tensors uneven_slopes(const Tensor& y, const Tensor& x, int64_t dim, int64_t edge_order) {
  check(x.dim() == 1 && x.numel() == y.size(dim), "dimension ", dim, " needs a vector of ", y.size(dim),
        " coordinates, but got the shape ", x.sizes());
  Dims shape{x.numel()};
  shape.resize(y.dim() - dim, 1);
  while (shape.size() < y.dim()) shape.insert(0, 1);
  const Tensor steps = of_neighbours(sub, view(x, shape), dim);
  const Tensor chords = of_neighbours(sub, y, dim) / steps;
  const Tensor bends = of_neighbours(sub, chords, dim) / of_neighbours(add, steps, dim);
  const int64_t inner_count = y.size(dim) - 2;
  const Tensor inner = narrow(chords, dim, 0, inner_count) + bends * narrow(steps, dim, 0, inner_count);
  const auto at = [&](const Tensor& values, int64_t index) { return narrow(values, dim, index, 1); };
  if (edge_order == 1) return {at(chords, 0), inner, at(chords, -1)};
  return {at(chords, 0) - at(bends, 0) * at(steps, 0), inner, at(chords, -1) + at(bends, -1) * at(steps, -1)};
}

}  // namespace

const Op diff{{
    .signature = "diff(Tensor input, int n=1, int dim=-1, Tensor? prepend=None, Tensor? append=None)",
    .doc = "Each element less the one before it along dim, n times over, after joining prepend and append to input.",
    .composite =
        [](const Tensor& input, int64_t n, int64_t dim, const Tensor& prepend, const Tensor& append) {
          check(input.dim() > 0, "expected at least 1 dimension, but got a 0-dim tensor");
          check(n >= 0, "the order must be non-negative, but got ", n);
          dim = wrap_dim(dim, input.dim());
          Tensors parts;
          for (const Tensor& part : {prepend, input, append}) {
            if (!part.defined()) continue;
            check(part.dim() == input.dim(), "cannot join the shape ", part.sizes(), " to ", input.sizes());
            parts.push_back(part);
          }
          Tensor result = parts.size() > 1 ? cat(parts, dim) : input;
          if (n == 0 || result.size(dim) == 0) return clone(n == 0 ? input : result);
          for (int64_t order = 0; order < n && result.size(dim) > 0; ++order) {
            result = of_neighbours(result.dtype() == DType::Bool ? logical_xor : sub, result, dim);
          }
          return result;
        },
}};

const Op gradient_along{{
    .signature = "_gradient_along(Tensor input, Operand spacing, int dim, int edge_order)",
    .doc = "One result of gradient. spacing is the distance between samples, or a vector of their coordinates.",
    .traits = Internal,
    .composite =
        [](const Tensor& input, const Value& spacing, int64_t dim, int64_t edge_order) {
          check(input.dtype() != DType::UInt8, "gradient does not take uint8, whose differences wrap around");
          check(edge_order == 1 || edge_order == 2, "edge_order must be 1 or 2, but got ", edge_order);
          dim = wrap_dim(dim, input.dim());
          check(input.size(dim) > edge_order, "edge_order=", edge_order, " needs at least ", edge_order + 1,
                " samples, but dimension ", dim, " has ", input.size(dim));
          const bool is_even = !spacing.is_tensor() || spacing.tensor().dim() == 0;
          return cat(is_even ? even_slopes(input, spacing, dim, edge_order)
                             : uneven_slopes(input, spacing.tensor(), dim, edge_order),
                     dim);
        },
}};

const Op trapezoid_at{{
    .signature = "trapezoid(Tensor y, Tensor x, *, int dim=-1)",
    .doc = "The integral of y along dim by the trapezoidal rule, with the samples at x, or dx apart.",
    .aliases = "trapz",
    .traits = FunctionOnly,
    .composite = integrate_at<sum>,
}};

const Op trapezoid_evenly{{
    .signature = "trapezoid(Tensor y, *, float dx=1, int dim=-1)",
    .aliases = "trapz",
    .traits = FunctionOnly,
    .composite = integrate_evenly<sum>,
}};

const Op cumulative_trapezoid_at{{
    .signature = "cumulative_trapezoid(Tensor y, Tensor x, *, int dim=-1)",
    .doc = "As trapezoid, but the integral up to each sample after the first.",
    .traits = FunctionOnly,
    .composite = integrate_at<cumsum>,
}};

const Op cumulative_trapezoid_evenly{{
    .signature = "cumulative_trapezoid(Tensor y, *, float dx=1, int dim=-1)",
    .traits = FunctionOnly,
    .composite = integrate_evenly<cumsum>,
}};

}  // namespace rushlight::ops
