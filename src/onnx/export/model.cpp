#include "onnx/export/model.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "core/host.h"
#include "dispatch/call.h"
#include "dispatch/modes.h"
#include "graph/functional.h"
#include "graph/interpret.h"
#include "onnx/export/rules.h"

namespace rushlight::onnx::exporting {
namespace {

using graph::Argument;
using graph::Graph;
using graph::Id;
using graph::kAbsent;
using graph::Step;
using graph::Variable;

// Larger constants, such as masks, make a smaller file as the nodes that compute them.
constexpr int64_t kMostFoldedElements = 256;

Dims sizes_of(const Variable& variable) {
  Dims sizes(variable.model.sizes());
  for (int64_t dim = 0; dim < std::ssize(variable.axes); ++dim) {
    if (variable.axes[dim].varies) sizes[dim] = kVaries;
  }
  return sizes;
}

Port port_of(const Variable& variable, std::string name) {
  check<ErrorKind::NotImplemented>(!is_complex(variable.model.dtype()), "complex tensors cannot be exported, but ",
                                   name, " is one");
  Port port{std::move(name), variable.model.dtype(), {}};
  for (const int64_t size : sizes_of(variable)) {
    if (size == kVaries)
      port.sizes.emplace_back(variable.axes[port.sizes.size()].name);
    else
      port.sizes.emplace_back(size);
  }
  return port;
}

/// An ONNX model keeps nothing from one run to the next.
void drop_final_writes(Graph& graph) {
  std::string names;
  std::erase_if(graph.steps, [&](const Step& step) {
    for (const Id id : step.written()) {
      const Variable& target = graph.variables[graph.root(id)];
      if (target.is_steady && names.empty()) names = target.name;
    }
    return step.is_in_place;
  });
  if (!names.empty())
    warn(text("the model writes to weights such as ", names,
              ". The exported one starts each run from their present values.")
             .c_str());
  graph::remove_idle_steps(graph);
}

void warn_of_limits(const Graph& graph) {
  std::set<std::string> told;
  for (const Id input : graph.inputs) {
    for (const graph::Axis& axis : graph.variables[input].axes) {
      if ((axis.least <= 1 && axis.most == INT64_MAX) || !told.insert(axis.name).second) continue;
      warn(text("the exported model is only right while the axis '", axis.name, "' has a size of at least ",
                std::max<int64_t>(axis.least, 1), axis.most < INT64_MAX ? text(" and at most ", axis.most) : "",
                ". At other sizes the code takes another path.")
               .c_str());
    }
  }
}

class Lowerer {
 public:
  Lowerer(const Graph& graph, const ExportOptions& options)
      : graph_(graph),
        options_(options),
        builder_(options.opset, options.folds_constants),
        states_(graph.variables.size()) {}

  Model run(TensorList weights) {
    for (Id id = 0; id < std::ssize(states_); ++id) {
      states_[id].value = graph_.variables[id].constant;
      states_[id].is_constant = states_[id].value.defined();
    }
    const int64_t first_weight = std::ssize(graph_.inputs) - weights.size();
    for (int64_t i = 0; i < std::ssize(graph_.inputs); ++i) {
      const Variable& variable = graph_.variables[graph_.inputs[i]];
      State& state = states_[graph_.inputs[i]];
      claim_name(variable.name);
      if (i >= first_weight && options_.stores_weights) {
        const Tensor& weight = weights[i - first_weight];
        state = {builder_.constant(weight, variable.name, true), weight, nullptr, true, true};
      } else {
        state.wire = builder_.add({&builder_, variable.name, variable.model.dtype(), sizes_of(variable)});
        model_.inputs.push_back(port_of(variable, variable.name));
      }
    }
    for (const Step& step : graph_.steps) {
      lower(step);
      for (const Id id : step.written()) states_[graph_.root(id)].writer = &step;
    }
    builder_.scope.clear();
    for (size_t i = 0; i < graph_.outputs.size(); ++i) add_output(graph_.outputs[i], options_.output_names[i]);
    raise_for_problems();
    keep_what_is_needed();
    return std::move(model_);
  }

 private:
  struct State {
    Wire wire{};
    Tensor value{};  // once it has been needed
    const Step* maker = nullptr;
    bool is_constant = false;
    bool is_from_weights = false;
    const Step* writer = nullptr;  // that updates it on the side, as batch normalisation does
  };

