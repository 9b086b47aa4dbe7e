#include "graph/printing.h"

#include <array>

namespace rushlight::graph {
namespace {

std::string name_of(const Graph& graph, Id variable) {
  if (variable == kAbsent) return "None";
  const std::string& name = graph.variables[variable].name;
  return name.empty() ? text("%", variable) : text("%", name);
}

template <class Range, class Describe>
std::string listed(const Range& items, const Describe& describe) {
  std::string out;
  for (const auto& item : items) out += text(out.empty() ? "" : ", ", describe(item));
  return out;
}

template <class Range>
std::string names_of(const Graph& graph, const Range& variables) {
  return listed(variables, [&](Id variable) { return name_of(graph, variable); });
}

std::string type_of(const Variable& variable) {
  const Tensor& model = variable.constant.defined() ? variable.constant : variable.model;
  if (!model.defined()) return {};
  std::string out = text(model.dtype(), model.sizes());
  if (model.device().type != DeviceType::CPU) out += text(" on ", model.device());
  return out;
}

std::string declared(const Graph& graph, Id variable) {
  const std::string type = variable == kAbsent ? "" : type_of(graph.variables[variable]);
  return text(name_of(graph, variable), type.empty() ? "" : ": ", type);
}

std::string spelled(const Value& value) {
  using Kind = Value::Kind;
  switch (value.kind()) {
    case Kind::None: return "None";
    case Kind::Bool: return value.as<bool>() ? "True" : "False";
    case Kind::IntList: return text(value.ints());
    case Kind::TensorList: return "[]";
    case Kind::String: return text("'", value.as<std::string_view>(), "'");
    case Kind::DType: return text(value.as<DType>());
    case Kind::Device: return text(value.as<Device>());
    case Kind::MemoryFormat: return format_name(value.as<MemoryFormat>());
    default: return text(value.scalar());
  }
}

std::string spelled(const Graph& graph, const Argument& argument) {
  std::string names = names_of(graph, argument.variables());
  switch (argument.form()) {
    case Argument::Form::Literal: return spelled(argument.literal());
    case Argument::Form::Tensor: return names;
    case Argument::Form::TensorList: return text("[", names, "]");
    case Argument::Form::Number: return text("number(", names, ")");
    case Argument::Form::Integers: break;
  }
  return text("integers(", names, ")");
}

bool is_default(const Argument& argument, const Parameter& parameter) {
  if (!argument.is_literal() || !parameter.has_default()) return false;
  return spelled(argument.literal()) == spelled(parameter.default_value);
}

/// The arguments that are not defaults: all of them, or only the literals.
std::string arguments_of(const Graph& graph, const Step& step, bool with_variables) {
  std::vector<std::string> parts;
  bool is_positional = with_variables;
  for (size_t i = 0; i < step.arguments.size(); ++i) {
    const Argument& argument = step.arguments[i];
    const Parameter* parameter = step.op != nullptr ? &step.op->schema().parameters[i] : nullptr;
    const bool is_shown = parameter != nullptr ? !is_default(argument, *parameter) : with_variables;
    if (parameter != nullptr) is_positional = is_positional && is_shown && parameter->takes_tensors();
    if (!is_shown || (!with_variables && (!argument.is_literal() || argument.is_none()))) continue;
    parts.push_back(is_positional ? spelled(graph, argument) : text(parameter->name, "=", spelled(graph, argument)));
  }
  if (std::string details = step.op == nullptr ? step.routine->details() : ""; !details.empty()) {
    parts.push_back(std::move(details));
  }
  return listed(parts, [](const std::string& part) { return part; });
}

std::vector<Id> constants_in_use(const Graph& graph) {
  std::vector<bool> is_used(graph.variables.size());
  for (const Step& step : graph.steps) step.for_each_read([&](Id variable) { is_used[variable] = true; });
  for (const Id output : graph.outputs) {
    if (output != kAbsent) is_used[output] = true;
  }
  std::vector<Id> found;
  for (Id variable = 0; variable < std::ssize(graph.variables); ++variable) {
    if (is_used[variable] && graph.variables[variable].constant.defined()) found.push_back(variable);
  }
  return found;
}

void write_text(std::string& out, const Graph& graph, const std::string& indent) {
  for (const Id input : graph.inputs) {
    out += text(indent, graph.variables[input].is_steady ? "weight " : "input ", declared(graph, input), "\n");
  }
  for (const Id constant : constants_in_use(graph)) out += text(indent, "constant ", declared(graph, constant), "\n");
  for (const Step& step : graph.steps) {
    const std::string results = listed(step.results, [&](Id result) { return declared(graph, result); });
    out += text(indent, results, results.empty() ? "" : " = ", step.name(), "(", arguments_of(graph, step, true), ")",
                step.scope.empty() ? "" : "  # ", step.scope, "\n");
    if (step.op != nullptr) continue;
    for (const Graph* body : step.routine->bodies()) write_text(out, *body, indent + "  | ");
  }
  out += text(indent, "return ", names_of(graph, graph.outputs), "\n");
}

/// Names come from users and their files, and must stay text: Graphviz gives a meaning to backslashes and entities.
std::string quoted(std::string_view label) {
  std::string out = "\"";
  for (const char character : label) {
    if (character == '\n') {
      out += "\\n";
    } else if (character == '&') {
      out += "&amp;";
    } else if (static_cast<unsigned char>(character) >= ' ') {
      if (character == '"' || character == '\\') out += '\\';
      out += character;
    }
  }
  return out + "\"";
}

std::string wrapped(std::string line) {
  constexpr size_t kWidth = 48;
  for (size_t at = line.find(' ', kWidth); at != std::string::npos; at = line.find(' ', at + kWidth)) line[at] = '\n';
  return line;
}

class Picture {
 public:
  std::string finish() const { return text("digraph {\n  node [shape=box, fontname=\"sans-serif\"];\n", body_, "}\n"); }

