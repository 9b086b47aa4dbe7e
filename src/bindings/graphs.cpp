// Graphs as called, and tracing them.
#include "bindings/graphs.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings/casters.h"
#include "graph/functional.h"
#include "graph/interpret.h"
#include "graph/printing.h"
#include "io/graph_text.h"

namespace rushlight::python {
namespace {

using graph::Graph;
using Named = std::vector<std::pair<std::string, Tensor>>;
using Axes = std::vector<std::tuple<int64_t, int64_t, std::string>>;

/// Carries Ctrl-C and the like past the tracer, which takes other exceptions for a refusal of some sizes.
struct Interruption {
  std::exception_ptr error;
};

/// Any other exception, with a message that has no traceback.
struct Refusal : Error {
  explicit Refusal(const nb::python_error& raised)
      : Error(ErrorKind::Runtime, text(class_name(raised.value()), ": ", nb::str(raised.value()).c_str())),
        error(std::current_exception()) {}

  std::exception_ptr error;
};

std::vector<graph::NamedTensor> named_tensors(const Named& pairs) {
  std::vector<graph::NamedTensor> tensors;
  for (const auto& [name, tensor] : pairs) tensors.push_back({name, tensor});
  return tensors;
}

Graph trace(nb::handle program, const Named& examples, const Named& weights, const Axes& axes, nb::handle locate,
            const Keeps* keeps, bool is_frozen) {
  graph::TraceOptions options{.weights = named_tensors(weights), .is_frozen = is_frozen};
  for (const auto& [input, dim, name] : axes) {
    check<ErrorKind::Index>(
        input >= 0 && input < std::ssize(examples) && dim >= 0 && dim < examples[input].second.dim(),
        "there is no dimension ", dim, " of input ", input);
    options.axes.push_back({input, dim, name});
  }
  if (keeps != nullptr) options.keeps = keeps->test;
  options.locate = [&] {
    auto [scope, place] = nb::cast<std::pair<std::string, std::string>>(locate());
    return graph::Site{std::move(scope), std::move(place)};
  };
  const auto run = [&](TensorList inputs) {
    try {
      auto [tensors, rest] = nb::cast<std::pair<std::vector<Tensor>, std::string>>(program(to_python(inputs)));
      return graph::Outcome{TensorList(tensors.data(), std::ssize(tensors)), std::move(rest)};
    } catch (const nb::python_error& error) {
      if (error.matches(PyExc_Exception)) throw Refusal(error);
      throw Interruption{std::current_exception()};  // NOLINT(bugprone-std-exception-baseclass)
    }
  };
  try {
    return graph::trace(run, named_tensors(examples), options);
  } catch (const Interruption& interruption) {
    std::rethrow_exception(interruption.error);
  } catch (const Refusal& refusal) {
    std::rethrow_exception(refusal.error);
  }
}

std::vector<Tensor> run(const Graph& self, const std::vector<Tensor>& inputs) {
  graph::check_inputs(self, {inputs.data(), std::ssize(inputs)});
  std::vector<Tensor> outputs;
  for (const graph::Datum& output : graph::interpret(self, {inputs.begin(), inputs.end()}))
    outputs.push_back(graph::as_tensor(output));
  return outputs;
}

std::vector<std::string> input_names(const Graph& self, bool of_weights) {
  std::vector<std::string> names;
  for (const graph::Id input : self.inputs) {
    if (self.variables[input].is_steady == of_weights) names.push_back(self.variables[input].name);
  }
  return names;
}

std::vector<bool> contiguous_inputs(const Graph& self) {
  std::vector<bool> found;
  for (const graph::Id input : self.inputs) {
    if (!self.variables[input].is_steady) found.push_back(self.variables[input].model.is_contiguous());
  }
  return found;
}

std::vector<std::tuple<std::string, std::string, std::string>> steps_of(const Graph& self) {
  std::vector<std::tuple<std::string, std::string, std::string>> steps;
  steps.reserve(self.steps.size());
  for (const graph::Step& step : self.steps) steps.emplace_back(step.name(), step.scope, step.place);
  return steps;
}

using State = std::pair<std::string, std::vector<Tensor>>;

State state_of(const Graph& self) {
  State state{io::graph_to_json(self), {}};
  for (const graph::Variable& variable : self.variables) {
    if (variable.constant.defined()) state.second.push_back(variable.constant);
  }
  return state;
}

void restore(Graph* self, const State& state) {
  size_t used = 0;
  new (self) Graph(io::graph_from_json(
      state.first, [&](graph::Id /*id*/, const graph::Variable& /*variable*/) { return state.second.at(used++); }));
}

const Part part([](nb::module_& module) {
  nb::class_<Graph>(module, "_Graph")
      .def("run", run, nb::arg("inputs"), "Takes the inputs and then the weights.")
      .def("input_names", [](const Graph& self) { return input_names(self, false); })
      .def("weight_names", [](const Graph& self) { return input_names(self, true); })
      .def("contiguous_inputs", contiguous_inputs)
      .def("output_count", [](const Graph& self) { return self.outputs.size(); })
      .def("steps", steps_of, "The name, the scope and the place of each.")
      .def("without_writes",
           [](Graph copy) {
             graph::remove_writes(copy);
             return copy;
           })
      .def("text", graph::to_text)
      .def("dot", [](const Graph& self, const std::string& title) { return graph::to_dot({{title, &self}}); })
      .def("__getstate__", state_of)
      .def("__setstate__", restore)
      // Python cannot change a graph.
      .def("__deepcopy__", [](nb::object self, nb::handle /*memo*/) { return self; });
  nb::class_<Keeps>(module, "_Keeps").def("__init__", [](Keeps* self, std::set<std::string, std::less<>> names) {
    new (self) Keeps{[names = std::move(names)](const Op& op, Args /*args*/) { return names.contains(op.name()); }};
  });
  module.def("_trace", trace, nb::arg("program"), nb::arg("examples"), nb::arg("weights"), nb::arg("axes"),
             nb::arg("locate"), nb::arg("keeps").none(), nb::arg("is_frozen"));
  module.def("_is_tracing", graph::is_tracing);
});

}  // namespace
}  // namespace rushlight::python
