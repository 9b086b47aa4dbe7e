#include "bindings/pinning.h"

#include "bindings/casters.h"
#include "core/device_backend.h"
#include "dispatch/sparse.h"
#include "ops/copy.h"

namespace rushlight::python {

Tensor pinned_copy(const Tensor& tensor) {
  check(tensor.device().type == DeviceType::CPU && !tensor.is_sparse(),
        "only dense CPU tensors can be pinned, but this one is ", tensor.sparsity(), " on ", tensor.device());
  const Tensor model = ops::to_copy(tensor.alias(), Value(), Device{DeviceType::Meta});
  Tensor copy =
      Tensor::over(allocate_pinned(model.storage().bytes()), model.sizes(), model.strides(), 0, model.dtype());
  ops::copy.in_place(copy, tensor);
  return copy;
}

namespace {

const Part part([](nb::module_& module) {
  module.def("_pinned_copy", pinned_copy);
  module.def("_is_pinned", [](const Tensor& tensor) { return is_pinned(tensor.storage()); });
});

}  // namespace
}  // namespace rushlight::python
