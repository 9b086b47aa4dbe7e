// Views that cut a tensor into pieces. One node joins all the pieces' gradients, where a view for each would fill a
// whole tensor for each.
#include "ops/splitting.h"

#include <algorithm>

#include "ops/dim_range.h"
#include "ops/joining.h"
#include "ops/subscript.h"
#include "ops/views.h"

namespace rushlight::ops {
namespace {

int64_t length_to_split(const Tensor& input, int64_t dim) {
  check(input.dim() > 0, "cannot split a 0-dim tensor");
  return input.size(dim);
}

Tensors split_at(const Tensor& input, Ints indices, int64_t dim) {
  const int64_t length = length_to_split(input, dim);
  Tensors pieces;
  // The indices need not rise, so the pieces may overlap and are separate slices.
  for (int64_t i = 0; i <= indices.size(); ++i) {
    Subscript key(input);
    for (int64_t before = wrap_dim(dim, input.dim()); before > 0; --before) key.add_slice(0, INT64_MAX, 1);
    key.add_slice(i > 0 ? indices[i - 1] : 0, i < indices.size() ? indices[i] : length, 1);
    pieces.push_back(key.read());
  }
  return pieces;
}

Tensors split_evenly(const Tensor& input, int64_t sections, int64_t dim) {
  const int64_t length = length_to_split(input, dim);
  check(sections > 0, "the number of sections must be larger than 0, but got ", sections);
  Dims sizes(sections, length / sections);
  for (int64_t i = 0; i < length % sections; ++i) ++sizes[i];
  return split_with_sizes.results(input, sizes, dim);
}

/// What hsplit (1), vsplit (0) and dsplit (2) cut. The first also takes vectors.
int64_t named_dim(const Tensor& input, int64_t dim) {
  const int64_t least_rank = dim == 1 ? 1 : std::max<int64_t>(dim + 1, 2);
  check(input.dim() >= least_rank, "expected at least ", least_rank, " dimensions, but the shape is ", input.sizes());
  return std::min(dim, input.dim() - 1);
}

template <int64_t Dim>
Op splitting_equally(const char* signature, const char* doc) {
  return Op({.signature = signature, .doc = doc, .composite = [](const Tensor& input, int64_t sections) {
               const int64_t dim = named_dim(input, Dim);
               check(sections > 0 && input.size(dim) % sections == 0, "dimension ", dim, " of the shape ",
                     input.sizes(), " does not divide into ", sections, " equal sections");
               return split_evenly(input, sections, dim);
             }});
}

template <int64_t Dim>
Op splitting_at(const char* signature) {
  return Op({.signature = signature, .composite = [](const Tensor& input, Ints indices) {
               return split_at(input, indices, named_dim(input, Dim));
             }});
}

/// Laid out as a permuted input is, so that undoing the permutation, and a reshape before it, copies nothing.
Tensor unbind_gradient(const Backward& b, const Tensor& input, int64_t dim) {
  if (input.is_sparse() || input.is_contiguous() || !input.is_dense()) return stack(b.grads(), dim);
  dim = wrap_dim(dim, input.dim());
  Dims order = dims_between(0, input.dim());
  std::ranges::stable_sort(order, std::greater(), [&](int64_t each) { return input.stride(each); });
  Dims back(input.dim());
  Dims within;
  for (int64_t i = 0; i < order.size(); ++i) {
    back[order[i]] = i;
    if (order[i] != dim) within.push_back(order[i] > dim ? order[i] - 1 : order[i]);
  }
  Tensors slices(b.grads());
  for (Tensor& slice : slices) slice = permute(slice, within);
  return permute(stack(slices, back[dim]), back);
}

}  // namespace

const Op split_with_sizes{{
    .signature = "split_with_sizes(Tensor input, int[] split_sizes, int dim=0) -> Tensor[]",
    .doc = "Views of consecutive pieces along dim, of the given sizes.",
    .aliases = "unsafe_split_with_sizes",
    .traits = View,
    .shape =
        [](const Tensor& input, Ints split_sizes, int64_t dim) {
          const int64_t length = length_to_split(input, dim);
          dim = wrap_dim(dim, input.dim());
          Dims sizes(input.sizes());
          Tensors pieces;
          int64_t start = 0;
          for (const int64_t size : split_sizes) {
            if (size < 0 || size > length - start) break;
            sizes[dim] = size;
            pieces.push_back(input.alias(sizes, input.strides(), input.offset() + start * input.strides()[dim]));
            start += size;
          }
          check(pieces.size() == split_sizes.size() && start == length, "the sizes ", split_sizes,
                " must be non-negative and sum to ", length, ", the size of dimension ", dim);
          return pieces;
        },
    .gradient = [](const Backward& b, const Tensor& /*input*/, Ints /*split_sizes*/,
                   int64_t dim) { return cat(b.grads(), dim); },
}};

// The function `split` names its parameters differently, and is in Python.
const Op split{{
    .signature = "split(Tensor input, int split_size, int dim=0) -> Tensor[]",
    .doc = "Views of consecutive pieces along dim, of one size but for a smaller last, or of the listed sizes.",
    .traits = MethodOnly,
    .composite =
        [](const Tensor& input, int64_t split_size, int64_t dim) {
          const int64_t length = length_to_split(input, dim);
          check(split_size > 0 || (split_size == 0 && length == 0), "cannot split a dimension of size ", length,
                " into pieces of size ", split_size);
          Dims sizes(length > 0 ? length / split_size : 0, split_size);
          if (length == 0 || length % split_size != 0) sizes.push_back(length - sizes.size() * split_size);
          return split_with_sizes.results(input, sizes, dim);
        },
}};

const Op split_listed{{
    .signature = "split(Tensor input, int[] split_size, int dim=0) -> Tensor[]",
    .traits = MethodOnly,
    .composite = [](const Tensor& input, Ints sizes,
                    int64_t dim) { return split_with_sizes.results(input, sizes, dim); },
}};

const Op unsafe_split{{
    .signature = "unsafe_split(Tensor input, int split_size, int dim=0) -> Tensor[]",
    .doc = "The same as split, whose pieces are safe to change in place.",
    .composite = [](const Tensor& input, int64_t split_size,
                    int64_t dim) { return split.results(input, split_size, dim); },
}};

const Op chunk{{
    .signature = "chunk(Tensor input, int chunks, int dim=0) -> Tensor[]",
    .doc = "Views of at most chunks pieces along dim, of one size but for a smaller last.",
    .aliases = "unsafe_chunk",
    .composite =
        [](const Tensor& input, int64_t chunks, int64_t dim) {
          const int64_t length = length_to_split(input, dim);
          check(chunks > 0, "the number of chunks must be greater than 0, but got ", chunks);
          return length == 0 ? split_evenly(input, chunks, dim) : split.results(input, (length - 1) / chunks + 1, dim);
        },
}};

const Op tensor_split_by_tensor{{
    .signature = "tensor_split(Tensor input, Tensor tensor_indices_or_sections, int dim=0) -> Tensor[]",
    .doc = "Views of pieces along dim: a number of nearly equal sections, or the stretches between indices.",
    .traits = CrossesDevices,
    .composite =
        [](const Tensor& input, const Tensor& places, int64_t dim) {
          check(places.dtype() == DType::Int64 && places.dim() <= 1, "expected an int64 scalar or vector, but got ",
                places.dtype(), " of shape ", places.sizes());
          if (places.dim() == 0) return split_evenly(input, places.item().to<int64_t>(), dim);
          Dims indices;
          for (const Tensor& place : unbind.results(places)) indices.push_back(place.item().to<int64_t>());
          return split_at(input, indices, dim);
        },
}};

const Op tensor_split_evenly{{
    .signature = "tensor_split(Tensor input, int sections, int dim=0) -> Tensor[]",
    .composite = split_evenly,
}};

const Op tensor_split_at{{
    .signature = "tensor_split(Tensor input, int[] indices, int dim=0) -> Tensor[]",
    .composite = split_at,
}};

const Op hsplit_equally = splitting_equally<1>(
    "hsplit(Tensor input, int sections) -> Tensor[]",
    "tensor_split along dimension 1, or along a vector. A number of sections must divide the size.");
const Op hsplit_at = splitting_at<1>("hsplit(Tensor input, int[] indices) -> Tensor[]");

const Op vsplit_equally =
    splitting_equally<0>("vsplit(Tensor input, int sections) -> Tensor[]",
                         "tensor_split along dimension 0. A number of sections must divide the size.");
const Op vsplit_at = splitting_at<0>("vsplit(Tensor input, int[] indices) -> Tensor[]");

const Op dsplit_equally =
    splitting_equally<2>("dsplit(Tensor input, int sections) -> Tensor[]",
                         "tensor_split along dimension 2. A number of sections must divide the size.");
const Op dsplit_at = splitting_at<2>("dsplit(Tensor input, int[] indices) -> Tensor[]");

const Op unbind{{
    .signature = "unbind(Tensor input, int dim=0) -> Tensor[]",
    .doc = "Views of all the slices along dim, without that dimension.",
    .traits = View,
    .shape =
        [](const Tensor& input, int64_t dim) {
          check<ErrorKind::Index>(input.dim() > 0, "a 0-dim tensor has no dimension ", dim);
          dim = wrap_dim(dim, input.dim());
          Dims sizes(input.sizes());
          Dims strides(input.strides());
          sizes.erase(dim);
          strides.erase(dim);
          Tensors slices;
          slices.reserve(input.sizes()[dim]);
          for (int64_t i = 0; i < input.sizes()[dim]; ++i) {
            slices.push_back(input.alias(sizes, strides, input.offset() + i * input.strides()[dim]));
          }
          return slices;
        },
    .gradient = unbind_gradient,
}};

}  // namespace rushlight::ops
