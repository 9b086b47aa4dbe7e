#include "io/graph_text.h"

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

namespace rushlight::io {
namespace {

using Json = nlohmann::json;
using Form = graph::Argument::Form;
using Kind = Value::Kind;
using graph::Argument;
using graph::Graph;
using graph::Id;
using graph::kAbsent;
using graph::Step;
using graph::Variable;

// In the order of their enumerations.
constexpr auto kForms = std::to_array<std::string_view>({"literal", "tensor", "tensors", "number", "integers"});
constexpr auto kFormats =
    std::to_array<std::string_view>({"preserve", "contiguous", "channels_last", "channels_last_3d"});

template <class List>
Json array_of(const List& items) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(item);
  return array;
}

Json tagged(std::string_view tag, Json value) { return Json::object({{tag, std::move(value)}}); }

/// JSON has no infinities or NaN.
std::string exact_text(double value) {
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr};
}

Json literal_to_json(const Value& value) {
  switch (value.kind()) {
    case Kind::None: return nullptr;
    case Kind::Bool: return value.as<bool>();
    case Kind::Int: return value.as<int64_t>();
    case Kind::UInt: return static_cast<uint64_t>(value.as<int64_t>());
    case Kind::Float: return tagged("float", exact_text(value.as<double>()));
    case Kind::Complex:
      return tagged("complex", Json::array({exact_text(value.scalar().real().to<double>()),
                                            exact_text(value.scalar().imag().to<double>())}));
    case Kind::IntList: return array_of(value.ints());
    case Kind::String: return value.as<std::string_view>();
    case Kind::DType: return tagged("dtype", text(value.as<DType>()));
    case Kind::Device: return tagged("device", text(value.as<Device>()));
    case Kind::MemoryFormat: return tagged("memory_format", kFormats[static_cast<size_t>(value.as<MemoryFormat>())]);
    default: return tagged("tensors", Json::array());
  }
}

std::vector<const Op*> overloads_of(std::string_view name) {
  std::vector<const Op*> found;
  std::ranges::copy_if(all_ops(), std::back_inserter(found), [&](const Op* op) { return op->name() == name; });
  return found;
}

Json step_to_json(const Step& step) {
  check<ErrorKind::NotImplemented>(step.op != nullptr, "a graph with the step '", step.name(),
                                   "' cannot be saved, as that is not an operator");
  Json arguments = Json::object();
  for (size_t i = 0; i < step.arguments.size(); ++i) {
    const Argument& argument = step.arguments[i];
    arguments[std::string(step.op->schema().parameters[i].name)] =
        argument.is_literal() ? literal_to_json(argument.literal())
                              : tagged(kForms[static_cast<size_t>(argument.form())], array_of(argument.variables()));
  }
  const std::vector<const Op*> overloads = overloads_of(step.op->name());
  return {{"operator", step.op->name()},       {"overload", std::ranges::find(overloads, step.op) - overloads.begin()},
          {"arguments", std::move(arguments)}, {"results", array_of(step.results)},
          {"in_place", step.is_in_place},      {"scope", step.scope}};
}

Json variable_to_json(const Variable& variable) {
  Json out = Json::object();
  if (!variable.name.empty()) out["name"] = variable.name;
  if (variable.constant.defined()) out["constant"] = true;
  if (variable.is_steady) out["weight"] = true;
  if (variable.alias_of != kAbsent) out["alias_of"] = variable.alias_of;
  if (const Tensor& model = variable.constant.defined() ? variable.constant : variable.model; model.defined()) {
    out["dtype"] = text(model.dtype());
    out["device"] = text(model.device());
    out["shape"] = array_of(model.sizes());
    out["strides"] = array_of(model.strides());
  }
  for (const graph::Axis& axis : variable.axes) {
    out["axes"].push_back(axis.varies ? Json{{"name", axis.name}, {"least", axis.least}, {"most", axis.most}} : Json());
  }
  return out;
}

int64_t integer(const Json& number) {
  check(number.is_number_integer() && !(number.is_number_unsigned() && number > INT64_MAX),
        "expected a 64-bit integer, but got ", number.type_name());
  return number.get<int64_t>();
}

