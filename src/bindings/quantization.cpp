#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings/casters.h"
#include "bindings/graphs.h"
#include "ops/quantized.h"
#include "quantization/quantizer.h"

namespace rushlight::python {
namespace {

using quantization::Calibration;
using quantization::Quantizer;

void construct(Quantizer* self, graph::Graph graph, const std::vector<Tensor>& weights, nb::handle is_excluded,
               const std::string& method) {
  std::optional<Calibration> calibration;
  if (method != "dynamic") calibration = method == "entropy" ? Calibration::Entropy : Calibration::MinMax;
  const auto ask = [&](const std::string& scope, const std::string& name) {
    return nb::cast<bool>(is_excluded(scope, name));
  };
  new (self) Quantizer(std::move(graph), TensorList(weights.data(), std::ssize(weights)), ask, calibration);
}

const Part part([](nb::module_& module) {
  nb::class_<Quantizer>(module, "_Quantizer")
      .def("__init__", construct)
      .def("observe", [](Quantizer& self,
                         const std::vector<Tensor>& inputs) { self.observe({inputs.data(), std::ssize(inputs)}); })
      .def("finish", [](const Quantizer& self, bool is_narrow) {
        auto [graph, weights, report] = self.finish(is_narrow);
        return std::tuple(std::move(graph), std::move(weights), std::move(report));
      });
  module.def("_quantizer_keeps", [] { return Keeps{quantization::keeps_whole}; });
  module.def("_needs_narrow_weights", [] {
    return ops::int8_support.needs_narrow_weights != nullptr && ops::int8_support.needs_narrow_weights();
  });
});

}  // namespace
}  // namespace rushlight::python