  void claim_name(const std::string& name) {
    check<ErrorKind::Value>(!name.empty() && names_.insert(name).second, "the name '", name,
                            "' is empty, or is given to more than one input, output or weight");
  }

  void note_problem(const Step& step, const std::string& reason) {
    const std::string problem = text(step.name(), reason.empty() ? "" : ", ", reason);
    if (std::ranges::count(problems_, problem, &decltype(problems_)::value_type::first) == 0)
      problems_.emplace_back(problem, step.place);
  }

  void raise_for_problems() const {
    std::string list;
    for (const auto& [problem, place] : problems_) list += text("\n  ", problem, place.empty() ? "" : ", at ", place);
    check<ErrorKind::NotImplemented>(list.empty(), "these operators cannot be exported to ONNX opset ", options_.opset,
                                     ":", list);
  }

  /// Stands for a result that could not be made, so that the steps after it are still examined.
  Wire placeholder(Id id) {
    return builder_.add({&builder_, "?", graph_.variables[id].model.dtype(), sizes_of(graph_.variables[id])});
  }

  Wire wire(Id id, bool is_written = false) {
    if (id == kAbsent) return {};
    State& state = states_[id];
    if (const Step* writer = states_[graph_.root(id)].writer; writer != nullptr && !is_written)
      note_problem(*writer, "where what it updates is used later");
    if (state.wire) return state.wire;
    if (state.is_constant) return state.wire = builder_.constant(value(id), {}, state.is_from_weights);
    note_problem(
        *state.maker,
        text("whose result ", std::ranges::find(state.maker->results, id) - state.maker->results.begin(), " is used"));
    return state.wire = placeholder(id);
  }

  const Tensor& value(Id id) {
    if (!states_[id].value.defined()) {
      const Step& step = *states_[id].maker;
      const graph::BoundArguments bound(step, [&](Id read) -> const Tensor& { return value(read); });
      const Tensors results = call(*step.op, bound.values);
      for (int64_t i = 0; i < step.results.size(); ++i) {
        if (step.results[i] != kAbsent) states_[step.results[i]].value = results[i];
      }
    }
    return states_[id].value;
  }

  Call::Operand operand_for(const Argument& argument, bool is_written, std::deque<Tensors>& lists,
                            std::deque<Dims>& integers) {
    if (argument.is_literal()) return {argument.literal(), {}};
    Call::Operand operand;
    Tensors& models = lists.emplace_back();
    for (const Id id : argument.variables()) {
      operand.wires.push_back(wire(id, is_written));
      models.push_back(id == kAbsent ? Tensor() : graph_.variables[id].model);
    }
    switch (argument.form()) {
      case Argument::Form::Tensor: operand.example = models[0]; break;
      case Argument::Form::Number: operand.example = is_floating(models[0].dtype()) ? Value(1.0) : Value(1); break;
      case Argument::Form::Integers: operand.example = integers.emplace_back(models.size(), 1); break;
      default: operand.example = models;
    }
    operand.varies = argument.form() == Argument::Form::Number || argument.form() == Argument::Form::Integers;
    return operand;
  }

  /// Throws `Unsupported`.
  Wires apply_rule(const Step& step) {
    std::deque<Tensors> lists;
    std::deque<Dims> integers;
    SmallVector<Call::Operand, 1> operands;
    Values examples;
    bool has_complex = false;
    for (const Argument& argument : step.arguments) {
      operands.push_back(
          operand_for(argument, step.op->schema().parameters[operands.size()].is_written, lists, integers));
      examples.push_back(operands.back().example);
      has_complex = has_complex || examples.back().names_complex();
    }
    Tensors results;
    for (const Id id : step.results) results.push_back(id == kAbsent ? Tensor() : graph_.variables[id].model);
    lists.push_back(results);
    for (const Tensors& list : lists) {
      for (const Tensor& tensor : list) has_complex = has_complex || (tensor.defined() && is_complex(tensor.dtype()));
    }
    require(!has_complex, "with complex numbers");
    const LoweringRule* rule = find_rule(*step.op, examples);
    require(rule != nullptr, "");
    builder_.scope = step.scope;
    return rule->lower(Call(builder_, *step.op, operands, results));
  }

