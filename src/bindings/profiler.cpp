// The recorder, on which `rushlight.profiler` is built. Results cross as tuples, in the order of their C++ fields.
#include "bindings/casters.h"
#include "dispatch/observed.h"
#include "profiler/recorder.h"

namespace rushlight::python {
namespace {

using profiler::Ledger;
using profiler::Recorder;

/// A name need not be valid Unicode.
std::string utf8(nb::handle string) {
  const nb::bytes bytes(owned(PyUnicode_AsEncodedString(string.ptr(), "utf-8", "backslashreplace")));
  return {bytes.c_str(), bytes.size()};
}

std::string python_stack() {
  constexpr int kMostFrames = 64;
  std::string lines;
  if (PyGILState_Check() == 0) return lines;
  nb::object current = nb::borrow(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  for (int depth = 0; depth < kMostFrames && current.is_valid(); ++depth) {
    auto* frame = reinterpret_cast<PyFrameObject*>(current.ptr());
    const nb::object holder = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetCode(frame)));
    const auto* code = reinterpret_cast<PyCodeObject*>(holder.ptr());
    lines += text(utf8(code->co_filename), "(", PyFrame_GetLineNumber(frame), "): ", utf8(code->co_name), "\n");
    current = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetBack(frame)));
  }
  return lines;
}

nb::str to_string(profiler::Text text) { return text != nullptr ? nb::str(text->data(), text->size()) : nb::str(""); }

nb::tuple to_tuple(const profiler::Key& key) {
  return nb::make_tuple(static_cast<int>(key.kind), static_cast<int>(key.phase), to_string(key.name),
                        to_string(key.shapes), to_string(key.stack), to_string(key.module));
}

double microseconds(int64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1000; }

nb::object whole(double count) { return nb::steal(PyLong_FromDouble(count)); }

nb::tuple to_tuple(const profiler::Measures& m) {
  return nb::make_tuple(m.count, microseconds(m.cpu_time), microseconds(m.self_cpu_time), microseconds(m.kernel_time),
                        microseconds(m.device_time), microseconds(m.self_device_time), m.cpu_memory, m.self_cpu_memory,
                        m.device_memory, m.self_device_memory, whole(m.cost.flops), whole(m.cost.bytes),
                        whole(m.credited_flops));
}

nb::list totals(const Recorder& recorder) {
  nb::list rows;
  for (const auto& [key, measures] : recorder.profile().totals)
    rows.append(nb::make_tuple(to_tuple(key), to_tuple(measures)));
  return rows;
}

nb::tuple event_at(const Recorder& recorder, size_t index) {
  const profiler::Profile& profile = recorder.profile();
  check<ErrorKind::Index>(index < profile.events.size(), "there is no event ", index);
  const profiler::Event& event = profile.events[index];
  return nb::make_tuple(to_tuple(event.key), to_tuple(event.measures), event.id, event.parent,
                        event.start - profile.start, event.end - profile.start, event.thread, event.node, event.forward,
                        to_string(event.types), static_cast<int>(event.device.index));
}

nb::list indices_of(const Recorder& recorder, int kind) {
  const std::vector<profiler::Event>& events = recorder.profile().events;
  nb::list indices;
  for (size_t i = 0; i < events.size(); ++i) {
    if (static_cast<int>(events[i].key.kind) == kind) indices.append(i);
  }
  return indices;
}

nb::list memory(const Recorder& recorder) {
  const profiler::Profile& profile = recorder.profile();
  check(profile.end != 0, "the profile has not stopped, or belongs to the parent of this process");
  const auto sample_of = [&](const Ledger::Sample& sample) {
    nb::list bytes;
    for (const int64_t part : sample.bytes) bytes.append(part);
    return nb::make_tuple(microseconds(sample.time - profile.start), nb::tuple(bytes));
  };
  nb::list devices;
  for (const auto& [index, ledger] : profile.ledgers) {
    nb::list holdings;
    for (const auto& [owner, is_earlier, bytes, blocks] : ledger.alive_at_peak()) {
      holdings.append(nb::make_tuple(static_cast<int>(owner.role), to_string(owner.module), to_string(owner.span),
                                     is_earlier, bytes, blocks));
    }
    nb::list timeline;
    for (const Ledger::Sample& sample : ledger.timeline()) timeline.append(sample_of(sample));
    devices.append(nb::make_tuple(index, sample_of(ledger.peak()), holdings, timeline, ledger.changes_per_sample()));
  }
  return devices;
}

