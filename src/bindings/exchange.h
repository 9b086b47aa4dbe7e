// What the NumPy and DLPack bindings share: memory that comes from another library, or goes to one.
#pragma once

#include <nanobind/ndarray.h>

#include "bindings/tensor.h"
#include "dispatch/sparse.h"

namespace rushlight::python {

/// Elements that belong to another library.
struct ForeignMemory {
  bool is_aligned() const { return reinterpret_cast<uintptr_t>(data) % itemsize(dtype) == 0; }
  /// The first dimension whose negative stride matters, or -1.
  int64_t reversed_dim() const;

  /// A tensor over the elements, or over a copy if they are misaligned. It keeps `owner` alive.
  Tensor borrow() const;
  /// As `borrow`, for a caller who asked to share: it warns if writes to the tensor cannot reach the elements.
  Tensor share() const;

  nb::object owner;
  void* data;
  Dims sizes;
  Dims strides;  ///< in elements
  DType dtype;
  bool is_read_only;
  Device device{};
};

nb::dlpack::dtype dlpack_dtype(DType dtype);
/// The kind and the index. Raises for a device without memory.
std::pair<int, int> dlpack_device(Device device);

/// The tensor's memory as an array of the nanobind framework, such as `nb::numpy`. The array keeps the storage alive.
template <class Framework>
nb::object export_memory(const Tensor& tensor) {
  check<ErrorKind::Type>(
      !tensor.is_sparse(), "a ", tensor.sparsity(),
      " tensor has no array to share with NumPy or through DLPack. Convert it with to_dense() first.");
  std::byte* data = tensor.storage().expose() + tensor.offset() * tensor.itemsize();
  const nb::capsule owner(Ref<Storage>(tensor.impl()->storage).leak(),
                          [](void* storage) noexcept { Ref<Storage>::adopt(static_cast<Storage*>(storage)); });
  SmallVector<size_t, 6> shape;
  for (const int64_t size : tensor.sizes()) shape.push_back(size);
  const std::pair<int, int> place = dlpack_device(tensor.device());
  const auto describe = [&]<class... Flags>() -> nb::object {
    return nb::ndarray<Framework, Flags...>(data, shape.size(), shape.data(), owner, tensor.strides().data(),
                                            dlpack_dtype(tensor.dtype()), place.first, place.second)
        .cast();
  };
  return tensor.storage().is_read_only() ? describe.template operator()<nb::ro>() : describe.template operator()<>();
}

}  // namespace rushlight::python
