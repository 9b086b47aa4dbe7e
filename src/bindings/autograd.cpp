// The backward engine, the gradient modes, and a tensor's own switches.
#include "autograd/engine.h"
#include "bindings/casters.h"
#include "bindings/hooks.h"
#include "dispatch/history.h"
#include "dispatch/modes.h"

namespace rushlight::python {
namespace {

constinit thread_local bool is_inference_mode = false;

Tensors required_tensors(const nb::tuple& items, std::string_view what) {
  Tensors tensors = optional_tensors(items, what);
  for (const Tensor& tensor : tensors) check<ErrorKind::Type>(tensor.defined(), what, " must hold Tensors, not None");
  return tensors;
}

void backward(const nb::tuple& roots, const nb::tuple& seeds, const std::optional<nb::tuple>& inputs, bool retain_graph,
              bool create_graph) {
  const Tensors targets = inputs ? required_tensors(*inputs, "inputs") : Tensors();
  autograd::backward(required_tensors(roots, "the outputs"), optional_tensors(seeds, "the gradients"),
                     {retain_graph, create_graph}, inputs ? std::optional<TensorList>(targets) : std::nullopt);
}

nb::object grad(const nb::tuple& roots, const nb::tuple& seeds, const nb::tuple& inputs, bool retain_graph,
                bool create_graph) {
  check(!inputs.empty(), "the inputs of grad cannot be empty");
  return to_python(autograd::grad(required_tensors(roots, "the outputs"), optional_tensors(seeds, "the gradients"),
                                  required_tensors(inputs, "inputs"), {retain_graph, create_graph}));
}

const Part part([](nb::module_& module) {
  module.def("is_grad_enabled", [] { return modes.grad_enabled; }, "Whether this thread records operations.");
  module.def("_set_grad_enabled", [](bool enabled) { modes.grad_enabled = enabled; });
  module.def(
      "is_inference_mode_enabled", [] { return is_inference_mode; }, "Whether this thread is in inference_mode.");
  module.def("_set_inference_mode", [](bool enabled) { is_inference_mode = enabled; });
  module.def("_backward", backward, nb::arg("roots"), nb::arg("seeds"), nb::arg("inputs").none(),
             nb::arg("retain_graph"), nb::arg("create_graph"));
  module.def("_grad", grad);
  module.def("_is_in_partial_pass", autograd::is_in_partial_pass);
  add_method(
      "detach_",
      [](const Tensor& self) {
        detach_in_place(self);
        return self;
      },
      "Cuts this tensor off from the graph, and returns it.");
  add_method("retain_grad", retain_grad, "Has backward passes fill this tensor's grad, although it is not a leaf.");
});

}  // namespace
}  // namespace rushlight::python
