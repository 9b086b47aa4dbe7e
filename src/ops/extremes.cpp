// The largest and smallest elements, and where they are.
#include "ops/extremes.h"

#include "ops/arithmetic.h"
#include "ops/creation.h"
#include "ops/gather.h"
#include "ops/logic.h"
#include "ops/sum.h"

namespace rushlight::ops {
namespace {

template <ErrorKind WithoutDims>
void check_has_extreme(const Tensor& input, Ints dims) {
  check_is_ordered(input.dtype());
  check<WithoutDims>(!dims.empty() || input.numel() > 0, "the shape ", input.sizes(),
                     " has no elements to choose from. Pass a dim of non-zero size.");
  for (const int64_t dim : dims) check_has_choices(input, dim);
}

Tensor empty_extreme(const Tensor& input, Ints dim, bool keepdim) {
  check_has_extreme<ErrorKind::Runtime>(input, dim);
  return empty_reduced(input, DimSet::or_all(dim, input.dim()), keepdim, input.dtype());
}

Tensor empty_overall_extreme(const Tensor& input) { return empty_extreme(input, {}, false); }

Tensor empty_position(const Tensor& input, std::optional<int64_t> dim, bool keepdim) {
  check(input.dtype() != DType::Bool, "bool is not supported. Convert the input to an integer dtype.");
  check_has_extreme<ErrorKind::Index>(input, dim ? Ints(&*dim, 1) : Ints());
  return empty_reduced(input, one_or_all(dim, input.dim()), keepdim, DType::Int64);
}

Tensors empty_extreme_and_position(const Tensor& input, int64_t dim, bool keepdim) {
  const Tensor values = empty_extreme(input, {dim}, keepdim);
  return {values, Tensor::empty(values.sizes(), DType::Int64, input.device())};
}

Tensor share_among_ties(const Backward& b, const Tensor& input, Ints dim) {
  const DimSet dims = DimSet::or_all(dim, input.dim());
  const Tensor is_extreme = eq(input, restore_dims(b.result(), input.sizes(), dims));
  return restore_dims(b.grad(), input.sizes(), dims) / sum(is_extreme, dim, true) * is_extreme;
}

/// Unlike those of `amax`, the NaNs that `max` finds count as ties.
Tensor share_among_all_ties(const Backward& b, const Tensor& input) {
  const Tensor is_extreme = bitwise_or(eq(input, b.result()), isnan(input));
  return where(is_extreme, b.grad() / sum(is_extreme), 0);
}

}  // namespace

void check_is_ordered(DType dtype) {
  check<ErrorKind::NotImplemented>(dtype != DType::UInt64, "not implemented for ", dtype);
}

void check_has_choices(const Tensor& input, int64_t dim) {
  check<ErrorKind::Index>(input.size(dim) > 0, "dimension ", dim, " of the shape ", input.sizes(),
                          " has no elements to choose from");
}

Tensor give_to_chosen(const Backward& b, const Tensor& input, int64_t dim) {
  if (input.dim() == 0) return b.grad();
  const DimSet dims({dim}, input.dim());
  Tensor whole = zeros(input.sizes(), b.grad().dtype(), b.grad().device());
  scatter.in_place(whole, dim, restore_dims(b.result(1), input.sizes(), dims),
                   restore_dims(b.grad(), input.sizes(), dims));
  return whole;
}

const Op amax{{
    .signature = "amax(Tensor input, int[]? dim=(), bool keepdim=False)",
    .doc = "The largest element over the given dimensions, or over all. Ties share the gradient.",
    .shape = empty_extreme,
    .saves = "input, result",
    .gradient = share_among_ties,
}};

const Op amin{{
    .signature = "amin(Tensor input, int[]? dim=(), bool keepdim=False)",
    .doc = "The smallest element over the given dimensions, or over all. Ties share the gradient.",
    .shape = empty_extreme,
    .saves = "input, result",
    .gradient = share_among_ties,
}};

const Op aminmax{{
    .signature = "aminmax(Tensor input, *, int? dim=None, bool keepdim=False) -> (min, max)",
    .doc = "The smallest and the largest element along a dimension, or of all.",
    .traits = ExactOut,
    .shape = [](const Tensor& input, Ints dim, bool keepdim) -> Tensors {
      return {empty_extreme(input, dim, keepdim), empty_extreme(input, dim, keepdim)};
    },
    .composite = [](const Tensor& input, const Value& dim, bool keepdim) -> Tensors {
      return {amin(input, dim, keepdim), amax(input, dim, keepdim)};
    },
}};

const Op argmax{{
    .signature = "argmax(Tensor input, int? dim=None, bool keepdim=False)",
    .doc = "The index of the first NaN, or else of the first largest element. Without dim, in the flattened input.",
    .traits = NoGradient | ExactOut,
    .shape = empty_position,
}};

const Op argmin{{
    .signature = "argmin(Tensor input, int? dim=None, bool keepdim=False)",
    .doc = "The index of the first NaN, or else of the first smallest element. Without dim, in the flattened input.",
    .traits = NoGradient | ExactOut,
    .shape = empty_position,
}};

const Op max{{
    .signature = "max(Tensor input)",
    .doc = "The largest element, or NaN if there is one.",
    .shape = empty_overall_extreme,
    .saves = "input, result",
    .gradient = share_among_all_ties,
}};

const Op min{{
    .signature = "min(Tensor input)",
    .doc = "The smallest element, or NaN if there is one.",
    .shape = empty_overall_extreme,
    .saves = "input, result",
    .gradient = share_among_all_ties,
}};

// These come before the forms with `dim`, which would take an integer tensor of one element for a dimension.
const Op max_of_pair{{
    .signature = "max(Tensor input, Tensor other)",
    .doc = "The same as maximum.",
    .composite = [](const Tensor& input, const Tensor& other) { return maximum(input, other); },
}};

const Op min_of_pair{{
    .signature = "min(Tensor input, Tensor other)",
    .doc = "The same as minimum.",
    .composite = [](const Tensor& input, const Tensor& other) { return minimum(input, other); },
}};

const Op max_along{{
    .signature = "max(Tensor input, int dim, bool keepdim=False) -> (values, indices)",
    .doc = "The largest elements along a dimension, and their indices. The first of a tie gets the gradient.",
    .traits = FirstResultOnly | ExactOut,
    .shape = empty_extreme_and_position,
    .saves = "indices",
    .gradient = give_to_chosen,
}};

const Op min_along{{
    .signature = "min(Tensor input, int dim, bool keepdim=False) -> (values, indices)",
    .doc = "The smallest elements along a dimension, and their indices. The first of a tie gets the gradient.",
    .traits = FirstResultOnly | ExactOut,
    .shape = empty_extreme_and_position,
    .saves = "indices",
    .gradient = give_to_chosen,
}};

}  // namespace rushlight::ops
