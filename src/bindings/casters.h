// Lets nanobind functions take and return the library's own types.
#pragma once

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "bindings/descriptors.h"
#include "bindings/tensor.h"

namespace rushlight::python {

/// A `device=` argument. It is read on use, because a caster could not report what is wrong with a string.
struct DeviceArgument {
  Device value_or(Device fallback) const {
    if (object.is_none()) return fallback;
    const std::optional<Device> device = as_device(object);
    check<ErrorKind::Type>(device.has_value(), "device must be a string, an integer or a device, not ",
                           class_name(object));
    return *device;
  }

  nb::handle object = Py_None;
};

}  // namespace rushlight::python

namespace nanobind::detail {

/// None, where an argument allows it, is an undefined tensor.
template <>
struct type_caster<rushlight::Tensor> {
  NB_TYPE_CASTER(rushlight::Tensor, const_name("Tensor"))

  bool from_python(handle source, uint32_t flags, cleanup_list* /*cleanup*/) noexcept {
    if (source.is_none()) return (flags & static_cast<uint32_t>(cast_flags::accepts_none)) != 0;
    if (!rushlight::python::is_tensor(source)) return false;
    value = rushlight::python::tensor_of(source);
    return true;
  }
  static handle from_cpp(const rushlight::Tensor& tensor, rv_policy /*policy*/, cleanup_list* /*cleanup*/) noexcept {
    return rushlight::python::guarded([&] { return rushlight::python::to_python(tensor).release().ptr(); });
  }
};

template <>
struct type_caster<rushlight::DType> {
  NB_TYPE_CASTER(rushlight::DType, const_name("dtype"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    const std::optional<rushlight::DType> dtype = rushlight::python::as_dtype(source);
    value = dtype.value_or(rushlight::DType::Bool);
    return dtype.has_value();
  }
  static handle from_cpp(rushlight::DType dtype, rv_policy /*policy*/, cleanup_list* /*cleanup*/) noexcept {
    return rushlight::python::to_python(dtype).release();
  }
};

template <>
struct type_caster<rushlight::python::DeviceArgument> {
  NB_TYPE_CASTER(rushlight::python::DeviceArgument, const_name("device | str | int"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    value.object = source;
    return true;
  }
};

}  // namespace nanobind::detail
