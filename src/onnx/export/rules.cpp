#include "onnx/export/rules.h"

#include <map>

#include "dispatch/pointwise.h"

namespace rushlight::onnx::exporting {
namespace {

std::map<std::string_view, LoweringRule>& registry() {
  static std::map<std::string_view, LoweringRule> rules;
  return rules;
}

}  // namespace

const Call::Operand& Call::find(std::string_view name) const {
  const int index = op_.schema().find(name);
  check(index >= 0, op_.name(), " has no parameter ", name);
  return operands_[index];
}

const Value& Call::fixed_value(std::string_view name) const {
  if (varies(name)) throw Unsupported(text("whose ", name, " follows a dynamic axis"));
  return find(name).example;
}

Wire Call::operator[](std::string_view name) const {
  const Operand& found = find(name);
  if (!found.wires.empty()) return found.wires[0];
  if (found.example.is_none()) return {};
  const Scalar number = found.example.scalar();
  return builder_.number(number, number.is_floating() ? DType::Float64 : number.natural_dtype());
}

Wire Call::operand(std::string_view name, DType dtype) const { return cast((*this)[name], dtype); }

Wires Call::list(std::string_view name) const {
  const Operand& found = find(name);
  if (found.varies || found.example.kind() == Value::Kind::TensorList || found.example.is_tensor()) return found.wires;
  Wires entries;
  for (const int64_t entry : found.example.ints()) entries.push_back(builder_.number(entry));
  return entries;
}

Dims Call::dims(std::string_view name) const {
  Dims dims;
  if (input().dim() == 0) return dims;
  for (const int64_t dim : fixed<Ints>(name)) dims.push_back(wrap_dim(dim, input().dim()));
  return dims;
}

DType Call::promoted_dtype() const {
  Values args;
  for (const Operand& operand : operands_) args.push_back(operand.example);
  return operand_dtype(op_, args);
}

Wires Call::promoted() const {
  const DType dtype = promoted_dtype();
  Wires wires;
  for (const Parameter& parameter : op_.schema().parameters) {
    if (!parameter.takes_tensors()) continue;
    // Narrow integers wrap before they are used, but numbers are not rounded to a narrow float.
    const Wire given = (*this)[parameter.name];
    wires.push_back(cast(is_floating(dtype) ? given : cast(given, dtype), working_dtype(dtype)));
  }
  return wires;
}

Rules::Rules(std::initializer_list<LoweringRule> rules) {
  for (const LoweringRule& rule : rules) {
    for (const std::string_view name : split_trimmed(rule.names, ',')) registry().emplace(name, rule);
  }
}

const LoweringRule* find_rule(const Op& op, Args args) {
  const auto found = registry().find(op.name());
  if (found == registry().end()) return nullptr;
  const LoweringRule& rule = found->second;
  const bool is_primitive = !op.composite || op.shape || op.has(Pointwise);
  return (rule.accepts != nullptr ? rule.accepts(args) : is_primitive) ? &rule : nullptr;
}

}  // namespace rushlight::onnx::exporting
