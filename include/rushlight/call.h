// Calling an operator by its name. Every typed function and method is such a call.
#pragma once

#include <tuple>
#include <variant>

#include "rushlight/types.h"

namespace rushlight::v1 {

class Tensor;

/// A parameter that takes a tensor or a number. It borrows the tensor.
class Operand {
 public:
  Operand(const Tensor& tensor) : tensor_(&tensor) {}
  Operand(Scalar number) : number_(number) {}
  Operand(detail::Number auto number) : number_(number) {}
  /// For one that is optional.
  Operand(std::nullopt_t /*none*/ = std::nullopt) {}

 private:
  friend class Argument;

  const Tensor* tensor_ = nullptr;
  std::optional<Scalar> number_;
};

/// One argument of `call`. It borrows tensors, lists and strings, so make it within the call's own statement.
/// An undefined tensor and `std::nullopt` are Python's None.
class Argument {
 public:
  using Value = std::variant<std::monostate, const Tensor*, Scalar, const Ints*, const std::vector<Tensor>*,
                             std::string_view, DType, Device, MemoryFormat>;

  Argument(std::nullopt_t /*none*/) {}
  Argument(const Tensor& tensor) : value_(&tensor) {}
  Argument(const Operand& operand) : value_(operand.number_ ? Value(*operand.number_) : Value()) {
    if (operand.tensor_ != nullptr) value_ = operand.tensor_;
  }
  Argument(Scalar number) : value_(number) {}
  Argument(detail::Number auto number) : Argument(Scalar(number)) {}
  Argument(const Ints& integers) : value_(&integers) {}
  Argument(const std::vector<Tensor>& tensors) : value_(&tensors) {}
  Argument(std::string_view string) : value_(string) {}
  Argument(const std::string& string) : Argument(std::string_view(string)) {}
  Argument(const char* string) : Argument(std::string_view(string)) {}
  Argument(DType dtype) : value_(dtype) {}
  Argument(Device device) : value_(device) {}
  Argument(DeviceType type) : Argument(Device(type)) {}
  Argument(MemoryFormat format) : value_(format) {}
  template <class T>
  Argument(const std::optional<T>& value) : Argument(value ? Argument(*value) : Argument(std::nullopt)) {}

  /// Empty for a positional argument.
  std::string_view name() const { return name_; }
  const Value& value() const { return value_; }

 private:
  friend Argument keyword(std::string_view name, Argument argument);

  std::string_view name_;
  Value value_;
};

/// Python's `name=argument`.
inline Argument keyword(std::string_view name, Argument argument) {
  argument.name_ = name;
  return argument;
}

/// Calls an operator as Python would, and returns all of its results: `call("topk", {x, 3, keyword("dim", 0)})`.
/// The name may also be that of a method, of an in-place form such as "add_", or of a user's "namespace::operator".
std::vector<Tensor> call(std::string_view name, const std::vector<Argument>& arguments);

namespace detail {

enum Form : bool { kFunction, kMethod };

Tensor one(Form form, std::string_view name, std::initializer_list<Argument> arguments);
std::vector<Tensor> all(Form form, std::string_view name, std::initializer_list<Argument> arguments);

template <class Tuple, class Results>
Tuple as_tuple(const Results& results) {
  return [&]<size_t... Index>(std::index_sequence<Index...>) {
    return Tuple(results.at(Index)...);
  }(std::make_index_sequence<std::tuple_size_v<Tuple>>());
}

}  // namespace detail
}  // namespace rushlight::v1
