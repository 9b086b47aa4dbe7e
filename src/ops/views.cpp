// Views that reorder, repeat or cut dimensions.
#include "ops/views.h"

#include "dispatch/call.h"
#include "ops/copy.h"
#include "ops/creation.h"

namespace rushlight::ops {
namespace {

Tensor swapped(const Tensor& input, int64_t dim0, int64_t dim1) {
  dim0 = wrap_dim(dim0, input.dim());
  dim1 = wrap_dim(dim1, input.dim());
  if (dim0 == dim1) return input.alias();
  Dims sizes(input.sizes());
  Dims strides(input.strides());
  std::swap(sizes[dim0], sizes[dim1]);
  std::swap(strides[dim0], strides[dim1]);
  return input.alias(sizes, strides, input.offset());
}

}  // namespace

Tensor scatter_back(const Op& op, const Tensor& grad, Args args) {
  Tensor whole = zeros(args[0].tensor().sizes(), grad.dtype(), grad.device());
  Values on_whole(args);
  on_whole[0] = whole;
  copy.in_place(call(op, on_whole)[0], grad);
  return whole;
}

const Op detach{{
    .signature = "detach(Tensor input)",
    .doc = "The same memory, cut off from the graph.",
    .traits = View | NoGradient,
    .shape = [](const Tensor& input) { return input.alias(); },
}};

const Op permute{{
    .signature = "permute(Tensor input, int... dims)",
    .doc = "A view with the dimensions in the given order.",
    .traits = View,
    .shape =
        [](const Tensor& input, Ints dims) {
          check(dims.size() == input.dim(), "the order ", dims, " does not name each dimension of the shape ",
                input.sizes());
          [[maybe_unused]] const DimSet distinct(dims, input.dim());
          Dims sizes;
          Dims strides;
          for (const int64_t dim : dims) {
            sizes.push_back(input.size(dim));
            strides.push_back(input.stride(dim));
          }
          return input.alias(sizes, strides, input.offset());
        },
    .gradient =
        [](const Tensor& grad, const Tensor& /*input*/, Ints dims) {
          Dims inverse(dims.size());
          for (int64_t i = 0; i < dims.size(); ++i) inverse[wrap_dim(dims[i], dims.size())] = i;
          return permute(grad, inverse);
        },
}};

const Op transpose{{
    .signature = "transpose(Tensor input, int dim0, int dim1)",
    .doc = "A view with two dimensions swapped.",
    .aliases = "swapaxes, swapdims",
    .traits = View | InPlace,
    .shape = swapped,
    .gradient = [](const Tensor& grad, const Tensor& /*input*/, int64_t dim0,
                   int64_t dim1) { return transpose(grad, dim0, dim1); },
}};

const Op t{{
    .signature = "t(Tensor input)",
    .doc = "The transpose of a matrix. Tensors of lower rank stay as they are.",
    .traits = View | InPlace,
    .shape =
        [](const Tensor& input) {
          check(input.dim() <= 2, "expected at most 2 dimensions, but the shape is ", input.sizes());
          return swapped(input, 0, -1);
        },
    .gradient = [](const Tensor& grad) { return t(grad); },
}};

const Op expand{{
    .signature = "expand(Tensor input, int... size)",
    .doc = "A view that repeats dimensions of size 1 and adds leading ones. A size of -1 keeps the dimension.",
    .traits = View | MethodOnly,
    .shape =
        [](const Tensor& input, Ints size) {
          const int64_t leading = size.size() - input.dim();
          Dims sizes(size);
          Dims strides(size.size(), 0);
          check(leading >= 0, "cannot expand the shape ", input.sizes(), " to ", size, ", which has fewer dimensions");
          for (int64_t dim = 0; dim < input.dim(); ++dim) {
            int64_t& wanted = sizes[leading + dim];
            if (wanted == -1) wanted = input.sizes()[dim];
            check(wanted == input.sizes()[dim] || input.sizes()[dim] == 1, "cannot expand the shape ", input.sizes(),
                  " to ", size, ": the expanded size must match the existing one at dimension ", leading + dim);
            if (wanted == input.sizes()[dim]) strides[leading + dim] = input.strides()[dim];
          }
          checked_numel(sizes);
          for (int64_t dim = leading - 1; dim >= 0 && input.dim() > 0; --dim) {
            if (sizes[dim] == 1) strides[dim] = sizes[dim + 1] * strides[dim + 1];
          }
          return input.alias(sizes, strides, input.offset());
        },
    .gradient = [](const Tensor& grad) { return grad; },
}};

const Op expand_as{{
    .signature = "expand_as(Tensor input, Tensor other)",
    .doc = "A view that is broadcast to other's shape.",
    .traits = MethodOnly | CrossesDevices,
    .composite = [](const Tensor& input, const Tensor& other) { return expand(input, other.sizes()); },
}};

const Op select{{
    .signature = "select(Tensor input, int dim, int index)",
    .doc = "The view at one index of a dimension, without that dimension.",
    .traits = View,
    .shape =
        [](const Tensor& input, int64_t dim, int64_t index) {
          check<ErrorKind::Index>(input.dim() > 0, "cannot index a 0-dim tensor. Use item() to get its value.");
          dim = wrap_dim(dim, input.dim());
          const int64_t size = input.sizes()[dim];
          check<ErrorKind::Index>(index >= -size && index < size, "index ", index, " is out of bounds for dimension ",
                                  dim, " with size ", size);
          Dims sizes(input.sizes());
          Dims strides(input.strides());
          sizes.erase(dim);
          strides.erase(dim);
          return input.alias(sizes, strides,
                             input.offset() + (index < 0 ? index + size : index) * input.strides()[dim]);
        },
    .gradient = [](const Tensor& grad, Args args) { return scatter_back(select, grad, args); },
}};

const Op narrow{{
    .signature = "narrow(Tensor input, int dim, int start, int length)",
    .doc = "The view of length indices of a dimension, from start.",
    .traits = View,
    .shape =
        [](const Tensor& input, int64_t dim, int64_t start, int64_t length) {
          check(input.dim() > 0, "cannot narrow a 0-dim tensor");
          dim = wrap_dim(dim, input.dim());
          const int64_t size = input.sizes()[dim];
          check<ErrorKind::Index>(start >= -size && start <= size, "start ", start, " is out of range for dimension ",
                                  dim, " with size ", size);
          if (start < 0) start += size;
          check(length >= 0 && length <= size - start, "the length ", length, " from ", start,
                " does not fit dimension ", dim, " with size ", size);
          Dims sizes(input.sizes());
          sizes[dim] = length;
          return input.alias(sizes, input.strides(), input.offset() + start * input.strides()[dim]);
        },
    .gradient = [](const Tensor& grad, Args args) { return scatter_back(narrow, grad, args); },
}};

}  // namespace rushlight::ops
