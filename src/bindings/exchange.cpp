#include "bindings/exchange.h"

#include <cstring>

#include "core/host.h"

namespace rushlight::python {

int64_t ForeignMemory::reversed_dim() const {
  if (checked_numel(sizes) == 0) return -1;
  for (int64_t dim = 0; dim < sizes.size(); ++dim) {
    if (strides[dim] < 0 && sizes[dim] > 1) return dim;
  }
  return -1;
}

Tensor ForeignMemory::borrow() const {
  const int64_t reversed = reversed_dim();
  check<ErrorKind::Value>(reversed < 0, "tensors cannot have negative strides, but the array has one in dimension ",
                          reversed, ". Make a copy of the array first.");
  Dims steps(strides);
  for (int64_t& step : steps) step = std::abs(step);
  if (!is_aligned()) {
    check<ErrorKind::Buffer>(device == Device(), "memory on a GPU must be aligned to the size of its elements");
    Tensor copy = Tensor::empty_strided(sizes, steps, dtype);
    std::memcpy(copy.data(), data, copy.storage().bytes());
    return copy;
  }
  const int64_t bytes = extent(sizes, steps) * itemsize(dtype);
  Ref<Storage> storage = Storage::borrow(
      data, bytes, owner.inc_ref().ptr(), [](void* object) { release_anywhere(static_cast<PyObject*>(object)); },
      device);
  if (is_read_only) storage->forbid_writes();
  return Tensor::over(std::move(storage), sizes, steps, 0, dtype, device);
}

Tensor ForeignMemory::share() const {
  Tensor tensor = borrow();
  if (tensor.numel() == 0) return tensor;
  if (!is_aligned()) {
    warn("The given memory is not aligned to the size of its elements, so the tensor has a copy of it.");
  } else if (is_read_only) {
    warn(
        "The given memory is not writable, so writing to the tensor that shares it will raise. Copy it first if need "
        "be.");
  }
  return tensor;
}

std::pair<int, int> dlpack_device(Device device) {
  check<ErrorKind::Buffer>(device.type != DeviceType::Meta, "a tensor on meta has no memory to share through DLPack");
  if (device.type == DeviceType::CPU) return {nb::device::cpu::value, 0};
  return {nb::device::cuda::value, device.index};
}

nb::dlpack::dtype dlpack_dtype(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  Code code = info(dtype).is_signed ? Code::Int : Code::UInt;
  if (is_floating(dtype)) code = dtype == DType::BFloat16 ? Code::Bfloat : Code::Float;
  if (is_complex(dtype)) code = Code::Complex;
  if (dtype == DType::Bool) code = Code::Bool;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * itemsize(dtype)), 1};
}

}  // namespace rushlight::python