template <class Enum>
Enum numbered(int number, Enum last) {
  check<ErrorKind::Value>(number >= 0 && number <= static_cast<int>(last), "expected a number from 0 to ",
                          static_cast<int>(last), ", but got ", number);
  return static_cast<Enum>(number);
}

void bind_recorder(nb::module_& module) {
  nb::class_<Recorder>(module, "_Recorder")
      .def(
          "__init__",
          [](Recorder* self, bool device, bool shapes, bool stacks, bool memory, bool modules, int64_t most_events) {
            new (self) Recorder({device, shapes, stacks, memory, modules, most_events});
          },
          nb::arg("device"), nb::arg("shapes"), nb::arg("stacks"), nb::arg("memory"), nb::arg("modules"),
          nb::arg("most_events"))
      .def("stop", &Recorder::stop)
      .def("time_host", [](Recorder& self, bool enabled) { self.profile().times_host = enabled; })
      .def("time_device", [](Recorder& self, bool enabled) { self.profile().times_device = enabled; })
      .def("start", [](const Recorder& self) { return self.profile().start; })
      .def("end", [](const Recorder& self) { return self.profile().end; })
      .def("event_count", [](const Recorder& self) { return self.profile().events.size(); })
      .def("dropped_events", [](const Recorder& self) { return self.profile().dropped_events(); })
      .def("has_dropped_texts", [](const Recorder& self) { return self.profile().texts.has_overflowed(); })
      .def("event", event_at)
      .def("indices_of", indices_of)
      .def("totals", totals)
      .def("memory", memory);
}

/// PyTorch's tutorials pass one with `verbose` to get the events' stacks, which `with_stack` alone gives here.
struct ExperimentalConfig {
  bool verbose;
};

const Part part([](nb::module_& module) {
  module.def_submodule("_profiler").attr("_ExperimentalConfig") =
      nb::class_<ExperimentalConfig>(module, "_ExperimentalConfig")
          .def(nb::init<bool>(), nb::kw_only(), nb::arg("verbose") = false)
          .def_ro("verbose", &ExperimentalConfig::verbose);
  profiler::describe_host_stack = python_stack;
  bind_recorder(module);
  module.def("_is_profiling", [] { return is_observed(Spans); });
  module.def("_begin_span", [](int kind, const nb::str& name) -> uint64_t {
    return is_observed(Spans) ? observer->begin({numbered(kind, SpanKind::User), utf8(name)}) : 0;
  });
  module.def("_end_span", [](uint64_t ticket) {
    if (ticket != 0) observer->end(ticket);
  });
  module.def("_assign_memory", [](const Tensor& tensor, int role, const nb::str& owner) {
    if (is_observed(Blocks)) profiler::assign_memory(tensor.storage(), numbered(role, MemoryRole::Other), utf8(owner));
  });
  module.def("_assign_companion", [](const Tensor& tensor, int role, const Tensor& parameter) {
    if (is_observed(Blocks))
      observer->note_companion(tensor.storage(), numbered(role, MemoryRole::Other), parameter.storage());
  });
  module.def("_reset_memory_peak", reset_allocator_peak);
  module.def(
      "_kernel_time",
      [](const nb::callable& function) {
        const KernelTotals totals = kernel_time([&] { function(); });
        return nb::make_tuple(static_cast<double>(totals.nanoseconds) / 1e9, totals.launches);
      },
      "Runs a function, and returns the seconds that it spent within kernels, and how many it launched.");
});

}  // namespace
}  // namespace rushlight::python
