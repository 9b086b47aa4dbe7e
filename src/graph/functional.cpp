#include "graph/functional.h"

#include <algorithm>

#include "dispatch/pointwise.h"
#include "graph/interpret.h"
#include "graph/tracing/hollow.h"
#include "ops/copy.h"
#include "ops/gather.h"
#include "ops/reshape.h"
#include "ops/tracing.h"
#include "ops/views.h"

namespace rushlight::graph {
namespace {

class Rewriter {
 public:
  explicit Rewriter(Graph& graph)
      : graph_(graph), old_(std::exchange(graph.steps, {})), states_(graph.variables.size()) {
    for (Id id = 0; id < std::ssize(states_); ++id) states_[id].current = id;
  }

  void run() {
    for (Step& step : old_) {
      // The values that replace a variable may have other strides.
      if (step.op == &ops::view) step.op = &ops::reshape;
      origin_ = &step;
      check<ErrorKind::NotImplemented>(
          keeps_strides_ || step.name() != "as_strided", "as_strided, at ", step.place,
          ", may depend on the strides of a tensor that was written to, which a graph without writes cannot express");
      if (step.is_in_place) {
        rewrite(step);
        continue;
      }
      graph_.steps.push_back(on_current_values(step));
      for (const Id result : step.results) {
        if (result != kAbsent) states_[result] = {result, states_[root(result)].writes, &step};
      }
    }
    for (Id& output : graph_.outputs) output = value(output);
    for (const Id input : graph_.inputs) {
      if (states_[input].writes == 0) continue;
      const Id target = emit(Step::call(ops::detach, {Argument::of(input)}), input);
      graph_.variables[target].alias_of = input;
      graph_.steps.push_back(Step::call(ops::copy, {Argument::of(target), Argument::of(value(input))}));
      graph_.steps.back().is_in_place = true;
    }
  }

 private:
  struct State {
    Id current;
    /// For a root, how often its storage was written. For a view, how often when `current` was made.
    int64_t writes = 0;
    const Step* maker = nullptr;
  };

  Id root(Id id) const { return graph_.root(id); }

  Id add_like(Id id, std::optional<DType> dtype = {}) {
    const Tensor& model = graph_.variables[id].model;
    const Tensor plain =
        hollow(model.sizes(), contiguous_strides(model.sizes()), dtype.value_or(model.dtype()), model.device());
    return graph_.add({.model = plain, .axes = graph_.variables[id].axes});
  }

  Id emit(Step step, Id like, std::optional<DType> dtype = {}) {
    step.results = {add_like(like, dtype)};
    step.is_in_place = step.writes_inside = false;
    step.scope = origin_->scope;
    step.place = origin_->place;
    graph_.steps.push_back(std::move(step));
    return graph_.steps.back().results[0];
  }

  Step on_current_values(Step step) {
    for (Argument& argument : step.arguments) {
      for (Id& id : argument.variables()) id = value(id);
    }
    return step;
  }

  Id value(Id id) {
    if (id == kAbsent) return id;
    const int64_t writes = states_[root(id)].writes;
    if (states_[id].writes == writes) return states_[id].current;
    const Step& maker = *states_[id].maker;
    check_follows_elements(maker, id);
    Step again = on_current_values(maker);
    for (Id& result : again.results) {
      const Id old = std::exchange(result, add_like(result));
      states_[old].current = result;
      states_[old].writes = writes;
    }
    graph_.steps.push_back(std::move(again));
    return states_[id].current;
  }

  /// The view must be one that any tensor of its input's shape has.
  void check_follows_elements(const Step& maker, Id view) const {
    const Id source = maker.arguments[0].variable();
    check<ErrorKind::NotImplemented>(source != kAbsent && root(source) == root(view) &&
                                         maker.op->name() != "as_strided" &&
                                         graph_.variables[source].model.dtype() == graph_.variables[view].model.dtype(),
                                     "the memory that ", maker.name(), " views at ", maker.place,
                                     " is also written to, which a graph without writes cannot express");
  }

  /// Where the elements of a view lie among those of its root.
  Id positions(Id id) {
    if (root(id) == id) return emit(Step::call(ops::positions_in, {Argument::of(id)}), id, DType::Int64);
    const Step& maker = *states_[id].maker;
    check_follows_elements(maker, id);
    Step step = maker;
    step.arguments[0] = Argument::of(positions(maker.arguments[0].variable()));
    const int64_t index = std::ranges::find(maker.results, id) - maker.results.begin();
    for (Id& result : step.results) result = add_like(result, DType::Int64);
    graph_.steps.push_back(std::move(step));
    return graph_.steps.back().results[index];
  }

  /// In place, a result is converted to the dtype of its target.
  DType natural_dtype(const Step& step) const {
    Step on_models = step;
    for (Argument& argument : on_models.arguments) {
      if (argument.form() == Argument::Form::Integers) argument = Argument();
      if (argument.form() != Argument::Form::Number) continue;
      argument = is_floating(graph_.variables[argument.variables()[0]].model.dtype()) ? Value(1.0) : Value(1);
    }
    const BoundArguments bound(on_models, [&](Id id) -> const Tensor& { return graph_.variables[id].model; });
    if (step.op->has(Pointwise)) return pointwise_result_dtype(*step.op, bound.values);
    return bound.values[0].tensor().dtype();
  }

  void rewrite(const Step& step) {
    const Id target = step.arguments[0].variable();
    const DType dtype = graph_.variables[target].model.dtype();
    const DType natural = natural_dtype(step);
    keeps_strides_ = keeps_strides_ && graph_.variables[target].model.is_contiguous();
    Id values = emit(on_current_values(step), target, natural);
    if (natural != dtype || step.op->composite)
      values = emit(Step::call(ops::to_dtype, {Argument::of(values), Value(dtype)}), target);

    const Id whole = root(target);
    Id part = target;
    while (part != whole && (states_[part].maker->op == &ops::detach || states_[part].maker->op == &ops::contiguous))
      part = states_[part].maker->arguments[0].variable();
    Id updated = values;
    if (part != whole) {
      updated =
          emit(Step::call(ops::put, {Argument::of(value(whole)), Argument::of(positions(part)), Argument::of(values)}),
               whole);
    }
    states_[whole].current = updated;
    const int64_t writes = ++states_[whole].writes;
    states_[target].current = values;
    states_[target].writes = writes;
  }

  Graph& graph_;
  std::vector<Step> old_;
  std::vector<State> states_;
  const Step* origin_ = nullptr;
  bool keeps_strides_ = true;
};

}  // namespace

void remove_writes(Graph& graph) {
  Rewriter(graph).run();
  remove_idle_steps(graph);
}

void remove_idle_steps(Graph& graph) {
  std::vector<bool> is_needed(graph.variables.size());
  const auto need = [&](Id id) {
    if (id != kAbsent) is_needed[id] = true;
  };
  std::ranges::for_each(graph.outputs, need);
  std::vector<Step> kept;
  for (auto step = graph.steps.rbegin(); step != graph.steps.rend(); ++step) {
    const auto is_used = [&](Id id) { return id != kAbsent && is_needed[id]; };
    const bool has_effects =
        step->is_in_place || step->writes_inside || step->name().ends_with('_') || step->results.empty();
    if (!has_effects && std::ranges::none_of(step->results, is_used)) continue;
    step->for_each_read(need);
    kept.push_back(std::move(*step));
  }
  graph.steps.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));
}

}  // namespace rushlight::graph