  void lower(const Step& step) {
    bool is_constant = !step.is_random() && !step.draws_inside && !step.writes_inside && step.written().empty() &&
                       !step.results.empty() && !step.name().ends_with('_');
    bool is_from_weights = false;
    step.for_each_read([&](Id id) {
      is_constant = is_constant && states_[id].is_constant && states_[graph_.root(id)].writer == nullptr;
      is_from_weights = is_from_weights || states_[id].is_from_weights;
    });
    bool is_small = true;
    for (const Id id : step.results) {
      if (id == kAbsent) continue;
      states_[id] = {{}, {}, &step, is_constant, is_from_weights};
      is_small = is_small && graph_.variables[id].model.numel() <= kMostFoldedElements;
    }
    // What is uninitialised is only ever overwritten, and its rule makes it zero.
    const bool is_set = step.name().find("empty") == std::string::npos;
    if (is_constant && is_small && is_set && !is_from_weights && options_.folds_constants) return;
    try {
      const Wires wires = apply_rule(step);
      for (int64_t i = 0; i < std::min(wires.size(), step.results.size()); ++i) {
        if (step.results[i] == kAbsent) continue;
        const Variable& variable = graph_.variables[step.results[i]];
        states_[step.results[i]].wire = with_sizes(cast(wires[i], variable.model.dtype()), sizes_of(variable));
      }
    } catch (const Unsupported& unsupported) {
      if (is_constant) return;
      note_problem(step, unsupported.what());
      for (const Id id : step.results) {
        if (id != kAbsent) states_[id].wire = placeholder(id);
      }
    }
  }

  void add_output(Id id, const std::string& name) {
    claim_name(name);
    model_.outputs.push_back(port_of(graph_.variables[id], name));
    const std::string& inner = wire(id).facts().name;
    const auto makes_it = [&](const Node& node) { return std::ranges::count(node.outputs, inner) > 0; };
    const bool can_rename = !renamed_.contains(inner) && std::ranges::any_of(builder_.nodes, makes_it);
    renamed_.emplace(can_rename ? inner : node("Identity", {wire(id)}).facts().name, name);
  }

  void keep_what_is_needed() {
    std::set<std::string> needed;
    for (const auto& [inner, name] : renamed_) needed.insert(inner);
    for (Node& node : std::views::reverse(builder_.nodes)) {
      if (std::ranges::none_of(node.outputs, [&](const std::string& name) { return needed.contains(name); })) continue;
      needed.insert(node.inputs.begin(), node.inputs.end());
      for (std::vector<std::string>* names : {&node.inputs, &node.outputs}) {
        for (std::string& name : *names) {
          if (const auto found = renamed_.find(name); found != renamed_.end()) name = found->second;
        }
      }
      model_.nodes.push_back(std::move(node));
    }
    std::ranges::reverse(model_.nodes);
    for (const auto& [name, tensor] : builder_.initializers) {
      if (needed.contains(name)) model_.initializers.emplace_back(name, tensor);
    }
  }

  const Graph& graph_;
  const ExportOptions& options_;
  Builder builder_;
  std::vector<State> states_;
  Model model_;
  std::set<std::string> names_;
  std::map<std::string, std::string> renamed_;
  std::vector<std::pair<std::string, std::string>> problems_;
};

}  // namespace

bool has_rule(const Op& op, Args args) { return find_rule(op, args) != nullptr; }

Model lower(Graph graph, TensorList weights, const ExportOptions& options) {
  check<ErrorKind::Value>(options.opset >= kOldestOpset && options.opset <= kNewestOpset, "opset_version must be from ",
                          kOldestOpset, " to ", kNewestOpset, ", but got ", options.opset);
  check<ErrorKind::Value>(
      options.output_names.size() == graph.outputs.size() && weights.size() <= std::ssize(graph.inputs),
      "expected a name for each output, and no more weights than inputs");
  const GradMode no_grad(false);
  const InsideOperator without_autocast(true);
  graph::remove_writes(graph);
  drop_final_writes(graph);
  warn_of_limits(graph);
  return Lowerer(graph, options).run(weights);
}

}  // namespace rushlight::onnx::exporting
