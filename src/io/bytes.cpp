#include "io/bytes.h"

#include <algorithm>
#include <bit>

#include "ops/copy.h"

namespace rushlight::io {
namespace {

static_assert(std::endian::native == std::endian::little, "files are little-endian, and are read as they lie");

/// An integer type where there is one, so that a copy keeps every bit.
DType dtype_of_width(int64_t bytes) {
  switch (bytes) {
    case 1: return DType::UInt8;
    case 2: return DType::Int16;
    case 4: return DType::Int32;
    case 8: return DType::Int64;
    default: return DType::Complex128;
  }
}

Ref<Storage> gathered(const Ref<Storage>& storage, Ints sizes, Ints strides, int64_t offset, int64_t width) {
  const Tensor result = Tensor::empty(sizes, dtype_of_width(width));
  ops::copy.in_place(result, Tensor::over(storage, sizes, strides, offset, result.dtype()));
  return result.impl()->storage;
}

}  // namespace

int64_t array_bytes(Ints sizes, DType dtype) {
  // Sizes of zero are left out, because the strides are products of the others.
  int64_t bytes = itemsize(dtype);
  for (const int64_t size : sizes) {
    check(size >= 0 && !__builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes),
          "an array cannot have the shape ", sizes);
  }
  return product(sizes) * itemsize(dtype);
}

Tensor read_array(const Source& source, int64_t offset, Ints sizes, DType dtype) {
  Ref<Storage> storage = source.take(offset, array_bytes(sizes, dtype), itemsize(dtype));
  return Tensor::over(std::move(storage), sizes, contiguous_strides(sizes), 0, dtype);
}

Tensor on_host(const Tensor& tensor) {
  return tensor.device().type == DeviceType::CUDA ? ops::to(tensor.alias(), Device()) : tensor;
}

Ref<Storage> in_plain_order(const Ref<Storage>& storage) {
  const std::optional<Layout> layout = storage->layout();
  if (!layout) return storage;
  if (storage->bytes() == 0) return Storage::allocate(0);
  const int64_t image = layout->channels * layout->positions * layout->itemsize;
  const Dims sizes{storage->bytes() / image, layout->channels, layout->positions};
  return gathered(storage, sizes, contiguous_strides(sizes), 0, layout->itemsize);
}

Ref<Storage> row_major_elements(const Tensor& tensor) {
  Ref<Storage> plain = in_plain_order(tensor.impl()->storage);
  if (tensor.is_contiguous() && plain->bytes() == array_bytes(tensor.sizes(), tensor.dtype())) return plain;
  return gathered(plain, tensor.sizes(), tensor.strides(), tensor.offset(), tensor.itemsize());
}

}  // namespace rushlight::io
