// What a back end that is written in Python needs of a graph.
#include <nanobind/stl/vector.h>

#include "bindings/casters.h"
#include "bindings/size.h"
#include "graph/interpret.h"
#include "graph/partition.h"

namespace rushlight::python {
namespace {

using graph::Argument;
using graph::Graph;
using graph::Id;

class PythonRoutine final : public graph::Routine {
 public:
  PythonRoutine(std::string name, nb::object function, Graph part)
      : name_(std::move(name)), function_(function.release().ptr()), part_(std::move(part)) {}
  ~PythonRoutine() override { release_anywhere(function_); }

  std::string name() const override { return name_; }
  std::vector<const Graph*> bodies() const override { return {&part_}; }

  std::vector<graph::Datum> run(const std::vector<graph::Datum>& inputs) const override {
    const nb::gil_scoped_acquire locked;
    Tensors tensors;
    for (const graph::Datum& input : inputs) tensors.push_back(graph::as_tensor(input));
    const auto results = nb::cast<std::vector<Tensor>>(nb::handle(function_)(to_python(tensors)));
    return {results.begin(), results.end()};
  }

 private:
  std::string name_;
  PyObject* function_;
  Graph part_;
};

Graph delegate(Graph graph, const std::string& name, nb::handle supports, nb::handle prepare) {
  graph::delegate(
      graph, [&](Graph step) { return nb::cast<bool>(supports(std::move(step))); },
      [&](Graph part) {
        nb::object function = prepare(Graph(part));
        return std::make_shared<PythonRoutine>(name, std::move(function), std::move(part));
      });
  return graph;
}

nb::object literal_to_python(const Value& value) {
  using Kind = Value::Kind;
  switch (value.kind()) {
    case Kind::None: return nb::none();
    case Kind::IntList: return make_int_tuple(value.ints());
    case Kind::String: return nb::cast(std::string(value.as<std::string_view>()));
    case Kind::DType: return to_python(value.as<DType>());
    case Kind::Device: return to_python(value.as<Device>());
    case Kind::MemoryFormat: return nb::module_::import_("rushlight").attr(format_name(value.as<MemoryFormat>()));
    default: return number_to_python(value.scalar());
  }
}

/// The inputs, the steps and the outputs, in which `describe` has made an object for each variable.
nb::tuple contents_of(const Graph& graph, nb::handle describe) {
  std::vector<nb::object> objects;
  for (const graph::Variable& variable : graph.variables) {
    nb::list shape;
    for (int64_t dim = 0; dim < variable.model.dim(); ++dim)
      shape.append(!variable.axes.empty() && variable.axes[dim].varies ? nb::none()
                                                                       : nb::cast(variable.model.size(dim)));
    objects.push_back(describe(variable.name.empty() ? text("%", objects.size()) : variable.name,
                               variable.model.dtype(), to_python(variable.model.device()), nb::tuple(shape),
                               variable.constant));
  }
  const auto several = [&](const auto& ids) {
    nb::list list;
    for (const Id id : ids) list.append(id == graph::kAbsent ? nb::none() : objects[id]);
    return nb::tuple(list);
  };
  nb::list steps;
  for (const graph::Step& step : graph.steps) {
    const nb::dict arguments;
    for (size_t i = 0; i < step.arguments.size(); ++i) {
      const Argument& argument = step.arguments[i];
      const bool is_list = argument.form() == Argument::Form::TensorList || argument.form() == Argument::Form::Integers;
      const std::string_view name = step.op->schema().parameters[i].name;
      arguments[nb::str(name.data(), name.size())] = argument.is_literal() ? literal_to_python(argument.literal())
                                                     : is_list             ? several(argument.variables())
                                                                           : objects[argument.variables()[0]];
    }
    steps.append(nb::make_tuple(step.name(), arguments, several(step.results), step.scope));
  }
  return nb::make_tuple(several(graph.inputs), steps, several(graph.outputs));
}

const Part part([](nb::module_& module) {
  module.def("_delegate", delegate);
  module.def("_contents_of_part", contents_of);
  module.def(
      "_stamp",
      [](const Tensor& tensor) {
        tensor.storage().settle();
        return tensor.storage().is_exposed() ? std::nullopt : std::optional(tensor.storage().stamp());
      },
      "A number that changes with each write to the storage. None if writes may go unseen.");
});

}  // namespace
}  // namespace rushlight::python
