// The table of ONNX's operators. Each file of rules/ adds a family to it.
#pragma once

#include "dispatch/op.h"
#include "onnx/node.h"

namespace rushlight::onnx {

/// The last opset whose changes the rules follow.
inline constexpr int64_t kNewestOpset = 29;

/// An operator in terms of records: a function or a captureless lambda that returns a `Tensor`, `Tensors` or `Data`.
class Meaning {
 public:
  Meaning() = default;
  template <std::convertible_to<Tensor (*)(const Call&)> Function>
  Meaning(Function function) : one_(function) {}
  template <std::convertible_to<Tensors (*)(const Call&)> Function>
  Meaning(Function function) : several_(function) {}
  template <std::convertible_to<Data (*)(const Call&)> Function>
  Meaning(Function function) : any_(function) {}

  explicit operator bool() const { return one_ != nullptr || several_ != nullptr || any_ != nullptr; }
  Data operator()(const Call& call) const;

 private:
  Tensor (*one_)(const Call&) = nullptr;
  Tensors (*several_)(const Call&) = nullptr;
  Data (*any_)(const Call&) = nullptr;
};

struct Details {
  /// A letter for each input, from which the module tells its parameters from its buffers and constants.
  ///
  /// `-` data; `w` a weight; `s` a running statistic; `q` a quantization scale; `c` a constant setting;
  /// `h` a setting that the rule reads on the host; `m` only the shape or dtype matters.
  std::string_view roles{};
  /// The values that string attributes may have, as in "mode=a|b direction=c".
  std::string_view choices{};
  /// Raises for other attributes that are not supported. It runs at load, on a call without inputs.
  void (*check)(const Call&) = nullptr;
  /// A record that means the same for floating-point inputs, if the node has no attributes.
  const Op* record = nullptr;
};

struct Operator : Details {
  Operator(std::string_view op, Meaning rule, const Details& details = {})
      : Details(details), name(op), meaning(rule) {}
  /// For an operator that is always this record.
  Operator(std::string_view op, const Op& same, std::string_view input_roles = {})
      : Details{.roles = input_roles, .record = &same}, name(op) {}

  std::string_view name;
  Meaning meaning;
};

/// Defining one adds its operators to the table.
struct Family {
  Family(std::initializer_list<Operator> operators);
};

/// Null if there is no rule for it.
const Operator* find_operator(std::string_view name);

/// Raises NotImplemented for attributes that the node's rule does not cover.
void check_supported(const Node& node);

}  // namespace rushlight::onnx