const Json::array_t& entries(const Json& array) { return array.get_ref<const Json::array_t&>(); }
const std::string& string(const Json& value) { return value.get_ref<const std::string&>(); }

Dims integers(const Json& array) {
  Dims values;
  for (const Json& entry : entries(array)) values.push_back(integer(entry));
  return values;
}

double real(const Json& digits) {
  double value = 0;
  const char* end = string(digits).data() + string(digits).size();
  const auto parsed = std::from_chars(string(digits).data(), end, value);
  check(parsed.ec == std::errc() && parsed.ptr == end, "'", string(digits), "' is not a number");
  return value;
}

DType dtype_named(const Json& name) {
  for (int i = 0; i < kDTypeCount; ++i) {
    if (text(static_cast<DType>(i)) == string(name)) return static_cast<DType>(i);
  }
  fail("there is no dtype '", string(name), "'");
}

bool suits(const Argument& argument, const Parameter& parameter) {
  using Type = ParameterType;
  const Type type = parameter.type;
  const bool takes_number = type == Type::Operand || (type >= Type::Scalar && type <= Type::Bool);
  const bool is_whole = std::ranges::count(argument.variables(), kAbsent) == 0;
  const bool is_one = is_whole && argument.variables().size() == 1;
  switch (argument.form()) {
    case Form::Tensor: return is_one && type <= Type::Operand;
    case Form::TensorList: return type == Type::OptionalTensorList || (is_whole && type == Type::TensorList);
    case Form::Number: return is_one && (takes_number || type == Type::IntList);
    case Form::Integers: return is_whole && type == Type::IntList;
    case Form::Literal: break;
  }
  switch (argument.literal().kind()) {
    case Kind::None: return parameter.is_optional;
    case Kind::Int: return takes_number || type == Type::IntList;
    case Kind::IntList: return type == Type::IntList;
    case Kind::String: return type == Type::String;
    case Kind::DType: return type == Type::DType;
    case Kind::Device: return type == Type::Device;
    case Kind::MemoryFormat: return type == Type::MemoryFormat;
    default: return takes_number;
  }
}

class Reader {
 public:
  Graph read(const Json& root, FunctionRef<Tensor(Id, const Variable&)> stored) {
    const Json::array_t& variables = entries(root.at("variables"));
    is_made_.resize(variables.size());
    for (const Json& entry : variables) {
      const Id id = graph_.add(read_variable(entry));
      if (!entry.value("constant", false)) continue;
      graph_.variables[id].constant = stored(id, graph_.variables[id]);
      is_made_[id] = true;
    }
    for (const Id id : ids(root.at("inputs"))) {
      check(id != kAbsent && graph_.variables[id].model.defined(), "an input has no shape");
      graph_.inputs.push_back(make(id));
    }
    for (const Json& entry : entries(root.at("steps"))) graph_.steps.push_back(read_step(entry));
    for (const Id id : ids(root.at("outputs"))) {
      check(id != kAbsent, "an output is missing");
      graph_.outputs.push_back(use(id));
    }
    return std::move(graph_);
  }

 private:
  Id checked(int64_t id) const {
    check(id >= kAbsent && id < std::ssize(is_made_), "there is no variable ", id);
    return static_cast<Id>(id);
  }
  graph::Ids ids(const Json& array) const {
    graph::Ids found;
    for (const int64_t id : integers(array)) found.push_back(checked(id));
    return found;
  }
  Id make(Id id) {
    check(id == kAbsent || !is_made_[id], "the variable ", id, " is made twice");
    if (id != kAbsent) is_made_[id] = true;
    return id;
  }
  Id use(Id id) const {
    check(id == kAbsent || is_made_[id], "the variable ", id, " is read before it is made");
    return id;
  }

