// What `onnx.export` writes, as plain Python data.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "bindings/casters.h"
#include "bindings/graphs.h"
#include "onnx/export/model.h"

namespace rushlight::python {
namespace {

namespace exporting = onnx::exporting;

nb::list listed(const std::vector<exporting::Port>& ports) {
  nb::list list;
  for (const auto& [name, dtype, sizes] : ports) list.append(nb::make_tuple(name, dtype, sizes));
  return list;
}

nb::tuple lower(const graph::Graph& graph, const std::vector<Tensor>& weights, int64_t opset,
                std::vector<std::string> output_names, bool stores_weights, bool folds_constants) {
  const exporting::Model model = exporting::lower(graph, {weights.data(), std::ssize(weights)},
                                                  {opset, std::move(output_names), stores_weights, folds_constants});
  nb::list nodes;
  for (const auto& [type, name, inputs, outputs, attributes] : model.nodes)
    nodes.append(nb::make_tuple(type, name, inputs, outputs, attributes));
  return nb::make_tuple(listed(model.inputs), listed(model.outputs), nodes, model.initializers);
}

const Part part([](nb::module_& module) {
  module.def("_keeps_for_onnx", [] { return Keeps{exporting::has_rule}; });
  module.def("_lower_to_onnx", lower);
});

}  // namespace
}  // namespace rushlight::python
