// Views without aliasing: a copy of what a view sees, or a copy of the whole in which that part is replaced.
#include "dispatch/call.h"
#include "ops/copy.h"
#include "ops/reshape.h"
#include "ops/splitting.h"
#include "ops/strided.h"
#include "ops/subscript.h"
#include "ops/views.h"

namespace rushlight::ops {
namespace {

using OptionalInt = std::optional<int64_t>;

constexpr const char* kCopyDoc = "A contiguous copy of what the view of the same name gives.";

Tensor dense_copy(const Tensor& tensor) { return clone(tensor, MemoryFormat::Contiguous); }

Tensors copies_of(const Op& op, Args args) {
  Tensors results = call(op, args);
  for (Tensor& result : results) result = dense_copy(result);
  return results;
}

/// `signature` has the parameters of `Viewer`.
template <const Op& Viewer>
Op copying(const char* signature) {
  return Op({.signature = signature, .doc = kCopyDoc, .traits = FunctionOnly, .composite = [](Args args) {
               return copies_of(Viewer, args);
             }});
}

Tensor sliced(const Tensor& input, int64_t dim, OptionalInt start, OptionalInt end, int64_t step) {
  check<ErrorKind::Index>(input.dim() > 0, "cannot slice a 0-dim tensor");
  check(step > 0, "the step must be greater than 0, but got ", step);
  Subscript key(input);
  for (int64_t before = wrap_dim(dim, input.dim()); before > 0; --before) key.add_slice(0, INT64_MAX, 1);
  key.add_slice(start.value_or(0), end.value_or(INT64_MAX), step);
  return key.read();
}

/// Returns `whole`, after writing `src` to `part`, a view of it.
Tensor replaced(const Tensor& whole, const Tensor& part, const Tensor& src) {
  check(part.sizes() == src.sizes(), "expected src to have the shape ", part.sizes(),
        " of the part that it replaces, but got ", src.sizes());
  copy.in_place(part, src);
  return whole;
}

}  // namespace

const Op as_strided_copy =
    copying<as_strided>("as_strided_copy(Tensor input, int[] size, int[] stride, int? storage_offset=None)");
const Op detach_copy = copying<detach>("detach_copy(Tensor input)");
const Op diagonal_copy = copying<diagonal>("diagonal_copy(Tensor input, int offset=0, int dim1=0, int dim2=1)");
const Op expand_copy = copying<expand>("expand_copy(Tensor input, int[] size)");
const Op permute_copy = copying<permute>("permute_copy(Tensor input, int[] dims)");
const Op select_copy = copying<select>("select_copy(Tensor input, int dim, int index)");
const Op split_copy = copying<split>("split_copy(Tensor input, int split_size, int dim=0) -> Tensor[]");
const Op split_with_sizes_copy =
    copying<split_with_sizes>("split_with_sizes_copy(Tensor input, int[] split_sizes, int dim=0) -> Tensor[]");
const Op t_copy = copying<t>("t_copy(Tensor input)");
const Op transpose_copy = copying<transpose>("transpose_copy(Tensor input, int dim0, int dim1)");
const Op unbind_copy = copying<unbind>("unbind_copy(Tensor input, int dim=0) -> Tensor[]");
const Op unfold_copy = copying<unfold>("unfold_copy(Tensor input, int dimension, int size, int step)");
const Op unsqueeze_copy = copying<unsqueeze>("unsqueeze_copy(Tensor input, int dim)");

const Op alias_copy{{
    .signature = "alias_copy(Tensor input)",
    .doc = "A contiguous copy.",
    .traits = FunctionOnly,
    .composite = dense_copy,
}};

const Op narrow_copy{{
    .signature = "narrow_copy(Tensor input, int dim, int start, int length)",
    .doc = kCopyDoc,
    .composite =
        [](const Tensor& input, int64_t dim, int64_t start, int64_t length) {
          check(dim < input.dim(), "the shape ", input.sizes(), " has no dimension ", dim);
          return dense_copy(narrow(input, dim, start, length));
        },
}};

const Op squeeze_copy{{
    .signature = "squeeze_copy(Tensor input, int[]? dim=None)",
    .doc = kCopyDoc,
    .traits = FunctionOnly,
    .composite =
        [](const Tensor& input, std::optional<Ints> dim) {
          Dims all;
          for (int64_t i = 0; i < input.dim(); ++i) all.push_back(i);
          return dense_copy(squeeze(input, dim.value_or(all)));
        },
}};

const Op slice_copy{{
    .signature = "slice_copy(Tensor input, int dim=0, int? start=None, int? end=None, int step=1)",
    .doc = "A contiguous copy of the slice start:end:step along dim.",
    .traits = FunctionOnly,
    .composite = [](const Tensor& input, int64_t dim, OptionalInt start, OptionalInt end,
                    int64_t step) { return dense_copy(sliced(input, dim, start, end, step)); },
}};

const Op select_scatter{{
    .signature = "select_scatter(Tensor input, Tensor src, int dim, int index)",
    .doc = "A copy of input with src in place of what select gives.",
    .composite =
        [](const Tensor& input, const Tensor& src, int64_t dim, int64_t index) {
          const Tensor result = clone(input);
          return replaced(result, select(result, dim, index), src);
        },
}};

const Op slice_scatter{{
    .signature = "slice_scatter(Tensor input, Tensor src, int dim=0, int? start=None, int? end=None, int step=1)",
    .doc = "A copy of input with src in place of the slice start:end:step along dim.",
    .composite =
        [](const Tensor& input, const Tensor& src, int64_t dim, OptionalInt start, OptionalInt end, int64_t step) {
          const Tensor result = clone(input);
          return replaced(result, sliced(result, dim, start, end, step), src);
        },
}};

const Op diagonal_scatter{{
    .signature = "diagonal_scatter(Tensor input, Tensor src, int offset=0, int dim1=0, int dim2=1)",
    .doc = "A copy of input with src in place of what diagonal gives.",
    .composite =
        [](const Tensor& input, const Tensor& src, int64_t offset, int64_t dim1, int64_t dim2) {
          const Tensor result = clone(input);
          return replaced(result, diagonal(result, offset, dim1, dim2), src);
        },
}};

}  // namespace rushlight::ops
