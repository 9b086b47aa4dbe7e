// Operators that a user's shared library defines, for `rushlight.ops`.
#include "api/operator_libraries.h"

#include "bindings/casters.h"
#include "bindings/operators.h"

namespace rushlight::python {
namespace {

const Part part([](nb::module_& module) {
  module.def("_load_operator_library", api::load_operator_library);
  module.def(
      "_operators_in",
      [](const std::string& space) {
        const std::string prefix = space + "::";
        nb::dict operators;
        for (const Op* op : all_ops()) {
          if (!op->name().starts_with(prefix)) continue;
          const std::string_view name = op->name().substr(prefix.size());
          operators[nb::str(name.data(), name.size())] = python_function(*op);
        }
        return operators;
      },
      "Those of a namespace, by their short names.");
});

}  // namespace
}  // namespace rushlight::python
