#include "io/foreign_memory.h"

#include <cstring>

#include "core/device_backend.h"
#include "dispatch/sparse.h"

namespace rushlight::io {

int64_t ForeignMemory::reversed_dim() const {
  if (checked_numel(sizes) == 0) return -1;
  for (int64_t dim = 0; dim < sizes.size(); ++dim) {
    if (strides[dim] < 0 && sizes[dim] > 1) return dim;
  }
  return -1;
}

Tensor ForeignMemory::to_tensor(Owner keeper) const {
  const int64_t reversed = reversed_dim();
  check<ErrorKind::Value>(reversed < 0, "tensors cannot have negative strides, but the array has one in dimension ",
                          reversed, ". Make a copy of the array first.");
  Dims steps(strides);
  for (int64_t& step : steps) step = step == INT64_MIN ? 0 : std::abs(step);
  if (!is_aligned()) {
    check<ErrorKind::Buffer>(device == Device(), "memory on a GPU must be aligned to the size of its elements");
    Tensor copy = Tensor::empty_strided(sizes, steps, dtype);
    std::memcpy(copy.data(), data, copy.storage().bytes());
    return copy;
  }
  int64_t bytes = 0;
  check(!__builtin_mul_overflow(extent(sizes, steps), itemsize(dtype), &bytes), "the shape ", sizes, " with strides ",
        strides, " overflows 64 bits");
  Ref<Storage> storage = Storage::borrow(data, bytes, keeper.get(), keeper.get_deleter(), device);
  keeper.release();  // NOLINT(bugprone-unused-return-value): the storage has it now
  if (is_read_only) storage->forbid_writes();
  return Tensor::over(std::move(storage), sizes, steps, 0, dtype, device);
}

std::byte* expose(const Tensor& tensor) {
  check<ErrorKind::Type>(
      !tensor.is_sparse(), "a ", tensor.sparsity(),
      " tensor has no array to share with NumPy or through DLPack. Convert it with to_dense() first.");
  return tensor.storage().expose() + tensor.offset() * tensor.itemsize();
}

namespace dlpack {

DataType encode(DType dtype) {
  enum Code : uint8_t { Int = 0, UInt = 1, Float = 2, BFloat = 4, Complex = 5, Bool = 6 };
  Code code = info(dtype).is_signed ? Int : UInt;
  if (is_floating(dtype)) code = dtype == DType::BFloat16 ? BFloat : Float;
  if (is_complex(dtype)) code = Complex;
  if (dtype == DType::Bool) code = Bool;
  return {code, static_cast<uint8_t>(8 * itemsize(dtype)), 1};
}

Place encode(Device device) {
  check<ErrorKind::Buffer>(device.type != DeviceType::Meta, "a tensor on meta has no memory to share through DLPack");
  return device.type == DeviceType::CPU ? Place{kCpu, 0} : Place{kCuda, device.index};
}

DType decode(DataType type) {
  for (int i = 0; i < kDTypeCount; ++i) {
    if (encode(static_cast<DType>(i)) == type) return static_cast<DType>(i);
  }
  fail<ErrorKind::Buffer>("from_dlpack: no dtype has the type code ", type.code, " with ", type.bits, " bits and ",
                          type.lanes, " lanes");
}

Device decode(Place place) {
  check<ErrorKind::Buffer>(place.type == kCpu || place.type == kCuda,
                           "from_dlpack: only CPU and CUDA memory is supported, but the device type is ", place.type);
  return place.type == kCpu ? Device() : resolve(Device::with_index(DeviceType::CUDA, place.index));
}

void check_is_exportable(const Tensor& tensor) {
  encode(tensor.device());
  check<ErrorKind::Buffer>(!tensor.requires_grad(),
                           "a tensor that requires grad cannot be exported. Use tensor.detach().");
}

}  // namespace dlpack
}  // namespace rushlight::io