  void draw(std::string_view title, const Graph& graph) {
    body_ += text("  subgraph cluster_", count_++, " {\n  label=", quoted(title), ";\n");
    std::vector<int64_t> sources(graph.variables.size(), -1);
    for (const Id input : graph.inputs) sources[input] = add_node(declared(graph, input), "shape=ellipse");
    for (const Id constant : constants_in_use(graph))
      sources[constant] = add_node(declared(graph, constant), "shape=note");
    const auto connect = [&](Id variable, int64_t node) {
      if (variable != kAbsent && sources[variable] >= 0) body_ += text("  n", sources[variable], " -> n", node, ";\n");
    };
    for (const Step& step : graph.steps) {
      const int64_t node = add_node(label_of(graph, step), "style=rounded");
      step.for_each_read([&](Id variable) { connect(variable, node); });
      for (const Id variable : step.written()) sources[variable] = node;
      for (const Id result : step.results) {
        if (result != kAbsent) sources[result] = node;
      }
      if (step.op != nullptr) continue;
      for (const Graph* inner : step.routine->bodies()) draw(text("inside ", step.name()), *inner);
    }
    for (const Id output : graph.outputs)
      connect(output, add_node(name_of(graph, output), "shape=ellipse, peripheries=2"));
    body_ += "  }\n";
  }

 private:
  static std::string label_of(const Graph& graph, const Step& step) {
    std::string label = step.name();
    const auto add_line = [&](const std::string& line) { label += line.empty() ? "" : "\n" + wrapped(line); };
    add_line(arguments_of(graph, step, false));
    for (const Id result : step.results) add_line(result == kAbsent ? "" : type_of(graph.variables[result]));
    return label;
  }

  int64_t add_node(std::string_view label, std::string_view style) {
    body_ += text("  n", count_, " [label=", quoted(label), ", ", style, "];\n");
    return count_++;
  }

  std::string body_;
  int64_t count_ = 0;
};

}  // namespace

std::string to_text(const Graph& graph) {
  std::string out;
  write_text(out, graph, "");
  return out;
}

std::string to_dot(const std::vector<std::pair<std::string, const Graph*>>& titled_graphs) {
  Picture picture;
  for (const auto& [title, graph] : titled_graphs) picture.draw(title, *graph);
  return picture.finish();
}

}  // namespace rushlight::graph
