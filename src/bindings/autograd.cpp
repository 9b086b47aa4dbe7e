// The backward engine, graph nodes and gradient modes.
#include <nanobind/stl/vector.h>

#include "autograd/engine.h"
#include "bindings/casters.h"
#include "dispatch/history.h"
#include "dispatch/modes.h"

namespace rushlight::python {
namespace {

Tensors tensors_of(const nb::tuple& items) {
  Tensors tensors;
  for (const nb::handle item : items) {
    check<ErrorKind::Type>(item.is_none() || is_tensor(item), "expected Tensors, but got ", class_name(item));
    tensors.push_back(item.is_none() ? Tensor() : tensor_of(item));
  }
  return tensors;
}

}  // namespace

int traverse_hooks(const Tensor& /*tensor*/, visitproc /*visit*/, void* /*arg*/) { return 0; }
void clear_hooks(const Tensor& /*tensor*/) {}

namespace {

const Part part([](nb::module_& module) {
  module.def("is_grad_enabled", [] { return modes.grad_enabled; }, "Whether this thread records operations.");
  module.def("_set_grad_enabled", [](bool enabled) { modes.grad_enabled = enabled; });
  module.def("_backward", [](const nb::tuple& roots, const nb::tuple& seeds, bool retain_graph, bool create_graph) {
    autograd::backward(tensors_of(roots), tensors_of(seeds), {retain_graph, create_graph});
  });
  module.def("_grad", [](const nb::tuple& roots, const nb::tuple& seeds, const nb::tuple& inputs, bool retain_graph,
                         bool create_graph) {
    return to_python(
        autograd::grad(tensors_of(roots), tensors_of(seeds), tensors_of(inputs), {retain_graph, create_graph}));
  });
  add_method(
      "requires_grad_",
      [](const Tensor& self, bool requires_grad) {
        set_requires_grad(self, requires_grad);
        return self;
      },
      nb::arg("requires_grad") = true, "Sets whether operations on this tensor are recorded, and returns it.");
});

}  // namespace
}  // namespace rushlight::python
