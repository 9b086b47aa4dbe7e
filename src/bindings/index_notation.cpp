// What `rushlight.kernel` is made of.
#include <nanobind/stl/vector.h>

#include "bindings/arguments.h"
#include "bindings/casters.h"
#include "graph/notation/lowering.h"

namespace rushlight::python {
namespace {

using graph::notation::Definition;
using graph::notation::Quantity;

std::vector<std::string> names_of(const Definition& definition, Ints variables) {
  std::vector<std::string> names;
  for (const int64_t id : variables) names.push_back(definition.variables[id].name.text);
  return names;
}

Quantity as_quantity(nb::handle object, const std::string& name) {
  if (is_tensor(object)) return {tensor_of(object)};
  const std::optional<Scalar> number = as_number(object);
  if (!number) fail<ErrorKind::Type>("expected '", name, "' to be a tensor or a number, not ", class_name(object));
  return {.number = *number};
}

std::vector<Tensor> evaluate(const Definition& definition, const nb::args& args) {
  const std::vector<std::string> names = names_of(definition, definition.parameters);
  check<ErrorKind::Type>(args.size() == names.size(), "expected ", names.size(), " arguments, but got ", args.size());
  std::vector<Quantity> arguments;
  for (size_t i = 0; i < names.size(); ++i) arguments.push_back(as_quantity(args[i], names[i]));
  try {
    const Tensors outputs = graph::notation::evaluate(definition, arguments);
    return {outputs.begin(), outputs.end()};
  } catch (Error& error) {
    error.blame(definition.name);
    throw;
  }
}

const Part part([](nb::module_& module) {
  nb::class_<Definition>(module, "_IndexNotation")
      .def(nb::init<std::string>(), nb::arg("source"))
      .def_ro("name", &Definition::name)
      .def_prop_ro("parameters", [](const Definition& self) { return names_of(self, self.parameters); })
      .def_prop_ro("outputs", [](const Definition& self) { return names_of(self, self.outputs); })
      .def("evaluate", evaluate);
});

}  // namespace
}  // namespace rushlight::python
