// Settings and statistics of the process.
#include <algorithm>

#include "bindings/casters.h"
#include "core/threads.h"
#include "cpu/backend.h"
#include "cpu/engine.h"
#include "cpu/onednn/onednn.h"
#include "cpu/peak.h"
#include "dispatch/backlog.h"
#include "dispatch/modes.h"

namespace rushlight::python {
namespace {

class CallLog final : public Interceptor {
 public:
  CallLog() { set_active(true); }

  Tensors intercept(const Op& op, Args args, CallForm /*form*/, FunctionRef<Tensors(Args)> proceed) override {
    signatures.append(op.signature);
    return proceed(args);
  }

  nb::list signatures;
};

nb::list operator_signatures(bool with_gradient_only) {
  nb::list signatures;
  for (const Op* op : all_ops()) {
    if (op->gradient || !with_gradient_only) signatures.append(op->signature);
  }
  return signatures;
}

/// For each record, its name, and its parameters with whether they have defaults.
nb::list operator_parameters() {
  nb::list records;
  for (const Op* op : all_ops()) {
    nb::list parameters;
    for (const Parameter& parameter : op->schema().parameters) {
      parameters.append(nb::make_tuple(std::string(parameter.name), parameter.has_default()));
    }
    records.append(nb::make_tuple(std::string(op->name()), parameters));
  }
  return records;
}

void force_engine(const std::string& name) {
  static constexpr auto kNames =
      std::to_array<std::string_view>({"automatic", "onednn", "direct", "winograd", "sliding"});
  const auto* found = std::ranges::find(kNames, name);
  check<ErrorKind::Value>(found != kNames.end(), "there is no engine named '", name, "'");
  cpu::forced_engine = static_cast<cpu::Engine>(found - kNames.begin());
}

/// For the signature of each pointwise record, whether it takes only integers.
nb::dict pointwise_signatures() {
  nb::dict signatures;
  for (const Op* op : all_ops()) {
    if (op->has(Pointwise)) signatures[op->signature] = op->has(IntegerOnly);
  }
  return signatures;
}

nb::dict memory_stats() {
  const AllocatorStats stats = allocator_stats();
  nb::dict result;
  result["in_use"] = stats.in_use;
  result["peak_in_use"] = stats.peak_in_use;
  result["reserved"] = stats.reserved;
  return result;
}

const Part part([](nb::module_& module) {
  module.def("get_num_threads", thread_count, "The number of threads that kernels use.");
  module.def("set_num_threads", set_thread_count, nb::arg("threads"), "Sets the number of threads that kernels use.");
  module.def("get_default_dtype", default_dtype, "The dtype that Python floats give.");
  module.def(
      "set_default_dtype",
      [](DType dtype) {
        pay_backlog();
        set_default_dtype(dtype);
      },
      nb::arg("d"), "Sets the dtype that Python floats give.");
  module.def("_instruction_set", cpu::instruction_set);
  module.def("_measure_peak_flops", cpu::measure_peak_flops);
  module.def("_onednn_version", cpu::onednn::version);
  module.def("_allows_winograd", [] { return cpu::allows_winograd.load(); });
  module.def("_allow_winograd", [](bool allowed) {
    pay_backlog();
    cpu::allows_winograd = allowed;
  });
  module.def("_force_engine", force_engine);
  module.def("_memory_stats", memory_stats);
  module.def("_release_cached_memory", release_cached_memory);
  module.def("_layout_conversions", Storage::conversion_count);
  module.def("_has_hidden_layout", [](const Tensor& tensor) { return tensor.storage().layout().has_value(); });
  module.def("_pointwise_signatures", pointwise_signatures);
  module.def("_operator_parameters", operator_parameters);
  module.def("_operator_signatures", operator_signatures, nb::arg("with_gradient_only") = false);
  module.def(
      "_log_calls",
      [](const nb::callable& function) {
        const CallLog log;
        function();
        return log.signatures;
      },
      "Runs a function, and returns the signature of each operator that it called.");
});

}  // namespace
}  // namespace rushlight::python
