// Reductions that add, multiply or count.
#include "ops/sum.h"

#include "ops/arithmetic.h"
#include "ops/complex.h"
#include "ops/flops.h"
#include "ops/logic.h"
#include "ops/nansum.h"
#include "ops/precision.h"
#include "ops/reshape.h"
#include "ops/views.h"

namespace rushlight::ops {
namespace {

Tensor empty_total(const Tensor& input, Ints dim, bool keepdim, std::optional<DType> dtype) {
  return empty_reduced(input, DimSet::or_all(dim, input.dim()), keepdim, total_dtype(input, dtype));
}

Tensor spread(const Tensor& grad, const Tensor& input, Ints dim) {
  return expand(restore_dims(grad, input.sizes(), DimSet::or_all(dim, input.dim())), input.sizes());
}

/// Multiplies the halves of `dim` until one element is left. With no division, gradients of every order are right
/// even where elements are zero.
Tensor product_by_halves(const Tensor& x, int64_t dim) {
  const int64_t size = x.size(dim);
  if (size <= 1) return size == 1 ? sum(x, dim, true) : sum(x, dim, true) + 1;
  const Tensor even = product_by_halves(narrow(x, dim, 0, size / 2) * narrow(x, dim, size / 2, size / 2), dim);
  return size % 2 == 0 ? even : even * narrow(x, dim, size - 1, 1);
}

/// A dtype converts the input first, so a real one drops the imaginary part.
template <const Op& Total>
Tensor total_of_parts(const Tensor& input, Ints dim, bool keepdim, std::optional<DType> dtype) {
  const Tensor x = in_dtype(input, dtype);
  if (!is_complex(x.dtype())) return Total(x, dim, keepdim, dtype);
  const DimSet reduced = DimSet::or_all(dim, x.dim());
  // The two parts are a last dimension that stays, so memory is read once. A 0-d tensor gets one to reduce.
  const Tensor parts = view_as_real(x.dim() > 0 ? x : unsqueeze(x, 0));
  Dims dims;
  for (int64_t d = 0; d < parts.dim() - 1; ++d) {
    if (x.dim() == 0 || reduced.contains(d)) dims.push_back(d);
  }
  const Tensor totals = Total(parts, dims, keepdim && x.dim() > 0);
  return complex(select(totals, -1, 0), select(totals, -1, 1));
}

Tensor empty_verdict(const Tensor& input, std::optional<Ints> dim, bool keepdim) {
  return empty_reduced(input, tested_dims(dim, input.dim()), keepdim,
                       input.dtype() == DType::UInt8 ? DType::UInt8 : DType::Bool);
}

}  // namespace

Dims reduced_shape(Ints sizes, DimSet dims, bool keepdim) {
  Dims shape;
  for (int64_t dim = 0; dim < sizes.size(); ++dim) {
    if (!dims.contains(dim) || keepdim) shape.push_back(dims.contains(dim) ? 1 : sizes[dim]);
  }
  return shape;
}

int64_t reduced_length(Ints sizes, DimSet dims) {
  int64_t length = 1;
  for (int64_t dim = 0; dim < sizes.size(); ++dim) length *= dims.contains(dim) ? sizes[dim] : 1;
  return length;
}

Tensor empty_reduced(const Tensor& input, DimSet dims, bool keepdim, DType dtype) {
  return Tensor::empty(reduced_shape(input.sizes(), dims, keepdim), dtype, input.device());
}

Tensor restore_dims(const Tensor& reduced, Ints input_sizes, DimSet dims) {
  return reduced.dim() == input_sizes.size() ? reduced : view(reduced, reduced_shape(input_sizes, dims, true));
}

DType total_dtype(const Tensor& input, std::optional<DType> dtype) {
  return dtype.value_or(is_inexact(input.dtype()) ? input.dtype() : DType::Int64);
}

const Op sum{{
    .signature = "sum(Tensor input, int[]? dim=None, bool keepdim=False, *, dtype? dtype=None)",
    .doc = "The sum over the given dimensions, or over all. Integers and bools add up in int64.",
    .traits = CastsFloat32OnGpu,
    .shape = empty_total,
    .gradient = spread,
    .on_complex = total_of_parts<sum>,
    .flops = flops::per_element<1>,
}};

const Op sum_to_size{{
    .signature = "sum_to_size(Tensor input, int... size)",
    .doc = "Sums over the dimensions along which size was broadcast to this tensor's shape.",
    .traits = MethodOnly,
    .composite =
        [](const Tensor& input, Ints size) {
          check(broadcasts_to(size, input.sizes()), "the size ", size, " does not broadcast to ", input.sizes());
          const int64_t leading = input.dim() - size.size();
          Dims dims;
          for (int64_t dim = 0; dim < input.dim(); ++dim) {
            if (dim < leading || size[dim - leading] != input.size(dim)) dims.push_back(dim);
          }
          if (dims.empty() && input.dim() > 0) return input;
          const bool keepdim = dims.size() > leading;
          const Tensor total = sum(input, dims, keepdim);
          return total.sizes() == size ? total : view(total, size);
        },
}};

const Op mean{{
    .signature = "mean(Tensor input, int[]? dim=None, bool keepdim=False, *, dtype? dtype=None)",
    .doc = "The average over the given dimensions, or over all.",
    .shape =
        [](const Tensor& input, Ints dim, bool keepdim, std::optional<DType> dtype) {
          const DType result = dtype.value_or(input.dtype());
          check(is_inexact(result), "expected a floating-point dtype, but got ", result,
                ". Convert the input, or pass a floating-point dtype.");
          return empty_reduced(input, DimSet::or_all(dim, input.dim()), keepdim, result);
        },
    .gradient =
        [](const Tensor& grad, const Tensor& input, Ints dim) {
          const int64_t length = reduced_length(input.sizes(), DimSet::or_all(dim, input.dim()));
          return spread(length > 1 ? grad / length : grad, input, dim);
        },
    .on_complex = total_of_parts<mean>,
    .flops = flops::per_element<1>,
}};

const Op nanmean{{
    .signature = "nanmean(Tensor input, int[]? dim=None, bool keepdim=False, *, dtype? dtype=None)",
    .doc = "The average of the elements that are not NaN.",
    .composite =
        [](const Tensor& input, Ints dim, bool keepdim, std::optional<DType> given) {
          const DType dtype = given.value_or(input.dtype());
          check(is_inexact(input.dtype()) && is_inexact(dtype), "expected floating-point dtypes, but got ",
                input.dtype(), " for the input and ", dtype, " for the result");
          const Tensor total = nansum(input, dim, keepdim, compute_dtype(dtype));
          return in_dtype(total / sum(eq(input, input), dim, keepdim), dtype);
        },
}};

const Op prod{{
    .signature = "prod(Tensor input, int? dim=None, bool keepdim=False, *, dtype? dtype=None)",
    .doc = "The product along a dimension, or of all elements. Integers and bools multiply in int64.",
    .traits = CastsFloat32,
    .shape = empty_total,
    .composite =
        [](const Tensor& input, Ints dim, bool keepdim, std::optional<DType> given) {
          const DType dtype = total_dtype(input, given);
          const Tensor x = widened(in_dtype(input, dtype));
          const Tensor total = dim.empty() ? product_by_halves(flatten(x), 0) : product_by_halves(x, dim[0]);
          const Dims shape = reduced_shape(input.sizes(), DimSet::or_all(dim, input.dim()), keepdim);
          // A copy, so that the result is no view, as it is not when the kernel runs.
          return to_copy(reshape(total, shape), dtype, std::nullopt, MemoryFormat::Contiguous);
        },
}};

const Op count_nonzero{{
    .signature = "count_nonzero(Tensor input, int[]? dim=None)",
    .doc = "How many elements are not zero, over the given dimensions or over all.",
    .traits = NoGradient,
    .shape = [](const Tensor& input,
                Ints dim) { return empty_reduced(input, DimSet::or_all(dim, input.dim()), false, DType::Int64); },
    .on_complex = [](const Tensor& input, const Value& dim) { return count_nonzero(ne(input, 0), dim); },
}};

const Op any{{
    .signature = "any(Tensor input, int[]? dim=None, bool keepdim=False)",
    .doc = "Whether some element is not zero. The result is bool, except that uint8 stays uint8.",
    .traits = NoGradient,
    .shape = empty_verdict,
    .on_complex = [](const Tensor& input, const Value& dim, bool keepdim) { return any(ne(input, 0), dim, keepdim); },
}};

const Op all{{
    .signature = "all(Tensor input, int[]? dim=None, bool keepdim=False)",
    .doc = "Whether no element is zero. The result is bool, except that uint8 stays uint8.",
    .traits = NoGradient,
    .shape = empty_verdict,
    .on_complex = [](const Tensor& input, const Value& dim, bool keepdim) { return all(ne(input, 0), dim, keepdim); },
}};

}  // namespace rushlight::ops
