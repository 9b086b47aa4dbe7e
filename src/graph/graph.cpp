#include "graph/graph.h"

#include <algorithm>
#include <bit>

namespace rushlight::graph {
namespace {

void encode(Ints values, Key& key) {
  key.push_back(values.size());
  key.insert(key.end(), values.begin(), values.end());
}

int64_t code_of(Device device) { return static_cast<int64_t>(device.type) * 256 + device.index; }

}  // namespace

Variable Variable::like(const Tensor& tensor) {
  return {.model = tensor.stand_in(), .layout = tensor.storage().layout()};
}

Argument::Argument(const Value& literal) : plain_(literal) {
  using Kind = Value::Kind;
  check(literal.tensors().empty(), "a graph names a tensor by a variable");
  check<ErrorKind::NotImplemented>(literal.kind() != Kind::Generator, "a graph cannot hold a generator");
  if (literal.kind() == Kind::IntList) elements_ = Dims(literal.ints());
  if (literal.kind() == Kind::String) elements_ = std::string(literal.as<std::string_view>());
}

Value Argument::literal() const {
  check(is_literal(), "expected a constant argument, but it is computed");
  if (plain_.kind() == Value::Kind::IntList) return std::get<Dims>(elements_);
  if (plain_.kind() == Value::Kind::String) return std::string_view(std::get<std::string>(elements_));
  return plain_;
}

void Argument::encode_form(Key& key) const {
  using Kind = Value::Kind;
  if (!is_literal()) {
    key.insert(key.end(), {-static_cast<int64_t>(form_), variables_.size()});
    return;
  }
  const Value value = literal();
  key.push_back(static_cast<int64_t>(value.kind()));
  switch (value.kind()) {
    case Kind::Bool:
    case Kind::Int:
    case Kind::UInt: key.push_back(value.as<int64_t>()); break;
    case Kind::Complex: key.push_back(std::bit_cast<int64_t>(value.scalar().imag().to<double>())); [[fallthrough]];
    case Kind::Float: key.push_back(std::bit_cast<int64_t>(value.scalar().real().to<double>())); break;
    case Kind::IntList: encode(value.ints(), key); break;
    case Kind::String: {
      const auto string = value.as<std::string_view>();
      key.push_back(std::ssize(string));
      key.insert(key.end(), string.begin(), string.end());
      break;
    }
    case Kind::DType: key.push_back(static_cast<int64_t>(value.as<DType>())); break;
    case Kind::Device: key.push_back(code_of(value.as<Device>())); break;
    case Kind::MemoryFormat: key.push_back(static_cast<int64_t>(value.as<MemoryFormat>())); break;
    default: break;
  }
}

Step Step::call(const Op& op, std::vector<Argument> arguments, Ids results) {
  const std::vector<Parameter>& parameters = op.schema().parameters;
  check<ErrorKind::Type>(arguments.size() <= parameters.size(), "too many arguments for ", op.signature);
  for (size_t i = arguments.size(); i < parameters.size(); ++i) {
    check<ErrorKind::Type>(parameters[i].has_default(), "too few arguments for ", op.signature);
    arguments.emplace_back(parameters[i].default_value);
  }
  return {.op = &op, .arguments = std::move(arguments), .results = std::move(results)};
}

std::string Step::name() const { return op != nullptr ? text(op->name(), is_in_place ? "_" : "") : routine->name(); }

Ids Step::written() const {
  Ids found;
  for (size_t i = 0; op != nullptr && i < arguments.size(); ++i) {
    if (!op->schema().parameters[i].is_written && !(is_in_place && i == 0)) continue;
    for (const Id variable : arguments[i].variables()) {
      if (variable != kAbsent) found.push_back(variable);
    }
  }
  return found;
}

bool Step::is_random() const {
  const auto takes_generator = [](const Parameter& parameter) { return parameter.type == ParameterType::Generator; };
  return op != nullptr && std::ranges::any_of(op->schema().parameters, takes_generator);
}

std::vector<Ids> last_uses(const Graph& graph) {
  std::vector<bool> is_needed(graph.variables.size());
  for (const Id output : graph.outputs) {
    if (output != kAbsent) is_needed[output] = true;
  }
  std::vector<Ids> ending(graph.steps.size());
  for (int64_t i = std::ssize(graph.steps) - 1; i >= 0; --i) {
    const auto end_here = [&](Id variable) {
      if (variable == kAbsent || is_needed[variable]) return;
      is_needed[variable] = true;
      ending[i].push_back(variable);
    };
    std::ranges::for_each(graph.steps[i].results, end_here);
    graph.steps[i].for_each_read(end_here);
  }
  return ending;
}

void encode(const Variable& variable, Key& key) {
  const Tensor& model = variable.model;
  encode(model.sizes(), key);
  encode(model.strides(), key);
  const Layout layout = variable.layout.value_or(Layout{});
  key.insert(key.end(), {model.offset(), static_cast<int64_t>(model.dtype()), code_of(model.device()), layout.channels,
                         layout.positions, layout.itemsize, variable.is_steady ? 1 : 0});
}

void encode_call(const Step& step, Key& key) {
  key.insert(key.end(), {static_cast<int64_t>(step.op->id()), step.is_in_place ? 1 : 0});
  for (const Argument& argument : step.arguments) {
    argument.encode_form(key);
    key.insert(key.end(), argument.variables().begin(), argument.variables().end());
  }
}

Key key_of(const Graph& graph) {
  Key key{std::ssize(graph.variables), std::ssize(graph.steps), std::ssize(graph.inputs)};
  for (const Variable& variable : graph.variables) {
    encode(variable, key);
    key.push_back(variable.alias_of);
  }
  for (const Step& step : graph.steps) {
    encode_call(step, key);
    key.push_back(step.results.size());
    key.insert(key.end(), step.results.begin(), step.results.end());
  }
  key.insert(key.end(), graph.inputs.begin(), graph.inputs.end());
  key.insert(key.end(), graph.outputs.begin(), graph.outputs.end());
  return key;
}

}  // namespace rushlight::graph
