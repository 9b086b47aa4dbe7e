#include "quantization/quantizer.h"

#include <algorithm>
#include <set>

#include "dispatch/modes.h"
#include "graph/functional.h"
#include "graph/interpret.h"
#include "ops/copy.h"
#include "ops/logic.h"
#include "ops/quantized.h"
#include "ops/sum.h"
#include "ops/tracing.h"

namespace rushlight::quantization {
namespace {

using graph::Argument;
using graph::Datum;
using graph::Graph;
using graph::Id;
using graph::kAbsent;
using graph::Step;

class Observation final : public graph::Routine {
 public:
  explicit Observation(std::shared_ptr<Observer> observer) : observer_(std::move(observer)) {}

  std::string name() const override { return "quantize"; }
  std::vector<Datum> run(const std::vector<Datum>& inputs) const override {
    observer_->observe(graph::as_tensor(inputs[0]));
    return {};
  }

 private:
  std::shared_ptr<Observer> observer_;
};

/// The largest of some bytes stands for the largest of their values.
bool is_pooling(const Step& step) { return step.name() == "max_pool" && step.results.size() == 1; }

}  // namespace

class Quantizer::Rewriter {
 public:
  Rewriter(const Quantizer& source, bool is_narrow) : source_(source), is_narrow_(is_narrow), graph_(source.graph_) {
    const int64_t first = std::ssize(graph_.inputs) - source.weights_.size();
    for (int64_t i = 0; i < source.weights_.size(); ++i) weights_[graph_.inputs[first + i]] = source.weights_[i];
    for (const graph::Variable& variable : graph_.variables) names_.insert(variable.name);
    graph_.steps.clear();
  }

  QuantizedGraph run() && {
    for (int32_t index = 0; index < std::ssize(source_.graph_.steps); ++index) {
      step_ = &source_.graph_.steps[index];
      const auto found = source_.layer_of_step_.find(index);
      if (found == source_.layer_of_step_.end()) {
        is_pooling(*step_) && bytes_.contains(step_->arguments[0].variable()) && source_.wants_bytes(step_->results[0])
            ? pool_bytes()
            : graph_.steps.push_back(*step_);
      } else if (const Layer& layer = *found->second; index == layer.steps.back()) {
        step_ = &source_.graph_.steps[layer.steps.front()];
        write(layer);
      }
    }
    graph::remove_idle_steps(graph_);
    const std::vector<std::vector<int32_t>> readers = readers_in(graph_);
    std::erase_if(graph_.inputs, [&](Id id) { return weights_.contains(id) && readers[id].empty(); });
    std::vector<Tensor> weights;
    for (const Id id : graph_.inputs) {
      if (weights_.contains(id)) weights.push_back(ops::clone(weights_[id]));
    }
    return {std::move(graph_), std::move(weights), std::move(report_)};
  }

 private:
  struct Bytes {
    Id id;
    Grid grid;
  };

  void emit(const Op& op, std::vector<Argument> arguments, Id result) {
    graph_.steps.push_back(Step::call(op, std::move(arguments), {result}));
    graph_.steps.back().scope = step_->scope;
    graph_.steps.back().place = step_->place;
  }

  Argument add_weight(const Layer& layer, std::string_view suffix, const Tensor& values) {
    if (!values.defined()) return {};
    std::string name = text(layer.name.empty() ? "weight" : layer.name, suffix);
    while (!names_.insert(name).second) name += '_';
    const Id id = graph_.add({.model = values.stand_in(), .name = name, .is_steady = true});
    graph_.inputs.push_back(id);
    weights_[id] = values;
    return Argument::of(id);
  }

  Bytes add_bytes(Id id, Grid grid) {
    graph::Variable variable{.model = graph_.variables[id].model.stand_in(), .axes = graph_.variables[id].axes};
    variable.model.impl()->dtype = DType::UInt8;
    return bytes_[id] = {graph_.add(std::move(variable)), grid};
  }

  Bytes bytes_of(Id id) {
    if (bytes_.contains(id)) return bytes_[id];
    const Bytes bytes = add_bytes(id, source_.observers_.at(id)->grid());
    emit(ops::quantize_bytes, {Argument::of(id), Value(bytes.grid.scale), Value(bytes.grid.zero)}, bytes.id);
    return bytes;
  }

  /// For any reader that needs floats. If there is none, the step is idle, and goes.
  void restore(Id id) {
    const Bytes& bytes = bytes_[id];
    emit(ops::dequantize_bytes, {Argument::of(bytes.id), Value(bytes.grid.scale), Value(bytes.grid.zero)}, id);
  }

  void pool_bytes() {
    const Bytes input = bytes_[step_->arguments[0].variable()];
    Step step = *step_;
    step.arguments[0] = Argument::of(input.id);
    step.results[0] = add_bytes(step_->results[0], input.grid).id;
    graph_.steps.push_back(std::move(step));
    restore(step_->results[0]);
  }

