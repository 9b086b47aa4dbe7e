// Tensors from Python data.
#include "bindings/arguments.h"
#include "bindings/arrays.h"
#include "bindings/casters.h"
#include "dispatch/history.h"
#include "ops/copy.h"

namespace rushlight::python {
namespace {

Tensor make_tensor(nb::handle data, std::optional<DType> dtype, bool requires_grad) {
  const bool is_array = is_numpy_array(data);
  Tensor tensor = copy_of_array(is_array ? nb::borrow(data) : nb::module_::import_("numpy").attr("array")(data));
  tensor = ops::to_dtype(
      tensor, dtype.value_or(!is_array && is_floating(tensor.dtype()) ? default_dtype() : tensor.dtype()), false, true);
  set_requires_grad(tensor, requires_grad);
  return tensor;
}

}  // namespace

PyObject* construct_tensor(PyTypeObject* type, PyObject* /*args*/, PyObject* /*keywords*/) {
  return guarded([&] {
    return make_instance(reinterpret_cast<PyObject*>(type), Tensor::empty({0}, default_dtype())).release().ptr();
  });
}

namespace {

const Part part([](nb::module_& module) {
  module.def("tensor", make_tensor, nb::arg("data"), nb::kw_only(), nb::arg("dtype") = nb::none(),
             nb::arg("requires_grad") = false, "A new tensor with a copy of the data.");
  module.def("_make_subclass", [](nb::handle type, const Tensor& data, bool requires_grad) {
    Tensor tensor = data.alias();
    set_requires_grad(tensor, requires_grad);
    return make_instance(type, std::move(tensor));
  });
});

}  // namespace
}  // namespace rushlight::python
