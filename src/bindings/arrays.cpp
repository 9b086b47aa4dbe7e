#include "bindings/arrays.h"

#include <nanobind/ndarray.h>

#include "bindings/casters.h"
#include "dispatch/modes.h"

namespace rushlight::python {
namespace {

using Array = nb::ndarray<nb::device::cpu, nb::ro>;

nb::dlpack::dtype exchange_dtype(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  Code code = info(dtype).is_signed ? Code::Int : Code::UInt;
  if (is_floating(dtype)) code = dtype == DType::BFloat16 ? Code::Bfloat : Code::Float;
  if (dtype == DType::Bool) code = Code::Bool;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * itemsize(dtype)), 1};
}

std::optional<DType> dtype_of_array(const Array& array) {
  for (int i = 0; i < kDTypeCount; ++i) {
    if (exchange_dtype(static_cast<DType>(i)) == array.dtype()) return static_cast<DType>(i);
  }
  return std::nullopt;
}

nb::object to_numpy(const Tensor& tensor) {
  check(!tensor.requires_grad() || !modes.grad_enabled,
        "numpy: the tensor requires grad. Use tensor.detach().numpy().");
  check<ErrorKind::Type>(tensor.dtype() != DType::BFloat16,
                         "numpy: NumPy has no bfloat16. Convert with float() first.");
  const nb::capsule owner(Ref<Storage>(tensor.impl()->storage).leak(),
                          [](void* storage) noexcept { Ref<Storage>::adopt(static_cast<Storage*>(storage)); });
  const std::vector<size_t> shape(tensor.sizes().begin(), tensor.sizes().end());
  return nb::cast(nb::ndarray<nb::numpy>(tensor.storage().expose() + tensor.offset() * tensor.itemsize(), shape.size(),
                                         shape.data(), owner, tensor.strides().data(), exchange_dtype(tensor.dtype()),
                                         nb::device::cpu::value));
}

}  // namespace

bool is_numpy_array(nb::handle object) {
  for (const PyTypeObject* type = Py_TYPE(object.ptr()); type != nullptr; type = type->tp_base) {
    if (std::string_view(type->tp_name) == "numpy.ndarray") return true;
  }
  return false;
}

Tensor share_array(nb::handle object) {
  auto array = std::make_unique<Array>();
  const std::optional<DType> dtype = nb::try_cast(object, *array, false) ? dtype_of_array(*array) : std::nullopt;
  if (!dtype)
    fail<ErrorKind::Type>("cannot convert an array of dtype ", nb::str(object.attr("dtype")).c_str(), " to a tensor");
  const Ints sizes(array->shape_ptr(), static_cast<int64_t>(array->ndim()));
  const Ints strides(array->stride_ptr(), sizes.size());
  Ref<Storage> storage = Storage::borrow(const_cast<void*>(array->data()), extent(sizes, strides) * itemsize(*dtype),
                                         array.get(), [](void* owner) { delete static_cast<Array*>(owner); });
  array.release();
  return Tensor::over(std::move(storage), sizes, strides, 0, *dtype);
}

Tensor copy_of_array(nb::handle array) {
  const nb::object native = array.attr("dtype").attr("newbyteorder")("=");
  return share_array(nb::module_::import_("numpy").attr("array")(array, native));
}

namespace {

const Part part([](nb::module_& module) {
  module.def("from_numpy", share_array, nb::arg("ndarray"), "A tensor that shares a NumPy array's memory.");
  add_method("numpy", to_numpy, "A NumPy array that shares this tensor's memory.");
});

}  // namespace
}  // namespace rushlight::python
