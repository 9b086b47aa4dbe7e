// What `rushlight.onnx.load` is built on. Python reads the file, and hands its nodes over one by one.
#include <nanobind/stl/vector.h>

#include "bindings/casters.h"
#include "graph/printing.h"
#include "onnx/builder.h"
#include "onnx/element_types.h"
#include "onnx/operators.h"

namespace rushlight::python {
namespace {

struct ImportedGraph {
  std::shared_ptr<const graph::Graph> graph;
};

/// `value` is a graph, a tensor of one element, or a list of integers, floats or strings.
onnx::Attribute to_attribute(nb::handle name, nb::handle value) {
  onnx::Attribute attribute{.name = nb::cast<std::string>(name)};
  if (nb::isinstance<ImportedGraph>(value)) {
    attribute.graph = nb::cast<const ImportedGraph&>(value).graph;
  } else if (is_tensor(value)) {
    attribute.element = onnx::read_scalar(tensor_of(value));
  } else {
    for (const nb::handle item : value) {
      if (nb::isinstance<nb::str>(item))
        attribute.strings.push_back(nb::cast<std::string>(item));
      else if (nb::isinstance<nb::float_>(item))
        attribute.reals.push_back(nb::cast<double>(item));
      else
        attribute.integers.push_back(nb::cast<int64_t>(item));
    }
  }
  return attribute;
}

void make_node(onnx::Node* memory, std::string op, std::string name, int64_t version, const nb::dict& attributes) {
  onnx::Node node{.op = std::move(op), .name = std::move(name), .version = version};
  for (const auto& [key, value] : attributes) node.attributes.push_back(to_attribute(key, value));
  new (memory) onnx::Node(std::move(node));
}

nb::list run(const ImportedGraph& imported, const nb::list& inputs) {
  onnx::Data data;
  for (const nb::handle input : inputs) {
    if (nb::isinstance<nb::list>(input))
      data.emplace_back(nb::cast<onnx::Sequence>(input));
    else
      data.emplace_back(input.is_none() ? Tensor() : nb::cast<Tensor>(input));
  }
  nb::list outputs;
  for (const onnx::Datum& output : onnx::run_model(*imported.graph, data)) {
    outputs.append(onnx::is_present(output) ? std::visit([](const auto& value) { return nb::cast(value); }, output)
                                            : nb::none());
  }
  return outputs;
}

const Part part([](nb::module_& module) {
  using onnx::Builder;
  using onnx::Node;
  nb::class_<ImportedGraph>(module, "_OnnxGraph").def("run", run).def("__str__", [](const ImportedGraph& imported) {
    return graph::to_text(*imported.graph);
  });

  nb::class_<Node>(module, "_OnnxNode")
      .def("__init__", make_node)
      .def(
          "add_input",
          [](Node& node, int64_t type, const std::optional<Tensor>& number) {
            node.inputs.push_back({type, number ? std::optional(onnx::read_scalar(*number)) : std::nullopt});
          },
          nb::arg(), nb::arg().none())
      .def("add_output",
           [](Node& node, int64_t type, DType dtype, bool is_optional, const std::vector<int64_t>& empty_shape) {
             node.outputs.push_back({type, dtype, is_optional, Ints(empty_shape.data(), std::ssize(empty_shape))});
           })
      .def("place_on", [](Node& node, DeviceArgument device) { node.device = device.value_or({}); })
      .def("check", onnx::check_supported)
      .def_rw("captured", &Node::captured)
      .def_rw("is_on_host", &Node::is_on_host)
      .def_rw("is_training", &Node::is_training)
      .def_rw("updates_statistics", &Node::updates_statistics);

  nb::class_<Builder>(module, "_OnnxBuilder")
      .def(nb::init<>())
      .def("add_input", &Builder::add_input)
      .def("add_constant", &Builder::add_constant)
      .def("add_node", &Builder::add_node)
      .def("finish", [](Builder& builder, const Builder::Names& outputs) {
        return ImportedGraph{std::make_shared<const graph::Graph>(builder.finish(outputs))};
      });

  module.def("_onnx_newest_opset", [] { return onnx::kNewestOpset; });
  module.def("_onnx_dtype", onnx::dtype_for);
  module.def("_onnx_is_narrow", onnx::is_narrow);
  module.def("_onnx_roles", [](const std::string& op) {
    const onnx::Operator* found = onnx::find_operator(op);
    return found == nullptr ? std::nullopt : std::optional(std::string(found->roles));
  });
});

}  // namespace
}  // namespace rushlight::python
