#include "onnx/builder.h"

#include <algorithm>

#include "dispatch/call.h"
#include "dispatch/modes.h"
#include "graph/interpret.h"
#include "onnx/operators.h"
#include "ops/copy.h"

namespace rushlight::onnx {
namespace {

/// Under `compile`, has kernels run at once until the end of the scope. Were the arithmetic on shapes put off, reading
/// its results would force everything before it to run too, and so split the compiled graph.
class Promptly {
 public:
  Promptly() : backlog_(std::exchange(modes.backlog, nullptr)) {}
  Promptly(const Promptly&) = delete;
  Promptly& operator=(const Promptly&) = delete;
  ~Promptly() { modes.backlog = backlog_; }

 private:
  Backlog* backlog_;
};

class NodeRoutine final : public graph::Routine {
 public:
  NodeRoutine(Node node, const Operator& rule) : node_(std::move(node)), rule_(rule) {}

  std::string name() const override { return node_.op; }

  std::string details() const override {
    std::string out;
    for (const Attribute& attribute : node_.attributes) {
      if (attribute.graph) continue;
      out += text(out.empty() ? "" : " ", attribute.name, "=");
      if (!attribute.integers.empty()) append(out, Ints(attribute.integers));
      if (attribute.element) append(out, *attribute.element);
      for (const double& value : attribute.reals) out += text(&value == attribute.reals.data() ? "" : ",", value);
      for (const std::string& value : attribute.strings)
        out += text(&value == attribute.strings.data() ? "" : ",", value);
    }
    return out;
  }

  std::vector<const graph::Graph*> bodies() const override {
    std::vector<const graph::Graph*> found;
    for (const Attribute& attribute : node_.attributes) {
      if (attribute.graph) found.push_back(attribute.graph.get());
    }
    return found;
  }

  Data run(const Data& inputs) const override {
    std::optional<Promptly> promptly;
    if (node_.is_on_host) promptly.emplace();
    Data results = node_.device == Device{} ? apply(inputs) : apply(moved_to_device(inputs));
    for (size_t i = 0; i < node_.outputs.size(); ++i) {
      const Node::Output& output = node_.outputs[i];
      check(output.element_type == 0 || output.is_optional || (i < results.size() && is_present(results[i])), "output ",
            i, " has no value");
    }
    return results;
  }

 private:
  Data apply(const Data& inputs) const {
    const Call call(node_, inputs);
    if (rule_.meaning) return rule_.meaning(call);
    Values arguments;
    for (const Parameter& parameter : rule_.record->schema().parameters) {
      arguments.push_back(call.has(arguments.size()) ? Value(call[arguments.size()]) : parameter.default_value);
    }
    return {rushlight::call(*rule_.record, arguments)[0]};
  }

  /// Shapes, and what is computed from them, start on the host.
  Data moved_to_device(Data inputs) const {
    for (int64_t i = 0; i < std::ssize(inputs) - node_.captured; ++i) {
      Tensor* tensor = std::get_if<Tensor>(&inputs[i]);
      const char role = i < std::ssize(rule_.roles) ? rule_.roles[i] : '-';
      if (tensor != nullptr && tensor->defined() && role != 'h' && role != 'm')
        *tensor = ops::to(*tensor, node_.device);
    }
    return inputs;
  }

  Node node_;
  const Operator& rule_;
};

bool is_one_record(const Node& node, const Operator& rule) {
  if (rule.record == nullptr || node.is_on_host || node.device != Device{}) return false;
  return !rule.meaning || (node.attributes.empty() && is_floating(node.outputs[0].dtype));
}

Tensor separate(const Tensor& output, const Data& inputs) {
  if (!output.defined()) return output;
  const auto shares = [&](const Tensor& input) { return input.defined() && &input.storage() == &output.storage(); };
  const TensorImpl& root = output.impl()->base ? *output.impl()->base : *output.impl();
  const bool is_shared =
      root.is_weight || std::ranges::any_of(inputs, [&](const Datum& input) {
        const Sequence* items = std::get_if<Sequence>(&input);
        return items != nullptr ? std::ranges::any_of(*items, shares) : shares(std::get<Tensor>(input));
      });
  return is_shared || !output.is_contiguous() ? ops::clone(output, MemoryFormat::Contiguous) : output;
}

}  // namespace

graph::Id Builder::define(const std::string& name, const Tensor& constant) {
  if (name.empty()) return graph::kAbsent;
  return variables_[name] = graph_.add({.constant = constant, .name = name});
}

graph::Id Builder::find(const std::string& name) const {
  if (name.empty()) return graph::kAbsent;
  const auto found = variables_.find(name);
  check<ErrorKind::Value>(found != variables_.end(), "nothing defines the value '", name, "'");
  return found->second;
}

void Builder::add_input(const std::string& name) { graph_.inputs.push_back(define(name)); }

void Builder::add_constant(const std::string& name, const Tensor& value) {
  value.impl()->is_weight = true;
  define(name, value);
}

void Builder::add_node(Node node, const Names& inputs, const Names& outputs) {
  check_supported(node);
  const Operator& rule = *find_operator(node.op);
  const std::string scope = node.name;
  const auto seed = std::ranges::find(node.attributes, "seed", &Attribute::name);
  if (seed != node.attributes.end()) {
    const double number = seed->reals.empty() ? static_cast<double>(seed->integers[0]) : seed->reals[0];
    const bool is_whole = element_cast<uint32_t>(number) == number;
    node.twister =
        std::make_shared<std::mt19937>(is_whole ? element_cast<uint32_t>(number) : std::hash<double>()(number));
  }

  std::vector<graph::Argument> arguments;
  for (const std::string& name : inputs) arguments.push_back(graph::Argument::of(find(name)));
  graph::Step step = is_one_record(node, rule)
                         ? graph::Step::call(*rule.record, std::move(arguments))
                         : graph::Step{.routine = std::make_shared<NodeRoutine>(std::move(node), rule),
                                       .arguments = std::move(arguments)};
  for (const std::string& name : outputs) step.results.push_back(define(name));
  step.scope = scope;
  graph_.steps.push_back(std::move(step));
}

graph::Graph Builder::finish(const Names& outputs) {
  for (const std::string& name : outputs) graph_.outputs.push_back(find(name));
  variables_.clear();
  return std::exchange(graph_, {});
}

Data run_model(const graph::Graph& graph, const Data& inputs) {
  Data outputs = graph::interpret(graph, inputs);
  for (Datum& output : outputs) {
    if (Sequence* items = std::get_if<Sequence>(&output)) {
      for (Tensor& item : *items) item = separate(item, inputs);
    } else {
      output = separate(std::get<Tensor>(output), inputs);
    }
  }
  return outputs;
}

}  // namespace rushlight::onnx
