#include "onnx/operators.h"

#include <algorithm>
#include <map>

namespace rushlight::onnx {
namespace {

std::map<std::string_view, Operator>& table() {
  static std::map<std::string_view, Operator> operators;
  return operators;
}

}  // namespace

Data Meaning::operator()(const Call& call) const {
  if (one_ != nullptr) return {one_(call)};
  if (any_ != nullptr) return any_(call);
  const Tensors results = several_(call);
  return {results.begin(), results.end()};
}

Family::Family(std::initializer_list<Operator> operators) {
  for (const Operator& entry : operators) table().emplace(entry.name, entry);
}

const Operator* find_operator(std::string_view name) {
  const auto found = table().find(name);
  return found == table().end() ? nullptr : &found->second;
}

void check_supported(const Node& node) {
  const Operator* entry = find_operator(node.op);
  check<ErrorKind::NotImplemented>(entry != nullptr, "the operator ", node.op);
  const Data none;
  const Call call(node, none);
  std::string refused;
  for (const std::string_view choice : split_trimmed(entry->choices, ' ')) {
    const std::string_view name = choice.substr(0, choice.find('='));
    const std::vector<std::string_view> offered = split_trimmed(choice.substr(name.size() + 1), '|');
    for (const std::string& value : call.attribute(name).strings) {
      if (std::ranges::find(offered, value) != offered.end()) continue;
      refused += text(refused.empty() ? "" : " and ", name, "='", value, "'");
    }
  }
  check<ErrorKind::NotImplemented>(refused.empty(), node.op, " with ", refused);
  if (entry->check != nullptr) entry->check(call);
}

}  // namespace rushlight::onnx
