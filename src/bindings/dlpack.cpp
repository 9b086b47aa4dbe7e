#include "bindings/dlpack.h"

#include "bindings/casters.h"
#include "bindings/exchange.h"
#include "ops/copy.h"

namespace rushlight::python {
namespace {

using Imported = nb::ndarray<nb::ro>;

nb::object capsule_of(nb::handle source) {
  if (PyCapsule_CheckExact(source.ptr())) return nb::borrow(source);
  check(has_dlpack(source), "from_dlpack: expected a capsule or an object with __dlpack__, but got ",
        class_name(source));
  try {
    return source.attr("__dlpack__")(nb::arg("max_version") = nb::make_tuple(nb::dlpack::major_version, 0));
  } catch (const nb::python_error& error) {
    // Producers from before DLPack 1 do not know the keyword.
    if (!error.matches(PyExc_TypeError)) throw;
  }
  return source.attr("__dlpack__")();
}

DType dtype_of_import(nb::dlpack::dtype foreign) {
  for (int i = 0; i < kDTypeCount; ++i) {
    if (dlpack_dtype(static_cast<DType>(i)) == foreign) return static_cast<DType>(i);
  }
  fail<ErrorKind::Buffer>("from_dlpack: no dtype has the type code ", foreign.code, " with ", foreign.bits,
                          " bits and ", foreign.lanes, " lanes");
}

ForeignMemory import_memory(nb::handle source) {
  const nb::object capsule = capsule_of(source);
  nb::ndarray<> writable;
  const bool is_writable = nb::try_cast(capsule, writable, false);
  Imported array(writable);
  check(is_writable || nb::try_cast(capsule, array, false),
        "from_dlpack: the capsule is not a DLPack tensor, or has been consumed already");
  check<ErrorKind::Buffer>(array.device_type() == nb::device::cpu::value,
                           "from_dlpack: only CPU memory is supported, but the device type is ", array.device_type());
  const auto rank = static_cast<int64_t>(array.ndim());
  return {.owner = nb::capsule(new Imported(array), [](void* held) noexcept { delete static_cast<Imported*>(held); }),
          .data = const_cast<void*>(array.data()),
          .sizes = Ints(array.shape_ptr(), rank),
          .strides = Ints(array.stride_ptr(), rank),
          .dtype = dtype_of_import(array.dtype()),
          .is_read_only = !is_writable};
}

Tensor from_dlpack(nb::handle source, DeviceArgument device, std::optional<bool> copy) {
  const ForeignMemory memory = import_memory(source);
  const Device place = device.value_or({});
  check<ErrorKind::Value>(copy.value_or(true) || (place.type == DeviceType::CPU && memory.is_aligned()),
                          "from_dlpack: copy=False, but the memory is misaligned or must move to another device");
  return copy == true ? ops::to_copy(memory.borrow(), Value(), place) : ops::to(memory.share(), place);
}

void check_on_cpu(const Tensor& tensor) {
  check<ErrorKind::Buffer>(tensor.device().type == DeviceType::CPU, "a tensor on ", tensor.device(),
                           " has no memory to share through DLPack");
}

nb::object to_capsule(const Tensor& tensor, nb::handle stream, nb::handle max_version, nb::handle device,
                      std::optional<bool> copy) {
  check_on_cpu(tensor);
  check<ErrorKind::Buffer>(!tensor.requires_grad(),
                           "a tensor that requires grad cannot be exported. Use tensor.detach().");
  check<ErrorKind::Value>(stream.is_none() || stream.equal(nb::int_(-1)), "a CPU tensor has no stream");
  return export_memory<nb::array_api>(copy == true ? ops::clone(tensor) : tensor)
      .attr("__dlpack__")(nb::arg("max_version") = max_version, nb::arg("dl_device") = device);
}

}  // namespace

bool has_dlpack(nb::handle object) { return PyCapsule_CheckExact(object.ptr()) || nb::hasattr(object, "__dlpack__"); }

Tensor share_dlpack(nb::handle source) { return import_memory(source).share(); }

namespace {

const Part part([](nb::module_& module) {
  module.def("from_dlpack", from_dlpack, nb::arg("ext_tensor"), nb::kw_only(), nb::arg("device") = nb::none(),
             nb::arg("copy") = nb::none(),
             "A tensor that shares the memory of another library's array, or of a DLPack capsule.");
  add_method("__dlpack__", to_capsule, nb::kw_only(), nb::arg("stream") = nb::none(),
             nb::arg("max_version") = nb::none(), nb::arg("dl_device") = nb::none(), nb::arg("copy") = nb::none());
  add_method("__dlpack_device__", [](const Tensor& self) {
    check_on_cpu(self);
    return nb::make_tuple(nb::device::cpu::value, 0);
  });
});

}  // namespace
}  // namespace rushlight::python
