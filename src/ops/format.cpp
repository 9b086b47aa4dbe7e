#include "ops/format.h"

#include <algorithm>

#include "ops/creation.h"

namespace rushlight::ops {

bool hides_channels_last(const Tensor& tensor) {
  const std::optional<Layout> layout = tensor.storage().layout();
  if (!layout || tensor.dim() < 3 || tensor.stride(1) % layout->positions != 0) return false;
  return tensor.stride(1) < layout->channels * layout->positions && tensor.stride(2) < layout->positions &&
         std::ranges::is_sorted(tensor.strides(), std::greater());
}

Tensor empty_in_format_of(TensorList models, Ints sizes, DType dtype) {
  const Device device = models[0].device();
  if (std::ranges::all_of(models, &Tensor::looks_channels_last)) {
    checked_numel(sizes);
    return Tensor::empty_strided(sizes, channels_last_strides(sizes), dtype, device);
  }
  return std::ranges::any_of(models, hides_channels_last) ? Tensor::empty_channels_last(sizes, dtype, device)
                                                          : Tensor::empty(sizes, dtype, device);
}

Tensor empty_contiguous_beside(const Tensor& model, Ints sizes) {
  return model.dim() == sizes.size() && hides_channels_last(model)
             ? Tensor::empty_channels_last(sizes, model.dtype(), model.device())
             : Tensor::empty(sizes, model.dtype(), model.device());
}

Tensor zeros_beside(const Tensor& model, Ints sizes) {
  Tensor result = empty_contiguous_beside(model, sizes);
  zero.in_place(result);
  return result;
}

}  // namespace rushlight::ops
