// `repr` of a tensor, and its options.
#include "io/printing.h"

#include "bindings/casters.h"

namespace rushlight::python {
namespace {

// More digits than this say nothing about a double.
constexpr int64_t kMostDigits = 1074;

io::PrintOptions current_options;

io::PrintOptions options_of_profile(const std::string& profile) {
  if (profile == "short") return {.precision = 2, .edge_items = 2};
  if (profile == "full") return {.threshold = INT64_MAX};
  check<ErrorKind::Value>(profile == "default", "the profile must be 'default', 'short' or 'full', but got '", profile,
                          "'");
  return {};
}

/// The options are floats in Python, where infinity is a common way to say "no limit".
void assign(int64_t& option, std::optional<double> value, const char* name) {
  if (!value) return;
  check<ErrorKind::Value>(*value >= 0, name, " cannot be ", *value);
  option = *value >= 0x1p63 ? INT64_MAX : static_cast<int64_t>(*value);
}

void set_options(std::optional<int64_t> precision, std::optional<double> threshold, std::optional<double> edge_items,
                 std::optional<double> line_width, const std::optional<std::string>& profile,
                 std::optional<bool> scientific) {
  io::PrintOptions options = profile ? options_of_profile(*profile) : current_options;
  options.precision = precision.value_or(options.precision);
  check<ErrorKind::Value>(options.precision >= 0 && options.precision <= kMostDigits, "precision must be from 0 to ",
                          kMostDigits, ", but got ", options.precision);
  assign(options.threshold, threshold, "threshold");
  assign(options.edge_items, edge_items, "edgeitems");
  assign(options.line_width, line_width, "linewidth");
  options.scientific = scientific;
  current_options = options;
}

std::string represent(const Tensor& self) {
  const nb::object object = to_python(self);
  return io::format_tensor(self, current_options, Py_TYPE(object.ptr()) == tensor_type ? "tensor" : class_name(object));
}

const Part part([](nb::module_& module) {
  add_method("__repr__", represent);
  module.def("set_printoptions", set_options, nb::arg("precision") = nb::none(), nb::arg("threshold") = nb::none(),
             nb::arg("edgeitems") = nb::none(), nb::arg("linewidth") = nb::none(), nb::arg("profile") = nb::none(),
             nb::arg("sci_mode") = nb::none(),
             "Sets how tensors are printed. The profile, 'default', 'short' or 'full', applies first. Options that are "
             "left out keep their values, except sci_mode, for which None lets the values decide.");
});

}  // namespace
}  // namespace rushlight::python
