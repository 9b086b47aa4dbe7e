#include "dispatch/backlog.h"

#include <algorithm>

namespace rushlight {
namespace {

bool is_index(const Tensor& tensor) {
  return tensor.defined() && (tensor.dtype() == DType::Int64 || tensor.dtype() == DType::Int32);
}

}  // namespace

bool may_raise(const Op& op, Args args, TensorList results) {
  const bool is_declared = op.has(ChecksValues);
  if (op.has(Pointwise)) {
    // Only integers cannot be divided by zero.
    return is_declared && !is_inexact(results[0].dtype()) && (args[1].is_tensor() || args[1].as<double>() == 0);
  }
  if (op.has(Overwrites)) return is_declared && std::ranges::any_of(args.from(1), &Value::is_tensor);
  // What is summed, joined or picked from may hold any integers.
  const std::string_view first = args.empty() ? "" : op.schema().parameters[0].name;
  const auto has_index = [](const Value& value) { return std::ranges::any_of(value.tensors(), is_index); };
  return is_declared || std::ranges::any_of(args.from(first == "input" || first == "tensors" ? 1 : 0), has_index);
}

}  // namespace rushlight
