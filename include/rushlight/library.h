// Operators of the user's own.
#pragma once

#include "rushlight/tensor.h"

namespace rushlight::v1 {

/// The arguments of one call of an operator, by the names in its signature. Valid only while the rule runs.
class Arguments {
 public:
  struct State;
  explicit Arguments(const State& state) : state_(&state) {}
  Arguments(const Arguments&) = delete;
  Arguments& operator=(const Arguments&) = delete;
  ~Arguments() = default;

  bool is_none(std::string_view name) const;
  /// Undefined for None.
  Tensor tensor(std::string_view name) const;
  std::vector<Tensor> tensors(std::string_view name) const;
  /// For `int`, `float`, `bool` and `Scalar`.
  Scalar scalar(std::string_view name) const;
  std::vector<int64_t> ints(std::string_view name) const;
  std::string string(std::string_view name) const;
  DType dtype(std::string_view name) const;

 private:
  const State* state_;
};

/// The shape and dtype of a result.
struct TensorSpec {
  TensorSpec(std::vector<int64_t> shape, DType type) : sizes(std::move(shape)), dtype(type) {}
  /// Those of `model`.
  TensorSpec(const Tensor& model) : TensorSpec(model.sizes(), model.dtype()) {}

  std::vector<int64_t> sizes;
  DType dtype;
};

/// An operator needs `shape` and `cpu`, or `composite`, or all three. A rule reports bad arguments by throwing.
struct OperatorDefinition {
  using Tensors = std::vector<Tensor>;

  /// As in "acme::shrink(Tensor input, float limit=0.5)". The types are `Tensor`, `Tensor[]`, `Scalar`, `int`, `float`,
  /// `bool`, `int[]`, `str` and `dtype`; `?` after one also admits None, and `*` starts the keywords. Several results
  /// are `-> (first, second)`, or `-> Tensor[]`. One is named "result", with or without `-> Tensor`.
  std::string signature;
  std::string doc = {};

  /// Describes the results, without reading any data.
  std::function<std::vector<TensorSpec>(const Arguments&)> shape = {};
  /// Fills the results. Every tensor that it gets is contiguous and on the CPU, and must not be kept. It may run on
  /// several threads at once, and is skipped if all results are empty.
  std::function<void(const Arguments&, const Tensors& results)> cpu = {};

  /// The arguments and results that `gradient` reads, as in "input, result". By default, all tensor arguments.
  std::optional<std::string> saves = {};
  /// Gets a gradient for each result, undefined for one of integers, and returns one for each `Tensor` parameter and
  /// each entry of a `Tensor[]`. If it is written in operators, every order of derivative works.
  std::function<Tensors(const Arguments&, const Tensors& results, const Tensors& grads)> gradient = {};

  /// The operator in terms of others. It runs if the device has no kernel, or if a gradient is needed and there is no
  /// rule for it.
  std::function<Tensors(const Arguments&)> composite = {};
};

/// Adds an operator for good, which `call` then knows by its full name. No other thread may be running operators.
void define_operator(OperatorDefinition definition);

/// Loads a shared library for good and, the first time, calls its `rushlight_define_operators`.
void load_library(const std::string& path);

}  // namespace rushlight::v1

/// What a library of operators defines. It calls `define_operator` for each.
extern "C" [[gnu::visibility("default")]] void rushlight_define_operators();
