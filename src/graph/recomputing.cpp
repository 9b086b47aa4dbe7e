#include "graph/recomputing.h"

#include <algorithm>

#include "core/host.h"
#include "dispatch/backlog.h"
#include "ops/copy.h"
#include "ops/fused_norms.h"
#include "ops/normalization.h"

namespace rushlight::graph {
namespace {

// Smaller values hold little of a network's memory, and each costs a launch.
constexpr int64_t kFewestBytes = int64_t{2} << 20U;

bool is_fused_norm(const Step& step) {
  return step.op == &ops::fused_batch_norm_training || step.op == &ops::fused_batch_norm_inference;
}

bool is_norm(const Step& step) {
  return is_fused_norm(step) || step.op == &ops::batch_norm_training || step.op == &ops::batch_norm_inference;
}

}  // namespace

std::vector<Recomputation> cut_out_recomputations(Graph& graph, const std::vector<bool>& is_private) {
  const auto is_on_cpu = [](const Variable& variable) { return variable.model.device().type == DeviceType::CPU; };
  if (std::ranges::count(is_private, true) == 0 || !std::ranges::all_of(graph.variables, is_on_cpu)) return {};
  std::vector<bool> is_written(graph.variables.size());
  for (const Step& step : graph.steps) {
    for (const Id id : step.written()) is_written[graph.root(id)] = true;
  }
  std::vector<bool> is_kept_privately(graph.variables.size());
  for (size_t i = 0; i < is_private.size(); ++i)
    is_kept_privately[graph.outputs[i]] = is_private[i] && !is_written[graph.outputs[i]];
  const auto position_of = [&](Id id) -> std::optional<size_t> {
    if (id == kAbsent) return std::nullopt;
    const size_t position = std::ranges::find(graph.outputs, id) - graph.outputs.begin();
    if (position == graph.outputs.size()) graph.outputs.push_back(id);
    return position;
  };

  std::vector<Recomputation> found;
  for (const Step& step : graph.steps) {
    if (!is_norm(step) || std::ranges::count(step.results, kAbsent) > 0) continue;
    const Id value = step.results[0];
    const Id statistics = step.results[1];
    const Id input = step.arguments[0].variable();
    const Id weight = step.arguments[1].variable();
    const Id bias = step.arguments[2].variable();
    const Id addend = is_fused_norm(step) ? step.arguments.end()[-2].variable() : kAbsent;
    const auto changes = [&](Id id) { return id != kAbsent && is_written[graph.root(id)]; };
    if (!is_kept_privately[value] || !is_kept_privately[input] || (addend != kAbsent && !is_kept_privately[addend]) ||
        changes(statistics) || changes(weight) || changes(bias) ||
        graph.variables[value].model.strides() != graph.variables[input].model.strides())
      continue;
    is_kept_privately[value] = false;
    found.push_back({.output = position_of(value).value_or(0),
                     .input = position_of(input).value_or(0),
                     .addend = position_of(addend),
                     .statistics = position_of(statistics).value_or(0),
                     .weight = position_of(weight),
                     .bias = position_of(bias),
                     .rectifies = is_fused_norm(step) && step.arguments.back().literal().as<bool>()});
  }
  std::ranges::sort(found, {}, &Recomputation::output);
  for (const Recomputation& recomputation : found) graph.outputs[recomputation.output] = kAbsent;
  std::erase(graph.outputs, kAbsent);
  return found;
}

Recipe::Recipe(const Recomputation& recomputation, const std::vector<Tensor>& outputs)
    : rectifies_(recomputation.rectifies) {
  const auto shared = [&](std::optional<size_t> output) { return output ? outputs[*output] : Tensor(); };
  // The program may change a parameter before the backward pass.
  const auto copied = [&](std::optional<size_t> output) { return output ? ops::clone(outputs[*output]) : Tensor(); };
  operands_ = {shared(recomputation.input), copied(recomputation.weight), copied(recomputation.bias),
               copied(recomputation.statistics), shared(recomputation.addend)};
}

Ref<Storage> Recipe::storage() {
  const auto lock = lock_politely(mutex_);
  if (!value_.defined()) {
    value_ = ops::renormalize(operands_[0], operands_[1], operands_[2], operands_[3], operands_[4], rectifies_);
    operands_.clear();
  }
  return value_.impl()->storage;
}

bool SavedValue::is_worth_following(const Tensor& tensor) {
  return tensor.device().type == DeviceType::CPU && tensor.storage().bytes() >= kFewestBytes;
}

Tensor SavedValue::unpack() const {
  // Another thread's plan may be about to decide on the recipe.
  if (storage().debt() != modes.backlog) storage().settle();
  if (!recipe_) return saved_;
  return Tensor::over(recipe_->storage(), saved_.sizes(), saved_.strides(), saved_.offset(), saved_.dtype());
}

}  // namespace rushlight::graph
