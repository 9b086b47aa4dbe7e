#include "cpu/dense.h"

#include "cpu/convert.h"

namespace rushlight::cpu {
namespace {

Dims strides_in(Ints sizes, Order order) {
  return order == Order::ChannelsLast && sizes.size() > 2 ? channels_last_strides(sizes) : contiguous_strides(sizes);
}

Allocation scratch_for(const Tensor& tensor, DType dtype) {
  int64_t bytes = 0;
  check(!__builtin_mul_overflow(tensor.numel(), itemsize(dtype), &bytes), "a dense copy of the shape ", tensor.sizes(),
        " overflows 64 bits");
  return Allocation(bytes);
}

}  // namespace

bool lies_in(const Tensor& tensor, Order order) {
  return same_strides(tensor.sizes(), Access::read(tensor).strides(), strides_in(tensor.sizes(), order));
}

DenseInput::DenseInput(const Tensor& tensor, DType dtype, Order order) {
  if (!tensor.defined()) return;
  const Access& access = access_.emplace(Access::read(tensor));
  const Dims strides = strides_in(tensor.sizes(), order);
  data_ = access.data();
  if (tensor.dtype() == dtype && same_strides(tensor.sizes(), access.strides(), strides)) return;
  copy_ = scratch_for(tensor, dtype);
  copy_elements({copy_.data(), tensor.sizes(), strides, dtype}, {tensor, access});
  data_ = copy_.data();
}

DenseOutput::DenseOutput(const Tensor& tensor, DType dtype, Order order, bool keeps_values)
    : tensor_(tensor), dtype_(dtype) {
  if (!tensor.defined()) return;
  const Access& access = access_.emplace(Access::write(tensor));
  strides_ = strides_in(tensor.sizes(), order);
  data_ = access.data();
  if (tensor.dtype() == dtype && same_strides(tensor.sizes(), access.strides(), strides_)) return;
  copy_ = scratch_for(tensor, dtype);
  data_ = copy_.data();
  if (keeps_values) copy_elements({data_, tensor.sizes(), strides_, dtype}, {tensor, access});
}

void DenseOutput::finish() const {
  if (access_ && copy_.data() != nullptr)
    copy_elements({tensor_, *access_}, {data_, tensor_.sizes(), strides_, dtype_});
}

}  // namespace rushlight::cpu
