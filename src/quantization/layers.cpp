#include "quantization/layers.h"

#include <algorithm>
#include <cmath>

#include "dispatch/call.h"
#include "dispatch/modes.h"
#include "graph/interpret.h"
#include "ops/activation.h"
#include "ops/arithmetic.h"
#include "ops/convolution.h"
#include "ops/copy.h"
#include "ops/exponential.h"
#include "ops/normalization.h"
#include "ops/products.h"
#include "ops/reshape.h"
#include "ops/views.h"

namespace rushlight::quantization {
namespace {

using graph::Graph;
using graph::Id;
using graph::kAbsent;
using graph::Step;

bool is_number(const graph::Argument& argument, double value) {
  return argument.is_literal() && argument.literal().is_number() && argument.literal().as<double>() == value;
}

class Finder {
 public:
  Finder(const Graph& graph, TensorList weights)
      : graph_(graph),
        readers_(readers_in(graph)),
        values_(graph.variables.size()),
        names_(graph.variables.size()),
        is_taken_(graph.steps.size()) {
    for (size_t id = 0; id < graph.variables.size(); ++id) values_[id] = graph.variables[id].constant;
    const int64_t first = std::ssize(graph.inputs) - weights.size();
    for (int64_t i = 0; i < weights.size(); ++i) {
      values_[graph.inputs[first + i]] = weights[i];
      names_[graph.inputs[first + i]] = graph.variables[graph.inputs[first + i]].name;
    }
    for (const Step& step : graph.steps) {
      for (const Id id : step.written()) values_[graph.root(id)] = values_[id] = {};
    }
    for (const Step& step : graph.steps) evaluate(step);
  }

  std::optional<Layer> layer_at(int32_t index) const {
    const Step& step = graph_.steps[index];
    const std::string name = step.name();
    const bool is_addmm = name == "addmm" && step.arguments[1].variable() != kAbsent &&
                          is_number(step.arguments[3], 1) && is_number(step.arguments[4], 1);
    const bool is_product = is_addmm || name == "matmul" || name == "mm";
    if (!is_product && step.op != &ops::convolution && step.op != &ops::affine) return std::nullopt;
    const Id input = step.arguments[is_addmm ? 1 : 0].variable();
    const Id weight = step.arguments[is_addmm ? 2 : 1].variable();
    const Id bias = is_addmm ? step.arguments[0].variable() : is_product ? kAbsent : step.arguments[2].variable();
    if (!is_known(weight) || !is_known(bias) || is_known(input) || step.results[0] == kAbsent) return std::nullopt;
    const Tensor& matrix = values_[weight];
    if (matrix.dtype() != DType::Float32 || matrix.numel() == 0 ||
        matrix.dim() != (step.op == &ops::convolution ? 4 : 2)) {
      return std::nullopt;
    }
    Layer layer{.name = names_[weight],
                .steps = {index},
                .input = input,
                .output = step.results[0],
                .weight = is_product ? ops::contiguous(ops::t(matrix)) : matrix,
                .bias = value(bias)};
    if (bias != kAbsent && layer.bias.sizes() != layer.weight.sizes().first(1)) return std::nullopt;
    if (!layer.is_linear()) layer.geometry.assign(step.arguments.begin() + 3, step.arguments.end());
    return layer;
  }

  void fuse(Layer& layer) {
    for (const auto take : {&Finder::take_bias, &Finder::take_norm, &Finder::take_residual, &Finder::take_bounds}) {
      const std::vector<int32_t>& readers = readers_[layer.output];
      if (readers.size() != 1 || readers[0] < 0 || is_taken_[readers[0]]) return;
      const Step& step = graph_.steps[readers[0]];
      if (step.is_in_place || step.results.empty() || step.results[0] == kAbsent || !(this->*take)(layer, step))
        continue;
      is_taken_[readers[0]] = true;
      layer.steps.push_back(readers[0]);
      layer.output = step.results[0];
    }
  }

 private:
  bool is_known(Id id) const { return id == kAbsent || values_[id].defined(); }
  Tensor value(Id id) const { return id == kAbsent ? Tensor() : values_[id]; }

  /// A weight may be transposed, normalised or masked on its way to its layer.
  void evaluate(const Step& step) {
    bool is_constant = step.op != nullptr && !step.is_random() && step.written().empty();
    std::string name;
    step.for_each_read([&](Id id) {
      is_constant = is_constant && is_known(id);
      if (name.empty()) name = names_[id];
    });
    if (!is_constant) return;
    const graph::BoundArguments bound(step, [&](Id id) -> const Tensor& { return values_[id]; });
    const Tensors results = call(*step.op, bound.values);
    for (int64_t i = 0; i < step.results.size(); ++i) {
      if (step.results[i] == kAbsent) continue;
      values_[step.results[i]] = results[i];
      names_[step.results[i]] = name;
    }
  }