  Variable read_variable(const Json& entry) const {
    Variable variable{.name = entry.value("name", ""), .is_steady = entry.value("weight", false)};
    if (entry.contains("alias_of")) variable.alias_of = checked(integer(entry["alias_of"]));
    if (entry.contains("dtype")) {
      variable.model = Tensor::empty_strided(integers(entry.at("shape")), integers(entry.at("strides")),
                                             dtype_named(entry["dtype"]), {DeviceType::Meta})
                           .stand_in();
      variable.model.impl()->device = Device::parse(string(entry.at("device")));
    }
    if (!entry.contains("axes")) return variable;
    for (const Json& axis : entries(entry["axes"])) {
      variable.axes.push_back(axis.is_null() ? graph::Axis()
                                             : graph::Axis{true, string(axis.at("name")), integer(axis.at("least")),
                                                           integer(axis.at("most"))});
    }
    return variable;
  }

  Argument read_argument(const Json& value) const {
    if (value.is_null()) return {};
    if (value.is_boolean()) return Value(value.get<bool>());
    if (value.is_number_unsigned()) return Value(Scalar(value.get<uint64_t>()));
    if (value.is_number()) return Value(integer(value));
    if (value.is_string()) return Value(std::string_view(string(value)));
    if (value.is_array()) return Value(integers(value));
    check(value.size() == 1, "an argument has ", value.size(), " tags");
    const std::string& tag = value.begin().key();
    const Json& content = value.front();
    if (tag == "float") return Value(real(content));
    if (tag == "complex") return Value(Scalar::complex(real(content.at(0)), real(content.at(1))));
    if (tag == "dtype") return Value(dtype_named(content));
    if (tag == "device") return Value(Device::parse(string(content)));
    if (tag == "memory_format") {
      const auto* format = std::ranges::find(kFormats, string(content));
      check(format != kFormats.end(), "there is no memory format '", string(content), "'");
      return Value(static_cast<MemoryFormat>(format - kFormats.begin()));
    }
    const auto* form = std::ranges::find(kForms.begin() + 1, kForms.end(), tag);
    check(form != kForms.end(), "an argument has the unknown tag '", tag, "'");
    graph::Ids variables = ids(content);
    for (const Id id : variables) use(id);
    return {static_cast<Form>(form - kForms.begin()), std::move(variables)};
  }

  /// Arguments go by name, so that a record may gain parameters with defaults.
  Step read_step(const Json& entry) {
    const std::string& name = string(entry.at("operator"));
    const std::vector<const Op*> overloads = overloads_of(name);
    const int64_t overload = integer(entry.at("overload"));
    check(overload >= 0 && overload < std::ssize(overloads), "this version of Rushlight has no such operator as '",
          name, "'");
    Step step{
        .op = overloads[overload], .is_in_place = entry.value("in_place", false), .scope = entry.value("scope", "")};
    const Json& given = entry.at("arguments");
    for (const auto& [key, value] : given.get_ref<const Json::object_t&>()) {
      check(step.op->schema().find(key) >= 0, "in this version of Rushlight, '", name, "' has no parameter '", key,
            "'");
    }
    for (const Parameter& parameter : step.op->schema().parameters) {
      const auto found = given.find(parameter.name);
      step.arguments.push_back(found == given.end() ? Argument(parameter.default_value) : read_argument(*found));
      check(suits(step.arguments.back(), parameter), "the argument '", parameter.name, "' of '", name,
            "' is missing, or has the wrong type");
    }
    check(!step.is_in_place || (!step.arguments.empty() && step.arguments[0].variable() != kAbsent), "'", name,
          "' has no tensor to write to");
    for (const Id id : ids(entry.at("results"))) step.results.push_back(make(id));
    return step;
  }

  Graph graph_;
  std::vector<bool> is_made_;
};

}  // namespace

std::string graph_to_json(const Graph& graph) {
  Json root{{"inputs", array_of(graph.inputs)},
            {"outputs", array_of(graph.outputs)},
            {"variables", Json::array()},
            {"steps", Json::array()}};
  for (const Variable& variable : graph.variables) root["variables"].push_back(variable_to_json(variable));
  for (const Step& step : graph.steps) root["steps"].push_back(step_to_json(step));
  return root.dump();
}

Graph graph_from_json(std::string_view json, FunctionRef<Tensor(Id, const Variable&)> stored) {
  try {
    return Reader().read(Json::parse(json), stored);
  } catch (const Json::exception& error) {
    fail("the graph in the file is damaged: ", error.what());
  }
}

}  // namespace rushlight::io
