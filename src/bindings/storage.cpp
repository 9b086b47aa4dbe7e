// What the storage classes of `rushlight.storage` are built on.
#include "bindings/storage.h"

#include "bindings/casters.h"
#include "dispatch/history.h"
#include "dispatch/sparse.h"
#include "ops/resizing.h"

namespace rushlight::python {
namespace {

struct StorageObject {
  Ref<Storage> storage;
  Device device;
  std::optional<DType> dtype;  ///< nothing for an untyped storage

  /// As in PyTorch, autograd does not see what is written through a storage.
  Tensor elements(DType type) const {
    return data_of(ops::reading_storage(storage, {storage->bytes() / itemsize(type)}, {1}, 0, type, device));
  }
};

int64_t address_of(const StorageObject& self) {
  if (self.storage->bytes() == 0 || self.device.type == DeviceType::Meta) return 0;
  return reinterpret_cast<int64_t>(self.storage->expose());
}

/// Bytes in a storage of their own, which borrows them and keeps the whole alive.
Tensor part_of(const StorageObject& self, int64_t begin, int64_t bytes) {
  if (self.device.type == DeviceType::Meta) {
    check<ErrorKind::Index>(begin >= 0 && bytes >= 0 && bytes <= self.storage->bytes() - begin, bytes,
                            " bytes from the offset ", begin, " do not fit a storage of ", self.storage->bytes());
    return Tensor::empty({bytes}, DType::UInt8, self.device);
  }
  Ref<Storage> part = Storage::part_of(self.storage, begin, bytes, std::nullopt);
  if (self.storage->is_read_only()) part->forbid_writes();
  return Tensor::over(std::move(part), {bytes}, {1}, 0, DType::UInt8, self.device);
}

int64_t identity_of(const Storage& storage) { return reinterpret_cast<int64_t>(&storage); }

const Part part([](nb::module_& module) {
  nb::class_<StorageObject>(module, "_StorageBase")
      .def(
          "__init__",
          [](StorageObject* self, const Tensor& tensor, std::optional<DType> dtype) {
            check_is_strided(tensor, "storage");
            new (self) StorageObject{.storage = tensor.impl()->storage, .device = tensor.device(), .dtype = dtype};
          },
          nb::arg("tensor"), nb::arg("dtype") = nb::none())
      .def(
          "nbytes", [](const StorageObject& self) { return self.storage->bytes(); }, "The size in bytes.")
      .def("data_ptr", address_of, "The address of the first byte.")
      .def_prop_ro(
          "device", [](const StorageObject& self) { return to_python(self.device); }, "Where the memory is.")
      .def_prop_ro("_cdata", [](const StorageObject& self) { return identity_of(*self.storage); })
      .def("_elements", &StorageObject::elements, nb::arg("dtype"))
      .def("_part", part_of, nb::arg("begin"), nb::arg("nbytes"));
  module.def("_storage_identity", [](const Tensor& tensor) { return identity_of(tensor.storage()); });
});

}  // namespace

Tensor try_share_storage(nb::handle object, std::optional<DType> dtype) {
  if (PyList_Check(object.ptr()) || !nb::isinstance<StorageObject>(object) || !nb::inst_ready(object)) return {};
  const StorageObject& found = *nb::inst_ptr<StorageObject>(object);
  if (found.dtype && dtype) {
    check(found.dtype == dtype, "expected a storage of ", *dtype, " or an untyped one, but got one of ", *found.dtype);
  }
  return found.elements(found.dtype.value_or(dtype.value_or(default_dtype())));
}

}  // namespace rushlight::python
