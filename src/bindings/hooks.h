// Python functions as hooks in the autograd graph.
#pragma once

#include "bindings/tensor.h"
#include "dispatch/node.h"

namespace rushlight::python {

/// Where a hook sits, which decides what it is given and what it may return.
enum class HookKind : uint8_t {
  Gradient,     ///< `hook(grad) -> grad | None`
  Accumulated,  ///< `hook(tensor) -> None`
  BeforeNode,   ///< `hook(grad_outputs) -> grad_outputs | None`
  AfterNode,    ///< `hook(grad_inputs, grad_outputs) -> grad_inputs | None`
};

/// Returns the `RemovableHandle`.
nb::object add_hook(Hooks& hooks, HookKind kind, const nb::callable& function);

/// Shows the collector the Python objects that `node` holds, if the caller has the only reference to it.
int traverse_node(const Node& node, visitproc visit, void* arg);

/// A sequence of tensors and Nones. `what` names it in the error.
Tensors optional_tensors(nb::handle sequence, std::string_view what);

}  // namespace rushlight::python
