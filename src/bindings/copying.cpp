// What pickle and deepcopy need of a tensor's memory.
#include <cstring>

#include "bindings/casters.h"
#include "bindings/size.h"
#include "ops/copy.h"

namespace rushlight::python {
namespace {

/// A copy of some bytes of a plain storage, on its device. With a layout, they are taken to lie in that order.
Ref<Storage> copy_of_bytes(Ref<Storage> source, int64_t begin, int64_t bytes, std::optional<Layout> layout) {
  const Device device = source->device();
  Ref<Storage> copy = Storage::allocate(bytes, layout, device);
  const Ref<Storage> target = layout ? copy->lease(false)->buffer : copy;
  if (device.type == DeviceType::CPU) {
    std::memcpy(target->data(), source->data() + begin, bytes);
  } else {
    ops::copy.in_place(Tensor::over(target, {bytes}, {1}, 0, DType::UInt8, device),
                       Tensor::over(std::move(source), {bytes}, {1}, begin, DType::UInt8, device));
    target->settle();
  }
  return copy;
}

/// Keeps a hidden layout.
Ref<Storage> copy_of_storage(Storage& source, Device device) {
  if (device.type == DeviceType::Meta) return Storage::without_data(source.bytes());
  if (const std::optional<Storage::Lease> lease = source.lease(false))
    return copy_of_bytes(lease->buffer, 0, source.bytes(), lease->layout);
  return copy_of_bytes(Ref<Storage>::share(&source), 0, source.bytes(), std::nullopt);
}

/// The same values, with no history. Reading a view can convert a hidden layout, so that is left to a copy.
Tensor safe_to_read(const Tensor& tensor) {
  const std::optional<Storage::Lease> lease = tensor.storage().lease(false);
  if (!lease || tensor.numel() == 0) return tensor.alias();
  const int64_t image = lease->layout.channels * lease->layout.positions * lease->layout.itemsize;
  const int64_t begin = tensor.offset() * tensor.itemsize() / image * image;
  const int64_t end = round_up((tensor.offset() + extent(tensor.sizes(), tensor.strides())) * tensor.itemsize(), image);
  return Tensor::over(copy_of_bytes(lease->buffer, begin, end - begin, lease->layout), tensor.sizes(), tensor.strides(),
                      tensor.offset() - begin / tensor.itemsize(), tensor.dtype(), tensor.device());
}

/// The same view of a copy of the storage. `copies` remembers each storage, so that tensors go on sharing theirs.
Tensor deep_copy(const Tensor& tensor, const nb::dict& copies) {
  const auto view_of = [&](Ref<Storage> storage) {
    return Tensor::over(std::move(storage), tensor.sizes(), tensor.strides(), tensor.offset(), tensor.dtype(),
                        tensor.device());
  };
  const nb::int_ key(reinterpret_cast<uintptr_t>(&tensor.storage()));
  if (!copies.contains(key)) {
    // With the original, so that no other storage can take its address.
    copies[key] = nb::make_tuple(view_of(copy_of_storage(tensor.storage(), tensor.device())), tensor.alias());
  }
  return view_of(nb::cast<Tensor>(copies[key][0]).impl()->storage);
}

/// The tensor's own elements, without the rest of its storage, and the strides by which they lie in those bytes.
nb::tuple pack(const Tensor& tensor) {
  const Dims strides =
      tensor.is_dense() ? Dims(tensor.strides()) : dense_strides_like(tensor.sizes(), tensor.strides());
  if (tensor.device().type == DeviceType::Meta) return nb::make_tuple(nb::none(), make_int_tuple(strides));
  int64_t size = 0;
  check<ErrorKind::OutOfMemory>(!__builtin_mul_overflow(tensor.numel(), tensor.itemsize(), &size), "a tensor of shape ",
                                tensor.sizes(), " is too large to pickle");
  const nb::object bytes = owned(PyBytes_FromStringAndSize(nullptr, size));
  Ref<Storage> storage = Storage::borrow(PyBytes_AS_STRING(bytes.ptr()), size, nullptr, nullptr);
  ops::copy.in_place(Tensor::over(std::move(storage), tensor.sizes(), strides, 0, tensor.dtype()),
                     safe_to_read(tensor));
  return nb::make_tuple(bytes, make_int_tuple(strides));
}

void unpack(const Tensor& target, const nb::bytes& bytes) {
  Storage& storage = target.storage();
  check<ErrorKind::Value>(std::cmp_equal(bytes.size(), storage.bytes()), "a pickled ", target.dtype(),
                          " tensor of shape ", target.sizes(), " needs ", storage.bytes(), " bytes, but has ",
                          bytes.size());
  std::memcpy(storage.data(), bytes.data(), bytes.size());
}

const Part part([](nb::module_& module) {
  module.def("_deep_copy", deep_copy);
  module.def("_pack", pack);
  module.def("_unpack", unpack);
});

}  // namespace
}  // namespace rushlight::python
