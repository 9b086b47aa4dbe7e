#include "ops/picking.h"

#include <algorithm>

namespace rushlight::ops {
namespace {

bool has_index_dtype(const Tensor& index) { return index.dtype() == DType::Int64 || index.dtype() == DType::Int32; }

void check_index_dtype(const Tensor& index) {
  check(has_index_dtype(index), "expected the index to be int64 or int32, but got ", index.dtype());
}

Tensors only_at(int64_t dim, const Tensor& index) {
  Tensors indices(dim);
  indices.push_back(index);
  return indices;
}

void broadcast_index(Dims& shape, Ints other) {
  for (int64_t i = 1; i <= std::min(shape.size(), other.size()); ++i) {
    const int64_t a = shape[shape.size() - i];
    const int64_t b = other[other.size() - i];
    check<ErrorKind::Index>(a == b || a == 1 || b == 1, "shape mismatch: indices of the shapes ", shape, " and ", other,
                            " could not be broadcast together");
  }
  broadcast_with(shape, other);
}

}  // namespace

Picking Picking::subscript(Ints input_sizes, TensorList indices, Bounds bounds) {
  Picking picking;
  picking.indices.extend(indices);
  picking.bounds = bounds;
  int64_t runs = 0;
  for (int64_t dim = 0; dim < input_sizes.size(); ++dim) {
    if (dim >= indices.size() || !indices[dim].defined()) {
      picking.sizes.push_back(input_sizes[dim]);
      picking.sources.push_back(dim);
      continue;
    }
    broadcast_index(picking.index_sizes, indices[dim].sizes());
    if (dim == 0 || !indices[dim - 1].defined()) picking.position = ++runs == 1 ? dim : 0;
  }
  for (int64_t i = 0; i < picking.index_sizes.size(); ++i) {
    picking.sizes.insert(picking.position + i, picking.index_sizes[i]);
    picking.sources.insert(picking.position + i, -1);
  }
  checked_numel(picking.sizes);
  // Kernels check the indices, but do not run on empty tensors.
  for (int64_t dim = 0; dim < indices.size(); ++dim) {
    check<ErrorKind::Index>(!indices[dim].defined() || input_sizes[dim] > 0 || product(picking.index_sizes) == 0,
                            "any index is out of bounds for dimension ", dim, " with size 0");
  }
  return picking;
}

Picking Picking::slices(Ints input_sizes, int64_t dim, const Tensor& index, Bounds bounds) {
  dim = wrap_dim(dim, input_sizes.size());
  check<ErrorKind::Index>(index.dim() <= 1, "the index must be a vector, but has the shape ", index.sizes());
  check_index_dtype(index);
  const Tensor vector = index.dim() == 1 ? index : index.alias({1}, {1}, index.offset());
  return subscript(input_sizes.empty() ? Ints{1} : input_sizes, only_at(dim, vector), bounds);
}

Picking Picking::elements(Ints input_sizes, int64_t dim, const Tensor& index) {
  dim = wrap_dim(dim, input_sizes.size());
  Picking picking;
  picking.indices = only_at(dim, index);
  picking.index_sizes.extend(index.sizes());
  picking.sizes.extend(index.sizes());
  picking.sources.resize(index.dim(), -1);
  picking.bounds = Bounds::Elementwise;
  if (index.numel() == 0) return picking;

  check_index_dtype(index);
  check(std::max<int64_t>(index.dim(), 1) == std::max<int64_t>(input_sizes.size(), 1), "the index ", index.sizes(),
        " must have the same number of dimensions as the input ", input_sizes);
  check(product(input_sizes) > 0, "any index is out of bounds for an input of shape ", input_sizes);
  for (int64_t other = 0; other < index.dim(); ++other) {
    if (other == dim) continue;
    check(index.sizes()[other] <= input_sizes[other], "the index ", index.sizes(), " is larger than the input ",
          input_sizes, " at dimension ", other, ", which is not the indexed one");
    picking.sources[other] = other;
  }
  return picking;
}

Dims Picking::strides_over(Ints input_strides) const {
  Dims strides;
  for (const int64_t source : sources) strides.push_back(source >= 0 ? input_strides[source] : 0);
  return strides;
}

void Picking::check_takes(Ints value_sizes) const {
  check(broadcasts_to(value_sizes, sizes), "shape mismatch: values of shape ", value_sizes,
        " cannot be broadcast to the indexing result of shape ", sizes);
}

void check_indices(Ints input_sizes, TensorList indices) {
  int64_t dim = 0;
  for (const Tensor& index : indices) {
    const int64_t count = is_mask(index) ? index.dim() : 1;
    check<ErrorKind::Index>(dim + count <= input_sizes.size(), "too many indices for a tensor of shape ", input_sizes);
    if (is_mask(index)) {
      check<ErrorKind::Index>(count > 0 && index.sizes() == input_sizes.from(dim).first(count),
                              "the shape of the mask ", index.sizes(), " does not match the indexed shape ",
                              input_sizes, " from dimension ", dim);
    } else if (index.defined()) {
      check<ErrorKind::Index>(has_index_dtype(index),
                              "tensors used as indices must be int64, int32, uint8 or bool, but got ", index.dtype());
    }
    dim += count;
  }
}

Tensors without_masks(TensorList indices, FunctionRef<Tensor(const Tensor&)> nonzero) {
  Tensors integers;
  for (const Tensor& index : indices) {
    if (!is_mask(index)) {
      integers.push_back(index);
      continue;
    }
    const Tensor found = nonzero(index);
    for (int64_t dim = 0; dim < index.dim(); ++dim) {
      integers.push_back(found.alias({found.size(0)}, {found.stride(0)}, found.offset() + dim * found.stride(1)));
    }
  }
  return integers;
}

}  // namespace rushlight::ops
