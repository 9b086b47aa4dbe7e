// What `rushlight.compile` is made of.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/casters.h"
#include "core/host.h"
#include "graph/capture.h"
#include "graph/printing.h"

namespace rushlight::python {
namespace {

using Entry = graph::Compiled::Entry;
using TitledGraphs = std::vector<std::pair<std::string, const graph::Graph*>>;

struct Compiled {
  explicit Compiled(bool must_be_whole) : plans(make_ref<graph::Compiled>(must_be_whole)) {}

  Ref<graph::Compiled> plans;
};

template <class Run>
nb::object call_within(const Run& run, nb::handle function, const nb::tuple& args, const nb::dict& kwargs) {
  nb::object result;
  run([&] { result = owned(PyObject_Call(function.ptr(), args.ptr(), kwargs.ptr())); });
  return result;
}

std::vector<Entry> entries_of(const Compiled& self) {
  const HostUnlocked unlocked;
  const std::list<Entry> entries = self.plans->entries();
  return {entries.begin(), entries.end()};
}

TitledGraphs graphs_of(const Entry& entry, bool optimized) {
  if (!optimized) return {{"as captured", &entry.plan->captured()}};
  TitledGraphs graphs;
  for (const graph::Fold& fold : entry.plan->folds()) {
    std::string title = "when a weight changes, to give";
    for (const graph::Id id : fold.outputs) title += text(" %", id);
    graphs.emplace_back(std::move(title), &fold.schedule.graph());
  }
  graphs.emplace_back("on each call", &entry.plan->schedule().graph());
  return graphs;
}

std::string text_of(const Entry& entry, bool optimized) {
  std::string out;
  for (const auto& [title, part] : graphs_of(entry, optimized)) out += text("# ", title, "\n", graph::to_text(*part));
  return out;
}

std::vector<std::string> operators_of(const Entry& entry, bool optimized) {
  std::vector<std::string> names;
  for (const graph::Step& step : graphs_of(entry, optimized).back().second->steps) names.push_back(step.name());
  return names;
}

const Part part([](nb::module_& module) {
  nb::class_<Entry>(module, "_Plan")
      .def_ro("is_backward", &Entry::is_backward)
      .def_ro("number", &Entry::number)
      .def_ro("runs", &Entry::runs)
      .def_prop_ro("peak_bytes", [](const Entry& self) { return self.plan->schedule().peak_bytes(); })
      .def("operators", operators_of, nb::arg("optimized"))
      .def("text", text_of, nb::arg("optimized"))
      .def(
          "dot", [](const Entry& self, bool optimized) { return graph::to_dot(graphs_of(self, optimized)); },
          nb::arg("optimized"));
  nb::class_<Compiled>(module, "_Compiled")
      .def(nb::init<bool>(), nb::arg("must_be_whole"))
      .def("call",
           [](const Compiled& self, nb::handle function, const nb::tuple& args, const nb::dict& kwargs) {
             return call_within([&](FunctionRef<void()> body) { self.plans->run(body); }, function, args, kwargs);
           })
      .def("plans", entries_of)
      .def("clear", [](const Compiled& self) {
        const HostUnlocked unlocked;
        self.plans->clear();
      });
  module.def("_call_eagerly", [](nb::handle function, const nb::tuple& args, const nb::dict& kwargs) {
    return call_within(graph::run_eagerly, function, args, kwargs);
  });
  module.def("_before_fork", graph::before_fork);
  module.def("_after_fork", graph::after_fork);
  module.def(
      "_mark_weight",
      [](nb::handle object) {
        if (is_tensor(object)) tensor_of(object).impl()->is_weight = true;
      },
      nb::arg("object").none());
});

}  // namespace
}  // namespace rushlight::python