  /// What a plain sum adds to the layer's output.
  static Id addend(const Layer& layer, const Step& step) {
    if (step.op != &ops::add || !is_number(step.arguments[2], 1)) return kAbsent;
    const Id other = step.arguments[step.arguments[0].variable() == layer.output ? 1 : 0].variable();
    return other == layer.output ? kAbsent : other;
  }

  bool take_bias(Layer& layer, const Step& step) const {
    const Tensor bias = value(addend(layer, step));
    if (!layer.is_linear() || !bias.defined() || bias.dtype() != DType::Float32 ||
        bias.sizes() != layer.weight.sizes().first(1)) {
      return false;
    }
    layer.bias = layer.bias.defined() ? layer.bias + bias : bias;
    return true;
  }

  bool take_norm(Layer& layer, const Step& step) const {
    if (step.op != &ops::batch_norm_inference || step.arguments[0].variable() != layer.output) return false;
    if (layer.is_linear() && graph_.variables[layer.output].model.dim() != 2) return false;
    const auto is_constant = [&](const graph::Argument& argument) {
      return argument.is_literal() || (argument.variable() != kAbsent && is_known(argument.variable()));
    };
    if (!std::all_of(step.arguments.begin() + 1, step.arguments.end(), is_constant)) return false;
    const auto given = [&](size_t parameter) { return value(step.arguments[parameter].variable()); };
    Tensor gain = ops::rsqrt(given(5) + step.arguments[3].literal().as<double>());
    if (given(1).defined()) gain = gain * given(1);
    layer.bias = (layer.bias.defined() ? layer.bias - given(4) : -given(4)) * gain;
    if (given(2).defined()) layer.bias = layer.bias + given(2);
    layer.weight = layer.weight * ops::view(gain, Ints({-1, 1, 1, 1}).first(layer.weight.dim()));
    return true;
  }

  bool take_residual(Layer& layer, const Step& step) const {
    const Id other = addend(layer, step);
    if (other == kAbsent) return false;
    const graph::Variable& ours = graph_.variables[layer.output];
    const graph::Variable& theirs = graph_.variables[other];
    const bool vary_alike = std::ranges::equal(ours.axes, theirs.axes, {}, &graph::Axis::varies, &graph::Axis::varies);
    if (!vary_alike || theirs.model.dtype() != DType::Float32 || theirs.model.sizes() != ours.model.sizes() ||
        theirs.model.strides() != ours.model.strides()) {
      return false;
    }
    layer.residual = other;
    return true;
  }

  // NOLINTNEXTLINE(readability-convert-member-functions-to-static): it is listed with the others
  bool take_bounds(Layer& layer, const Step& step) const {
    if (step.op == &ops::relu) {
      layer.low = 0;
      return true;
    }
    if ((step.op != &ops::hardtanh && step.op != &ops::clamp) || !step.arguments[1].is_literal() ||
        !step.arguments[2].is_literal()) {
      return false;
    }
    const auto low = step.arguments[1].literal().as<std::optional<double>>();
    const auto high = step.arguments[2].literal().as<std::optional<double>>();
    if (!(low.value_or(-INFINITY) <= high.value_or(INFINITY))) return false;
    layer.low = low;
    layer.high = high;
    return true;
  }

  const Graph& graph_;
  std::vector<std::vector<int32_t>> readers_;
  std::vector<Tensor> values_;  // of the variables that depend on no input
  std::vector<std::string> names_;
  std::vector<bool> is_taken_;
};

}  // namespace

bool keeps_whole(const Op& op, Args /*args*/) {
  constexpr auto kWrappers =
      std::to_array<std::string_view>({"conv1d", "conv2d", "convolution", "linear", "batch_norm", "relu6"});
  return std::ranges::find(kWrappers, op.name()) == kWrappers.end();
}

std::vector<std::vector<int32_t>> readers_in(const Graph& graph) {
  std::vector<std::vector<int32_t>> readers(graph.variables.size());
  for (int32_t index = 0; index < std::ssize(graph.steps); ++index) {
    graph.steps[index].for_each_read([&](Id id) { readers[id].push_back(index); });
  }
  for (const Id id : graph.outputs) readers[id].push_back(-1);
  return readers;
}

std::vector<Layer> find_layers(const Graph& graph, TensorList weights, const Exclusion& is_excluded, bool fuses) {
  const GradMode no_grad(false);
  Finder finder(graph, weights);
  std::vector<Layer> layers;
  for (int32_t index = 0; index < std::ssize(graph.steps); ++index) {
    std::optional<Layer> layer = finder.layer_at(index);
    if (!layer || is_excluded(graph.steps[index].scope, layer->name)) continue;
    if (fuses) finder.fuse(*layer);
    layers.push_back(std::move(*layer));
  }
  return layers;
}

}  // namespace rushlight::quantization
