#include "bindings/descriptors.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

namespace rushlight::python {
namespace {

/// One of a fixed set of objects that are attributes of the package.
template <class T>
struct Constant {
  T value;
  std::string_view name;
};
struct LayoutName {};
struct DeviceObject {
  Device device;
};

template <class T>
PyTypeObject* python_type = nullptr;

std::array<PyObject*, kDTypeCount> dtype_objects;
PyObject* cpu_object = nullptr;
// In the order of `Sparsity`, and then those that are only names.
constexpr std::array kLayoutNames{"strided", "sparse_coo", "sparse_csr", "sparse_csc", "sparse_bsr", "sparse_bsc"};
std::array<PyObject*, kLayoutNames.size()> layout_objects;

template <class T>
const T* instance_of(nb::handle object) {
  return Py_TYPE(object.ptr()) == python_type<T> && nb::inst_ready(object) ? nb::inst_ptr<T>(object) : nullptr;
}

template <class T>
nb::class_<T> bind_class(nb::module_& module, const char* name, const char* doc) {
  nb::class_<T> type(module, name, doc, nb::is_final());
  type.attr("__module__") = "rushlight";
  python_type<T> = reinterpret_cast<PyTypeObject*>(type.ptr());
  return type;
}

template <class T>
nb::class_<Constant<T>> bind_constants(nb::module_& module, const char* name, const char* doc) {
  return bind_class<Constant<T>>(module, name, doc)
      .def("__repr__", [](const Constant<T>& self) { return text("rushlight.", self.name); })
      .def("__reduce__", [](const Constant<T>& self) { return self.name; });
}

template <class T>
PyObject* add_constant(nb::module_& module, T value, std::string_view name) {
  nb::object object = nb::cast(Constant<T>{value, name});
  module.attr(nb::str(name.data(), name.size())) = object;
  return object.release().ptr();
}

Device make_device(nb::handle type, std::optional<int64_t> index) {
  const std::optional<Device> device = as_device(type);
  if (!device) fail<ErrorKind::Type>("device: expected a string, an integer or a device, but got ", class_name(type));
  check(!index || device->index < 0, "device: '", *device, "' already has an index");
  return index ? Device::with_index(device->type, *index) : *device;
}

void bind_device(nb::module_& module) {
  const auto index_of = [](const DeviceObject& self) {
    return self.device.index >= 0 ? std::optional<int>(self.device.index) : std::nullopt;
  };
  bind_class<DeviceObject>(module, "device", "Where a tensor's memory is: 'cpu', 'cuda', 'cuda:1' or 'meta'.")
      .def(
          "__init__",
          [](DeviceObject* self, nb::handle type, std::optional<int64_t> index) {
            new (self) DeviceObject{make_device(type, index)};
          },
          nb::arg("type"), nb::arg("index") = nb::none())
      .def_prop_ro("type", [](const DeviceObject& self) { return name_of(self.device.type); })
      .def_prop_ro("index", index_of)
      .def("__str__", [](const DeviceObject& self) { return text(self.device); })
      .def("__repr__",
           [](const DeviceObject& self) {
             const Device device = self.device;
             return text("device(type='", name_of(device.type),
                         device.index >= 0 ? text("', index=", device.index) : "'", ")");
           })
      .def(
          "__eq__", [](const DeviceObject& self, const DeviceObject& other) { return self.device == other.device; },
          nb::is_operator())
      .def("__hash__",
           [](const DeviceObject& self) { return static_cast<int>(self.device.type) * 256 + self.device.index + 1; })
      .def("__reduce__", [](const DeviceObject& self) {
        return nb::make_tuple(nb::type<DeviceObject>(), nb::make_tuple(text(self.device)));
      });
  cpu_object = nb::cast(DeviceObject{}).release().ptr();
}

}  // namespace

nb::object to_python(DType dtype) { return nb::borrow(dtype_objects[static_cast<size_t>(dtype)]); }

nb::object to_python(Device device) {
  return device == Device() ? nb::borrow(cpu_object) : nb::cast(DeviceObject{device});
}

nb::object to_python(Sparsity sparsity) { return nb::borrow(layout_objects[static_cast<size_t>(sparsity)]); }

nb::handle strided_layout() { return layout_objects[0]; }

std::optional<DType> as_dtype(nb::handle object) {
  if (const auto* constant = instance_of<Constant<DType>>(object)) return constant->value;
  if (object.is(reinterpret_cast<PyObject*>(&PyFloat_Type))) return DType::Float64;
  if (object.is(reinterpret_cast<PyObject*>(&PyComplex_Type))) return DType::Complex128;
  if (object.is(reinterpret_cast<PyObject*>(&PyLong_Type))) return DType::Int64;
  if (object.is(reinterpret_cast<PyObject*>(&PyBool_Type))) return DType::Bool;
  return std::nullopt;
}

std::optional<MemoryFormat> as_memory_format(nb::handle object) {
  const auto* constant = instance_of<Constant<MemoryFormat>>(object);
  return constant != nullptr ? std::optional(constant->value) : std::nullopt;
}

std::optional<Device> as_device(nb::handle object) {
  if (const auto* instance = instance_of<DeviceObject>(object)) return instance->device;
  if (PyUnicode_Check(object.ptr())) return Device::parse(nb::cast<std::string_view>(object));
  if (PyLong_CheckExact(object.ptr())) return Device::with_index(DeviceType::CUDA, nb::cast<int64_t>(object));
  return std::nullopt;
}

void bind_descriptors(nb::module_& module) {
  using DTypeObject = Constant<DType>;
  bind_constants<DType>(module, "dtype", "The type of a tensor's elements.")
      .def_prop_ro("is_floating_point", [](const DTypeObject& self) { return is_floating(self.value); })
      .def_prop_ro("is_complex", [](const DTypeObject& self) { return is_complex(self.value); })
      .def(
          "to_real", [](const DTypeObject& self) { return to_python(real_dtype(self.value)); },
          "The dtype of a complex number's parts.")
      .def(
          "to_complex",
          [](const DTypeObject& self) {
            check(is_inexact(self.value), "no complex dtype has parts of ", self.value);
            return to_python(complex_dtype(self.value));
          },
          "The complex dtype with such parts.")
      .def_prop_ro("is_signed", [](const DTypeObject& self) { return info(self.value).is_signed; })
      .def_prop_ro("itemsize", [](const DTypeObject& self) { return itemsize(self.value); });
  for (size_t i = 0; i < kDTypes.size(); ++i)
    dtype_objects[i] = add_constant(module, static_cast<DType>(i), kDTypes[i].name);

  bind_constants<MemoryFormat>(module, "memory_format", "The order that a tensor's strides give its dimensions.");
  using enum MemoryFormat;
  for (const MemoryFormat format : {Preserve, Contiguous, ChannelsLast, ChannelsLast3d}) {
    add_constant(module, format, format_name(format));
  }

  bind_constants<LayoutName>(module, "layout", "How a tensor stores its elements.");
  for (size_t i = 0; i < kLayoutNames.size(); ++i)
    layout_objects[i] = add_constant(module, LayoutName{}, kLayoutNames[i]);

  bind_device(module);
}

}  // namespace rushlight::python
