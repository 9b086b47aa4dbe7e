#include "ops/sum.h"

#include "ops/reshape.h"
#include "ops/views.h"

namespace rushlight::ops {

Dims reduced_shape(Ints sizes, DimSet dims, bool keepdim) {
  Dims shape;
  for (int64_t dim = 0; dim < sizes.size(); ++dim) {
    if (!dims.contains(dim) || keepdim) shape.push_back(dims.contains(dim) ? 1 : sizes[dim]);
  }
  return shape;
}

Tensor restore_dims(const Tensor& reduced, Ints input_sizes, DimSet dims) {
  return reduced.dim() == input_sizes.size() ? reduced : view(reduced, reduced_shape(input_sizes, dims, true));
}

const Op sum{{
    .signature = "sum(Tensor input, int[]? dim=None, bool keepdim=False, *, dtype? dtype=None)",
    .doc = "The sum over the given dimensions, or over all. Integers and bools add up in int64.",
    .shape =
        [](const Tensor& input, Ints dim, bool keepdim, std::optional<DType> dtype) {
          return Tensor::empty(reduced_shape(input.sizes(), DimSet::or_all(dim, input.dim()), keepdim),
                               dtype.value_or(is_floating(input.dtype()) ? input.dtype() : DType::Int64),
                               input.device());
        },
    .gradient =
        [](const Tensor& grad, const Tensor& input, Ints dim) {
          return expand(restore_dims(grad, input.sizes(), DimSet::or_all(dim, input.dim())), input.sizes());
        },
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
          if (dims.empty()) return input;
          const bool keepdim = dims.size() > leading;
          const Tensor total = sum(input, dims, keepdim);
          return total.sizes() == size ? total : view(total, size);
        },
}};

}  // namespace rushlight::ops
