// Questions about type promotion.
#include "bindings/arguments.h"
#include "bindings/casters.h"
#include "dispatch/pointwise.h"

namespace rushlight::python {
namespace {

Value operand_of(nb::handle object) {
  if (is_tensor(object)) return tensor_of(object);
  const std::optional<Scalar> number = as_number(object);
  check<ErrorKind::Type>(number.has_value(), "result_type: expected a Tensor or a number, but got ",
                         class_name(object));
  return *number;
}

const Part part([](nb::module_& module) {
  module.def(
      "result_type", [](nb::handle a, nb::handle b) { return result_type({operand_of(a), operand_of(b)}); },
      nb::arg("tensor"), nb::arg("other"), "The dtype in which arithmetic on two tensors or numbers is done.");
  module.def("promote_types", promote_types, nb::arg("type1"), nb::arg("type2"),
             "The smallest dtype that is neither narrower nor of a lower kind than either.");
  module.def("can_cast", can_cast, nb::arg("from_"), nb::arg("to"),
             "Whether a result of the first dtype may be written to a tensor of the second.");
});

}  // namespace
}  // namespace rushlight::python
