#include <forward_list>
#include <span>

#include "api/by_name.h"
#include "api/cpp/bridge.h"

namespace rushlight::api {
namespace {

/// A call's arguments as values, with the tensors that those borrow.
class ConvertedArguments {
 public:
  explicit ConvertedArguments(std::span<const v1::Argument> arguments) {
    tensors_.reserve(std::ssize(arguments));
    for (const v1::Argument& argument : arguments) {
      values_.push_back({argument.name(), std::visit([this](auto given) { return convert(given); }, argument.value())});
    }
  }

  List<NamedValue> values() const { return values_; }

 private:
  static Value convert(std::monostate /*none*/) { return {}; }
  static Value convert(std::string_view string) { return string; }
  static Value convert(const auto& plain) { return inward(plain); }
  static Value convert(const v1::Ints* integers) {
    if (integers->kind() == v1::Ints::Kind::None) return {};
    return integers->kind() == v1::Ints::Kind::Single ? Value(integers->values().at(0)) : inward(integers->values());
  }
  Value convert(const v1::Tensor* tensor) {
    tensors_.push_back(inward(*tensor));
    return tensors_.back();
  }
  Value convert(const std::vector<v1::Tensor>* tensors) { return lists_.emplace_front(inward(*tensors)); }

  SmallVector<NamedValue, 12> values_;
  SmallVector<Tensor, 12> tensors_;  // never outgrows what was reserved, so values can point into it
  std::forward_list<Tensors> lists_;
};

Tensors call_public(v1::detail::Form form, std::string_view name, std::span<const v1::Argument> arguments) {
  return guarded(
      {}, [&] { return call_by_name(name, ConvertedArguments(arguments).values(), form == v1::detail::kMethod); });
}

}  // namespace
}  // namespace rushlight::api

namespace rushlight::v1 {

std::vector<Tensor> call(std::string_view name, const std::vector<Argument>& arguments) {
  return api::outward(api::call_public(detail::kFunction, name, arguments));
}

Tensor detail::one(Form form, std::string_view name, std::initializer_list<Argument> arguments) {
  const Tensors results = api::call_public(form, name, arguments);
  return results.empty() ? Tensor() : api::outward(results[0]);
}

std::vector<Tensor> detail::all(Form form, std::string_view name, std::initializer_list<Argument> arguments) {
  return api::outward(api::call_public(form, name, arguments));
}

}  // namespace rushlight::v1
