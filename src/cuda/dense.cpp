#include "cuda/dense.h"

#include "cuda/convert.h"

namespace rushlight::cuda {
namespace {

Dims strides_for(const Tensor& tensor, Order order) {
  return tensor.defined() ? strides_in(tensor.sizes(), order) : Dims();
}

Scratch scratch_for(const Tensor& tensor, DType dtype) {
  return Scratch(checked_numel({tensor.numel(), itemsize(dtype)}));
}

}  // namespace

Dims strides_in(Ints sizes, Order order) {
  return order == Order::ChannelsLast && sizes.size() > 2 ? channels_last_strides(sizes) : contiguous_strides(sizes);
}

bool lies_in(const Tensor& tensor, Order order) {
  return same_strides(tensor.sizes(), Opened::read(tensor).strides(), strides_in(tensor.sizes(), order));
}

DenseInput::DenseInput(const Tensor& tensor, DType dtype, Order order)
    : DenseInput(tensor, dtype, strides_for(tensor, order)) {}

DenseInput::DenseInput(const Tensor& tensor, DType dtype, Ints strides) {
  if (!tensor.defined()) return;
  const Access& access = access_.emplace(Access::on_device(tensor, false));
  data_ = access.data();
  if (tensor.dtype() == dtype && same_strides(tensor.sizes(), access.strides(), strides)) return;
  copy_ = scratch_for(tensor, dtype);
  data_ = copy_.data();
  copy_strided(tensor.sizes(), {data_, tensor.sizes(), strides, dtype}, {tensor, access});
}

DenseOutput::DenseOutput(const Tensor& tensor, DType dtype, Order order, bool keeps_values)
    : DenseOutput(tensor, dtype, strides_for(tensor, order), keeps_values) {}

DenseOutput::DenseOutput(const Tensor& tensor, DType dtype, Ints strides, bool keeps_values)
    : tensor_(tensor), dtype_(dtype), strides_(strides) {
  if (!tensor.defined()) return;
  const Access& access = access_.emplace(Access::on_device(tensor, true));
  data_ = access.data();
  if (tensor.dtype() == dtype && same_strides(tensor.sizes(), access.strides(), strides)) return;
  copy_ = scratch_for(tensor, dtype);
  data_ = copy_.data();
  if (keeps_values) copy_strided(tensor.sizes(), {data_, tensor.sizes(), strides, dtype}, {tensor, access});
}

void DenseOutput::finish() const {
  if (copy_.data() != nullptr)
    copy_strided(tensor_.sizes(), {tensor_, *access_}, {data_, tensor_.sizes(), strides_, dtype_});
}

}  // namespace rushlight::cuda
