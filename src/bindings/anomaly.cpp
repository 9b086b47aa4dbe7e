// The switch for anomaly detection, and Python's stack as the origin of a node.
#include "autograd/anomaly.h"

#include "bindings/casters.h"

namespace rushlight::python {
namespace {

/// It runs no Python code until it is described, because nodes are made in the middle of changes to the graph.
class PythonStack final : public Origin {
 public:
  PythonStack() {
    nb::list frames;
    nb::object current = nb::borrow(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
    while (current.is_valid()) {
      auto* frame = reinterpret_cast<PyFrameObject*>(current.ptr());
      const nb::object code = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetCode(frame)));
      frames.append(
          nb::make_tuple(code.attr("co_filename"), PyFrame_GetLineNumber(frame), code.attr("co_name"), nb::none()));
      current = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetBack(frame)));
    }
    frames.reverse();
    frames_ = frames.release();
  }
  ~PythonStack() override { release_anywhere(frames_.ptr()); }

  std::string describe() const override {
    const nb::object lines = nb::module_::import_("traceback").attr("format_list")(frames_);
    // A file's name need not be valid UTF-8.
    return nb::bytes(nb::str("").attr("join")(lines).attr("encode")("utf-8", "backslashreplace")).c_str();
  }

 private:
  nb::handle frames_;  // in the form that the traceback module takes
};

Ref<Origin> locate() { return make_ref<PythonStack>(); }

const Part part([](nb::module_& module) {
  module.def(
      "set_anomaly_enabled",
      [](bool enabled, bool check_nan) { autograd::set_anomaly_detection(enabled ? locate : nullptr, check_nan); },
      nb::arg("enabled"), nb::arg("check_nan") = true, "Turns anomaly detection on or off, for all threads.");
  module.def("is_anomaly_enabled", autograd::is_anomaly_enabled, "Whether anomaly detection is on.");
  module.def("is_anomaly_check_nan_enabled", autograd::anomaly_checks_nan,
             "Whether anomaly detection treats a NaN in a gradient as an error.");
});

}  // namespace
}  // namespace rushlight::python
