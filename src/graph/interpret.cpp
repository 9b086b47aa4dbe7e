#include "graph/interpret.h"

#include "core/host.h"
#include "dispatch/call.h"
#include "ops/copy.h"

namespace rushlight::graph {
namespace {

void read_integers(const Tensor& tensor, Dims& into) {
  check<ErrorKind::Type>(tensor.defined() && !is_inexact(tensor.dtype()), "expected a tensor of integers");
  const Tensor plain = ops::contiguous(ops::to(tensor, Device(), DType::Int64));
  into.extend(Ints(plain.data<int64_t>(), plain.numel()));
}

std::vector<Datum> run_step(const Step& step, const std::vector<Datum>& values) {
  if (step.op == nullptr) {
    std::vector<Datum> inputs;
    inputs.reserve(step.arguments.size());
    for (const Argument& argument : step.arguments) {
      inputs.push_back(argument.variable() == kAbsent ? Datum() : values[argument.variable()]);
    }
    return step.routine->run(inputs);
  }
  const BoundArguments bound(step, [&](Id variable) -> const Tensor& { return as_tensor(values[variable]); });
  if (step.is_in_place) {
    call_in_place(*step.op, bound.values);
    return {bound.values[0].tensor()};
  }
  const Tensors results = call(*step.op, bound.values);
  return {results.begin(), results.end()};
}

}  // namespace

BoundArguments::BoundArguments(const Step& step, FunctionRef<const Tensor&(Id)> find) {
  // The values point into these, which therefore must not grow.
  const auto fresh = [&](auto& lists) -> auto& {
    lists.reserve(step.arguments.size());
    return lists.emplace_back();
  };
  for (const Argument& argument : step.arguments) {
    switch (argument.form()) {
      case Argument::Form::Literal: values.push_back(argument.literal()); break;
      case Argument::Form::Tensor: values.push_back(find(argument.variable())); break;
      case Argument::Form::Number: {
        const Tensor& number = find(argument.variables()[0]);
        values.push_back(number.defined() ? Value(number.item()) : Value());
        break;
      }
      case Argument::Form::TensorList: {
        Tensors& list = fresh(lists_);
        for (const Id variable : argument.variables()) list.push_back(variable == kAbsent ? Tensor() : find(variable));
        values.push_back(list);
        break;
      }
      case Argument::Form::Integers: {
        Dims& integers = fresh(integers_);
        for (const Id variable : argument.variables()) read_integers(find(variable), integers);
        values.push_back(integers);
        break;
      }
    }
  }
}

const Tensor& as_tensor(const Datum& datum) {
  const Tensor* tensor = std::get_if<Tensor>(&datum);
  check<ErrorKind::Type>(tensor != nullptr, "expected a tensor, but got a sequence");
  return *tensor;
}

std::vector<Datum> interpret(const Graph& graph, std::vector<Datum> inputs) {
  check<ErrorKind::Type>(inputs.size() == graph.inputs.size(), "the graph takes ", graph.inputs.size(),
                         " inputs, but got ", inputs.size());
  std::vector<Datum> values;
  values.reserve(graph.variables.size());
  for (const Variable& variable : graph.variables) values.emplace_back(variable.constant);
  for (size_t i = 0; i < inputs.size(); ++i) values[graph.inputs[i]] = std::move(inputs[i]);

  const std::vector<Ids> ending = last_uses(graph);
  for (size_t i = 0; i < graph.steps.size(); ++i) {
    const Step& step = graph.steps[i];
    if (host.poll_interrupt != nullptr) host.poll_interrupt();
    try {
      std::vector<Datum> results = run_step(step, values);
      for (int64_t r = 0; r < step.results.size(); ++r) {
        if (step.results[r] == kAbsent) continue;
        check(r < std::ssize(results), "expected ", r + 1, " results, but there are ", results.size());
        values[step.results[r]] = std::move(results[r]);
      }
    } catch (Error& error) {
      error.blame(step.scope.empty() ? step.name() : text(step.name(), " in ", step.scope));
      throw;
    }
    for (const Id variable : ending[i]) values[variable] = Tensor();
  }

  std::vector<Datum> outputs;
  outputs.reserve(graph.outputs.size());
  for (const Id output : graph.outputs) outputs.push_back(output == kAbsent ? Datum() : values[output]);
  return outputs;
}

void check_inputs(const Graph& graph, TensorList inputs) {
  check<ErrorKind::Type>(inputs.size() <= std::ssize(graph.inputs), "the graph takes ", graph.inputs.size(),
                         " inputs, but got ", inputs.size());
  std::vector<std::pair<std::string, int64_t>> seen;
  for (int64_t i = 0; i < inputs.size(); ++i) {
    const Variable& expected = graph.variables[graph.inputs[i]];
    const Tensor& given = inputs[i];
    if (!expected.model.defined()) continue;
    check(given.dtype() == expected.model.dtype() && given.device().type == expected.model.device().type,
          "the graph was captured for ", expected.name, " as ", expected.model.dtype(), " on ", expected.model.device(),
          ", but got ", given.dtype(), " on ", given.device());
    for (int64_t dim = 0; dim < std::max(given.dim(), expected.model.dim()); ++dim) {
      const Axis axis = dim < std::ssize(expected.axes) ? expected.axes[dim] : Axis();
      check(given.dim() == expected.model.dim() && (axis.varies || given.size(dim) == expected.model.size(dim)),
            "the graph was captured for ", expected.name, " with the shape ", expected.model.sizes(), ", but got ",
            given.sizes(), ". Only dynamic axes may have other sizes.");
      if (!axis.varies) continue;
      const int64_t size = given.size(dim);
      check(size >= axis.least, "the model takes another path than its graph when the axis '", axis.name,
            "' is shorter than ", axis.least, ", but ", expected.name, " has the shape ", given.sizes());
      check(size <= axis.most, "the model takes another path than its graph when the axis '", axis.name,
            "' is longer than ", axis.most, ", but ", expected.name, " has the shape ", given.sizes());
      for (const auto& [name, earlier] : seen) {
        check(name != axis.name || earlier == size, "the axis '", name, "' has the size ", earlier, ", but ", size,
              " in dimension ", dim, " of ", expected.name);
      }
      if (!axis.name.empty()) seen.emplace_back(axis.name, size);
    }
  }
}

}  // namespace rushlight::graph
