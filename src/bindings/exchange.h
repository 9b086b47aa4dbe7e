// What the NumPy and DLPack bindings share: memory that comes from another library, or goes to one.
#pragma once

#include <nanobind/ndarray.h>

#include "bindings/tensor.h"
#include "io/foreign_memory.h"

namespace rushlight::python {

struct ForeignMemory : io::ForeignMemory {
  /// A tensor over the elements, or over a copy if they are misaligned. It keeps `owner` alive.
  Tensor borrow() const;
  /// As `borrow`, for a caller who asked to share: it warns if writes to the tensor cannot reach the elements.
  Tensor share() const;

  nb::object owner;
};

/// The tensor's memory as an array of the nanobind framework, such as `nb::numpy`. The array keeps the storage alive.
template <class Framework>
nb::object export_memory(const Tensor& tensor) {
  std::byte* data = io::expose(tensor);
  const nb::capsule owner(Ref<Storage>(tensor.impl()->storage).leak(),
                          [](void* storage) noexcept { Ref<Storage>::adopt(static_cast<Storage*>(storage)); });
  SmallVector<size_t, 6> shape;
  for (const int64_t size : tensor.sizes()) shape.push_back(size);
  const io::dlpack::Place place = io::dlpack::encode(tensor.device());
  const io::dlpack::DataType type = io::dlpack::encode(tensor.dtype());
  const auto describe = [&]<class... Flags>() -> nb::object {
    return nb::ndarray<Framework, Flags...>(data, shape.size(), shape.data(), owner, tensor.strides().data(),
                                            {type.code, type.bits, type.lanes}, place.type, place.index)
        .cast();
  };
  return tensor.storage().is_read_only() ? describe.template operator()<nb::ro>() : describe.template operator()<>();
}

}  // namespace rushlight::python
