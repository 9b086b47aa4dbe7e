#include "onnx/export/builder.h"

#include <algorithm>

#include "ops/arithmetic.h"
#include "ops/copy.h"

namespace rushlight::onnx::exporting {
namespace {

constexpr int64_t kMostSharedElements = 16;

bool is_literal(Wire x) { return x.facts().value.defined() && !x.facts().is_from_weights && x.dim() == 0; }

Node::Attribute attribute_of(const Value& value) {
  switch (value.kind()) {
    case Value::Kind::Float: return value.as<double>();
    case Value::Kind::String: return std::string(value.as<std::string_view>());
    case Value::Kind::IntList: return std::vector(value.ints().begin(), value.ints().end());
    case Value::Kind::DType: return value.as<DType>();
    case Value::Kind::Tensor: return value.tensor();
    default: return value.as<int64_t>();
  }
}

/// The same for nodes that compute the same. Only those that are often repeated have one.
std::string key_of(const Node& node, Settings settings) {
  constexpr std::array kRepeated{"Shape", "Gather", "Unsqueeze", "Concat",   "Cast",
                                 "Range", "Less",   "Where",     "Transpose"};
  if (std::ranges::count(kRepeated, node.type) == 0) return {};
  std::string key = node.type;
  for (const std::string& input : node.inputs) key += text(" ", input.size(), ":", input);
  for (const auto& [name, value] : settings)
    key += value.kind() == Value::Kind::DType ? text(value.as<DType>()) : text(value.ints());
  return key;
}

Wire arithmetic(const char* type, const Op& op, Wire a, Wire b, double neutral) {
  if (is_literal(a) && is_literal(b)) return a.builder().constant(op(a.facts().value, b.facts().value));
  if (is_literal(b) && b.facts().value.item().to<double>() == neutral) return a;
  return node(type, {a, b});
}

/// An operator whose axes were an attribute until `since`, and are an input from then on.
Wire with_axes(const char* type, Wire x, Ints dims, int64_t since, Settings others = {}) {
  Builder& builder = x.builder();
  if (builder.opset() >= since) return node(type, {x, builder.integers(dims)}, others);
  SmallVector<Setting, 2> settings(others);
  settings.push_back({"axes", dims});
  return node(type, {x}, settings);
}

Wire extreme(const char* type, Wire a, Wire b, bool takes_less) {
  if (is_floating(a.dtype()) || a.builder().opset() >= 12) return node(type, {a, b});
  return choose(takes_less ? less(a, b) : less(b, a), a, b);
}

}  // namespace

Ints Wire::sizes() const {
  if (!facts_->sizes) fail("the shape of ", facts_->name, " is not known");
  return *facts_->sizes;
}

std::optional<int64_t> Wire::integer() const {
  return is_literal(*this) ? std::optional(facts_->value.item().to<int64_t>()) : std::nullopt;
}

Wire Wire::like(Scalar number) const { return builder().number(number, dtype()); }

void require(bool holds, const char* reason) {
  if (!holds) throw Unsupported(reason);
}

void Builder::require_opset(int64_t least) const {
  if (opset_ < least) throw Unsupported(text("which needs opset_version=", least, " here"));
}

Wire Builder::add(Wire::Facts facts) { return Wire(wires_.emplace_back(std::move(facts))); }

Wire Builder::constant(const Tensor& value, std::string name, bool is_from_weights) {
  std::string key;
  if (name.empty() && value.numel() <= kMostSharedElements) {
    const Tensor plain = ops::contiguous(ops::to(value, Device()));
    key = text(value.dtype(), value.sizes());
    key.append(plain.data<char>(), plain.numel() * plain.itemsize());
    if (const auto known = literals_.find(key); known != literals_.end()) return known->second;
  }
  if (name.empty()) name = text("/constant_", initializers.size());
  initializers.emplace(name, value);
  const Wire wire = add({this, std::move(name), value.dtype(), Dims(value.sizes()), value, is_from_weights});
  if (!key.empty()) literals_.emplace(std::move(key), wire);
  return wire;
}

Wire Builder::number(Scalar value, DType dtype) { return constant(Tensor::from_scalar(value, dtype)); }

Wire Builder::integers(Ints values) {
  const Tensor tensor = Tensor::empty({values.size()}, DType::Int64);
  std::ranges::copy(values, tensor.data<int64_t>());
  return constant(tensor);
}

Wire Builder::vector(WireList entries) {
  Wires parts;
  Dims run;
  for (const Wire entry : entries) {
    if (const std::optional<int64_t> fixed = entry.integer()) {
      run.push_back(*fixed);
      continue;
    }
    if (!run.empty()) parts.push_back(integers(std::exchange(run, {})));
    parts.push_back(unsqueeze(entry, {0}));
  }
  if (!run.empty() || parts.empty()) parts.push_back(integers(run));
  return concat(parts, 0);
}

Wires Builder::emit(const char* type, WireList inputs, Settings settings, List<DType> results) {
  while (!inputs.empty() && !inputs.back()) inputs = inputs.first(inputs.size() - 1);
  Node made{type, text(scope.empty() ? "" : "/", scope, "/", type, "_", nodes.size()), {}, {}, {}};
  for (const Wire input : inputs) made.inputs.push_back(input ? input.facts().name : "");
  for (const Setting& setting : settings) made.attributes.emplace_back(setting.name, attribute_of(setting.value));
  const std::string key = key_of(made, settings);
  if (const auto known = computed_.find(key); known != computed_.end()) return known->second;
  Wires outputs;
  for (const DType dtype : results) {
    made.outputs.push_back(text(made.name, "_output_", outputs.size()));
    outputs.push_back(add({this, made.outputs.back(), dtype}));
  }
  nodes.push_back(std::move(made));
  if (!key.empty()) computed_.emplace(key, outputs);
  return outputs;
}

Wire node(const char* type, WireList inputs, Settings settings) {
  return node(inputs[0].dtype(), type, inputs, settings);
}

Wire node(DType result, const char* type, WireList inputs, Settings settings) {
  return inputs[0].builder().emit(type, inputs, settings, {result})[0];
}

Wire cast(Wire x, DType dtype) {
  if (!x || x.dtype() == dtype) return x;
  if (is_literal(x)) return x.builder().constant(ops::to(x.facts().value, Device(), dtype));
  if (dtype == DType::BFloat16 || x.dtype() == DType::BFloat16) x.builder().require_opset(13);
  const Wire result = node(dtype, "Cast", {x}, {{"to", dtype}});
  return x.facts().sizes ? with_sizes(result, x.sizes()) : result;
}

DType working_dtype(DType dtype) {
  if (dtype == DType::BFloat16) return DType::Float32;
  if (dtype == DType::UInt32) return DType::Int64;
  return !is_inexact(dtype) && itemsize(dtype) < 4 ? DType::Int32 : dtype;
}

Wire with_sizes(Wire x, Ints sizes) {
  Wire::Facts facts = x.facts();
  facts.sizes = Dims(sizes);
  return x.builder().add(std::move(facts));
}

Wire operator+(Wire a, Wire b) { return arithmetic("Add", ops::add, a, b, 0); }
Wire operator-(Wire a, Wire b) { return arithmetic("Sub", ops::sub, a, b, 0); }
Wire operator*(Wire a, Wire b) { return arithmetic("Mul", ops::mul, a, b, 1); }
Wire operator/(Wire a, Wire b) {
  return arithmetic("Div", is_floating(a.dtype()) ? ops::div : ops::trunc_divide, a, b, 1);
}

Wire less(Wire a, Wire b) { return node(DType::Bool, "Less", {a, b}); }
Wire equal(Wire a, Wire b) { return node(DType::Bool, "Equal", {a, b}); }
Wire at_most(Wire a, Wire b) {
  return a.builder().opset() >= 12 ? node(DType::Bool, "LessOrEqual", {a, b}) : node("Or", {less(a, b), equal(a, b)});
}
Wire choose(Wire condition, Wire a, Wire b) {
  return cast(node(working_dtype(a.dtype()), "Where", {condition, working(a), working(b)}), a.dtype());
}
Wire minimum(Wire a, Wire b) { return extreme("Min", a, b, true); }
Wire maximum(Wire a, Wire b) { return extreme("Max", a, b, false); }

Wire size_of(Wire x, int64_t dim) {
  if (x.size(dim) != kVaries) return x.builder().number(x.size(dim));
  return gather(shape_of(x), 0, x.builder().number(wrap_dim(dim, x.dim())));
}

Wires sizes_of(Wire x) {
  Wires sizes;
  for (int64_t dim = 0; dim < x.dim(); ++dim) sizes.push_back(size_of(x, dim));
  return sizes;
}

Wire shape_of(Wire x) {
  const bool is_fixed = x.facts().sizes && std::ranges::count(x.sizes(), kVaries) == 0;
  return is_fixed ? x.builder().integers(x.sizes()) : node(DType::Int64, "Shape", {x});
}

Wire range(Wire count) { return node("Range", {count.like(0), count, count.like(1)}); }

Wire filled(Wire shape, Wire value) {
  if (!is_literal(value) || value.dtype() == DType::BFloat16)
    return cast(node("Expand", {working(value), shape}), value.dtype());
  const Tensor one = value.facts().value.alias({1}, {1}, value.facts().value.offset());
  return node(value.dtype(), "ConstantOfShape", {shape}, {{"value", one}});
}

Wire reshape(Wire x, Wire shape) {
  const Tensor& fixed = shape.facts().value;
  const bool may_be_zero =
      !fixed.defined() || std::count(fixed.data<int64_t>(), fixed.data<int64_t>() + fixed.numel(), 0) > 0;
  // Otherwise a 0 stands for the input's size.
  if (may_be_zero && x.builder().opset() >= 14) return node("Reshape", {x, shape}, {{"allowzero", 1}});
  if (may_be_zero && fixed.defined()) x.builder().require_opset(14);
  return node("Reshape", {x, shape});
}

Wire reshape(Wire x, WireList sizes) { return reshape(x, x.builder().vector(sizes)); }

Wire flattened(Wire x) { return reshape(x, x.builder().integers({-1})); }

Wire permute(Wire x, Ints order) {
  return std::ranges::is_sorted(order) ? x : node("Transpose", {x}, {{"perm", order}});
}

Wire swap_dims(Wire x, int64_t rank, int64_t first, int64_t second) {
  if (rank < 2) return x;
  Dims order = dims_between(0, rank);
  std::swap(order[wrap_dim(first, rank)], order[wrap_dim(second, rank)]);
  return permute(x, order);
}

Wire squeeze(Wire x, Ints dims) { return dims.empty() ? x : with_axes("Squeeze", x, dims, 13); }
Wire unsqueeze(Wire x, Ints dims) { return dims.empty() ? x : with_axes("Unsqueeze", x, dims, 13); }
Wire concat(WireList parts, int64_t dim) {
  return parts.size() == 1 ? parts[0] : node("Concat", parts, {{"axis", dim}});
}
Wire gather(Wire x, int64_t dim, Wire indices) { return node("Gather", {x, indices}, {{"axis", dim}}); }

Wire slice(Wire x, Ints dims, WireList starts, WireList stops, WireList steps) {
  if (dims.empty()) return x;
  Builder& builder = x.builder();
  return node("Slice", {x, builder.vector(starts), builder.vector(stops), builder.integers(dims),
                        steps.empty() ? Wire() : builder.vector(steps)});
}

Wire reduce(const char* type, Wire x, Ints dims, bool keepdim) {
  if (dims.empty()) return x;
  return with_axes(type, x, dims, std::string_view(type) == "ReduceSum" ? 13 : 18, {{"keepdims", keepdim}});
}

Wire softmax(const char* type, Wire x, int64_t rank, int64_t dim) {
  if (rank == 0) return squeeze(softmax(type, unsqueeze(x, {0}), 1, 0), {0});
  if (x.builder().opset() >= 13) return node(type, {x}, {{"axis", wrap_dim(dim, rank)}});
  // The older operator takes all the dimensions from its axis on together.
  return swap_dims(node(type, {swap_dims(x, rank, dim, -1)}, {{"axis", rank - 1}}), rank, dim, -1);
}

Wire coin_flips(Wire x, Wire p) {
  const Wire model = filled(shape_of(x), x.builder().number(0, DType::Float32));
  return less(node("RandomUniformLike", {model}), cast(p, DType::Float32));
}

}  // namespace rushlight::onnx::exporting
