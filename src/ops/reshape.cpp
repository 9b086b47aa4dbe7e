// Operators that change the shape and keep the order of the elements.
#include "ops/reshape.h"

namespace rushlight::ops {
namespace {

/// Replaces a size of -1 with the one that gives `numel` elements.
Dims infer_shape(Ints given, int64_t numel) {
  Dims shape(given);
  int64_t* unknown = nullptr;
  for (int64_t& size : shape) {
    if (size != -1) continue;
    check(unknown == nullptr, "only one dimension can be inferred, but the shape is ", given);
    unknown = &size;
    size = 1;
  }
  const int64_t known = checked_numel(shape);
  const bool fits = unknown != nullptr && known > 0 ? numel % known == 0 : numel == known;
  check(fits, "the shape ", given, " is invalid for input of size ", numel);
  if (unknown != nullptr) {
    check(known > 0, "the -1 in the shape ", given, " is ambiguous for a tensor of 0 elements");
    *unknown = numel / known;
  }
  return shape;
}

/// The strides that see the input's elements in `shape`, if there are any.
std::optional<Dims> strides_as(const Tensor& input, Ints shape) {
  if (input.sizes() == shape && input.numel() == 0) return Dims(input.strides());
  if (input.numel() == 0 || input.dim() == 0) return contiguous_strides(shape);
  // From the inside out, the input falls into runs of evenly spaced elements. No new dimension may straddle two runs.
  Dims strides(shape.size());
  int64_t next = shape.size() - 1;
  for (int64_t dim = input.dim() - 1; dim >= 0;) {
    const int64_t step = input.strides()[dim];
    int64_t length = input.sizes()[dim--];
    while (dim >= 0 && (input.sizes()[dim] == 1 || input.strides()[dim] == length * step))
      length *= input.sizes()[dim--];
    int64_t covered = 1;
    for (; next >= 0 && (covered < length || shape[next] == 1); --next) {
      strides[next] = covered * step;
      covered *= shape[next];
    }
    if (covered != length) return std::nullopt;
  }
  return strides;
}

Tensor reshape_back(const Tensor& grad, const Tensor& input) { return reshape(grad, input.sizes()); }

Tensor without_unit_dims(const Tensor& input, DimSet dims) {
  Dims sizes;
  Dims strides;
  for (int64_t dim = 0; dim < input.dim(); ++dim) {
    if (input.sizes()[dim] == 1 && dims.contains(dim)) continue;
    sizes.push_back(input.sizes()[dim]);
    strides.push_back(input.strides()[dim]);
  }
  return input.alias(sizes, strides, input.offset());
}

}  // namespace

const Op view{{
    .signature = "view(Tensor input, int... size)",
    .doc = "The same memory in another shape, in which one size may be -1. Raises if that needs a copy.",
    .traits = View | MethodOnly,
    .shape =
        [](const Tensor& input, Ints size) {
          const Dims shape = infer_shape(size, input.numel());
          const std::optional<Dims> strides = strides_as(input, shape);
          if (!strides) {
            fail("the view size ", shape, " is not compatible with a tensor of shape ", input.sizes(), " and strides ",
                 input.strides(), ". Use reshape, which copies when it must.");
          }
          return input.alias(shape, *strides, input.offset());
        },
    .gradient = reshape_back,
}};

const Op view_dtype{{
    .signature = "view(Tensor input, dtype dtype)",
    .doc = "The same bytes read as another dtype.",
    .traits = View | NoGradient | MethodOnly,
    .shape =
        [](const Tensor& input, DType dtype) {
          Dims sizes(input.sizes());
          Dims strides(input.strides());
          const auto rescaled = [&](int64_t count) {
            check(count * input.itemsize() % itemsize(dtype) == 0, "a ", input.dtype(), " tensor of shape ",
                  input.sizes(), ", strides ", input.strides(), " and offset ", input.offset(),
                  " does not divide into elements of ", dtype);
            return count * input.itemsize() / itemsize(dtype);
          };
          if (itemsize(dtype) != input.itemsize()) {
            check(input.dim() > 0 && strides.back() == 1, "viewing ", input.dtype(), " as ", dtype,
                  " needs a last dimension with stride 1, but the strides are ", input.strides());
            sizes.back() = rescaled(sizes.back());
            for (int64_t dim = 0; dim + 1 < input.dim(); ++dim) strides[dim] = rescaled(strides[dim]);
            // A hidden layout is in terms of the old elements.
            if (input.storage().layout()) input.storage().address();
          }
          Tensor result = input.alias(sizes, strides, rescaled(input.offset()));
          result.impl()->dtype = dtype;
          return result;
        },
}};

// Not a view of a clone, which would be subject to the rules for views although nobody else can reach its base.
const Op reshaped_copy{{
    .signature = "_reshaped_copy(Tensor input, int[] shape)",
    .doc = "A contiguous copy of the elements in another shape.",
    .traits = Internal | Complex,
    .shape = [](const Tensor& input,
                Ints shape) { return Tensor::empty(infer_shape(shape, input.numel()), input.dtype(), input.device()); },
    .gradient = reshape_back,
}};

const Op view_copy{{
    .signature = "view_copy(Tensor input, int[] size)",
    .doc = "A contiguous copy of the elements in another shape, or of the bytes as another dtype.",
    .traits = FunctionOnly,
    .composite = [](const Tensor& input, Ints size) { return reshaped_copy(input, size); },
}};

const Op view_dtype_copy{{
    .signature = "view_copy(Tensor input, dtype dtype)",
    .traits = FunctionOnly,
    .composite =
        [](const Tensor& input, DType dtype) {
          const Tensor reread = view_dtype(input, dtype);
          return reshaped_copy(reread, reread.sizes());
        },
}};

const Op reshape{{
    .signature = "reshape(Tensor input, int... shape)",
    .doc = "The same elements in another shape, in which one size may be -1: a view if possible, or else a copy.",
    .composite =
        [](const Tensor& input, Ints shape) {
          const bool can_view = input.is_contiguous() || strides_as(input, infer_shape(shape, input.numel()));
          return can_view ? view(input, shape) : reshaped_copy(input, shape);
        },
}};

const Op view_as{{
    .signature = "view_as(Tensor input, Tensor other)",
    .doc = "A view in other's shape.",
    .traits = MethodOnly | CrossesDevices,
    .composite = [](const Tensor& input, const Tensor& other) { return view(input, other.sizes()); },
}};

const Op reshape_as{{
    .signature = "reshape_as(Tensor input, Tensor other)",
    .doc = "The same elements in other's shape.",
    .traits = MethodOnly | CrossesDevices,
    .composite = [](const Tensor& input, const Tensor& other) { return reshape(input, other.sizes()); },
}};

const Op flatten{{
    .signature = "flatten(Tensor input, int start_dim=0, int end_dim=-1)",
    .doc = "Merges the dimensions from start_dim to end_dim into one.",
    .composite =
        [](const Tensor& input, int64_t start_dim, int64_t end_dim) {
          const int64_t first = wrap_dim(start_dim, input.dim());
          const int64_t last = wrap_dim(end_dim, input.dim());
          check(first <= last, "start_dim ", start_dim, " cannot come after end_dim ", end_dim);
          if (input.dim() == 0) return view(input, 1);
          if (first == last) return input;
          Dims shape(input.sizes().first(first));
          shape.push_back(product(input.sizes().first(last + 1).from(first)));
          shape.extend(input.sizes().from(last + 1));
          return (input.is_contiguous() && !input.is_sparse() ? view : reshape)(input, shape);
        },
}};

const Op ravel{{
    .signature = "ravel(Tensor input)",
    .doc = "The elements as a contiguous vector: a view if the tensor is contiguous, or else a copy.",
    .composite =
        [](const Tensor& input) { return (input.is_contiguous() ? view : reshaped_copy)(input, input.numel()); },
}};

const Op unflatten{{
    .signature = "unflatten(Tensor input, int dim, int[] sizes)",
    .doc = "Splits one dimension into several.",
    .composite =
        [](const Tensor& input, int64_t dim, Ints sizes) {
          check(!sizes.empty() && input.dim() > 0, "cannot split a dimension of the shape ", input.sizes(), " into ",
                sizes);
          dim = wrap_dim(dim, input.dim());
          Dims shape(input.sizes().first(dim));
          shape.extend(infer_shape(sizes, input.size(dim)));
          shape.extend(input.sizes().from(dim + 1));
          return view(input, shape);
        },
}};

const Op squeeze{{
    .signature = "squeeze(Tensor input, int... dim)",
    .doc = "Removes those of the given dimensions that have size 1; without dim, all that do.",
    .traits = View | InPlace,
    .shape = [](const Tensor& input, Ints dim) { return without_unit_dims(input, DimSet(dim, input.dim())); },
    .gradient = reshape_back,
}};

const Op squeeze_all{{
    .signature = "squeeze(Tensor input)",
    .traits = View | InPlace,
    .shape = [](const Tensor& input) { return without_unit_dims(input, DimSet::or_all({}, input.dim())); },
    .gradient = reshape_back,
}};

const Op unsqueeze{{
    .signature = "unsqueeze(Tensor input, int dim)",
    .doc = "Inserts a dimension of size 1.",
    .traits = View | InPlace,
    .shape =
        [](const Tensor& input, int64_t dim) {
          dim = wrap_dim(dim, input.dim() + 1);
          Dims sizes(input.sizes());
          Dims strides(input.strides());
          strides.insert(dim, dim < input.dim() ? sizes[dim] * strides[dim] : 1);
          sizes.insert(dim, 1);
          return input.alias(sizes, strides, input.offset());
        },
    .gradient = reshape_back,
}};

}  // namespace rushlight::ops