  void write(const Layer& layer) {
    const std::string label = step_->scope.empty() ? layer.name : step_->scope;
    check<ErrorKind::Value>(ops::all(ops::isfinite(layer.weight)).item().to<bool>(), "the weight of '", label,
                            "' is not finite");
    const Tensors quantized = ops::quantize_weight.results(layer.weight, is_narrow_);
    const Argument weight = add_weight(layer, "_int8", quantized[0]);
    const Argument scales = add_weight(layer, "_scales", quantized[1]);
    const Argument bias = add_weight(layer, "_bias", layer.bias);
    std::string& line = report_.emplace_back(text(label, ": "));
    for (const int32_t index : layer.steps)
      line += text(index == layer.steps[0] ? "" : " + ", source_.graph_.steps[index].name());
    if (source_.is_dynamic_) {
      emit(ops::dynamic_int8_linear, {Argument::of(layer.input), weight, scales, bias, Value(is_narrow_)},
           layer.output);
      return;
    }

    const bool gives_bytes = source_.wants_bytes(layer.output);
    const Bytes input = bytes_of(layer.input);
    const Bytes residual =
        gives_bytes && layer.residual != kAbsent ? bytes_of(layer.residual) : Bytes{layer.residual, {1, 0}};
    const Bytes output = gives_bytes ? add_bytes(layer.output, source_.observers_.at(layer.output)->grid())
                                     : Bytes{layer.output, {1, 0}};
    std::vector<Argument> arguments{
        Argument::of(input.id), weight,           scales, bias, Argument::of(residual.id), Value(input.grid.scale),
        Value(input.grid.zero), Value(is_narrow_)};
    const std::vector<Argument> geometry =
        layer.is_linear() ? std::vector<Argument>{{}, {}, {}, Value(1)} : layer.geometry;
    arguments.insert(arguments.end(), geometry.begin(), geometry.end());
    arguments.insert(arguments.end(),
                     {Value(residual.grid.scale), Value(residual.grid.zero), Value(layer.low), Value(layer.high),
                      gives_bytes ? Value(output.grid.scale) : Value(), Value(output.grid.zero)});
    emit(ops::int8_layer, std::move(arguments), output.id);
    if (gives_bytes) restore(layer.output);
    line += text(", with inputs from ", static_cast<double>(-input.grid.zero) * input.grid.scale, " to ",
                 static_cast<double>(UINT8_MAX - input.grid.zero) * input.grid.scale);
  }

  const Quantizer& source_;
  bool is_narrow_;
  Graph graph_;
  const Step* step_ = nullptr;
  std::map<Id, Tensor> weights_;
  std::map<Id, Bytes> bytes_;
  std::set<std::string> names_;
  std::vector<std::string> report_;
};

Quantizer::Quantizer(Graph graph, Tensors weights, const Exclusion& is_excluded, std::optional<Calibration> calibration)
    : graph_(std::move(graph)), weights_(std::move(weights)), is_dynamic_(!calibration) {
  graph::remove_writes(graph_);
  layers_ = find_layers(graph_, weights_, is_excluded, !is_dynamic_);
  std::erase_if(layers_, [&](const Layer& layer) { return is_dynamic_ && !layer.is_linear(); });
  readers_ = readers_in(graph_);
  for (const Layer& layer : layers_) {
    for (const int32_t index : layer.steps) layer_of_step_[index] = &layer;
    for (const Id id : {layer.input, layer.residual, layer.output}) {
      if (calibration && id != kAbsent) observers_[id] = std::make_shared<Observer>(*calibration);
    }
  }
  // What stays in floating point may hold anything, such as the infinities of a mask.
  std::erase_if(observers_, [&](const auto& entry) {
    return std::ranges::none_of(layers_, [&](const Layer& layer) {
      return entry.first == layer.input ||
             ((entry.first == layer.residual || entry.first == layer.output) && wants_bytes(layer.output));
    });
  });

  observed_ = graph_;
  observed_.steps.clear();
  std::set<Id> seen;
  for (const Step& step : graph_.steps) {
    step.for_each_read([&](Id id) {
      if (!observers_.contains(id) || !seen.insert(id).second) return;
      observed_.steps.push_back({.routine = std::make_shared<Observation>(observers_[id]),
                                 .arguments = {Argument::of(id)},
                                 .scope = step.scope});
    });
    observed_.steps.push_back(step);
  }
}

/// Whether all that read the variable take bytes.
bool Quantizer::wants_bytes(Id id) const {
  return id != kAbsent && !readers_[id].empty() && std::ranges::all_of(readers_[id], [&](int32_t index) {
           if (index < 0) return false;
           const Step& step = graph_.steps[index];
           return layer_of_step_.contains(index) || step.op == &ops::size_of ||
                  (is_pooling(step) && wants_bytes(step.results[0]));
         });
}

void Quantizer::observe(TensorList inputs) {
  const GradMode no_grad(false);
  graph::check_inputs(graph_, inputs);
  std::vector<Datum> values(inputs.begin(), inputs.end());
  // The graph may write to any of them.
  const bool writes = std::ranges::any_of(graph_.steps, [](const Step& step) { return !step.written().empty(); });
  values.insert(values.end(), weights_.begin(), weights_.end());
  for (Datum& value : values) value = writes ? ops::clone(graph::as_tensor(value)) : value;
  graph::interpret(observed_, std::move(values));
}

QuantizedGraph Quantizer::finish(bool is_narrow) const {
  const GradMode no_grad(false);
  return Rewriter(*this, is_narrow).run();
}

}  // namespace rushlight::quantization
