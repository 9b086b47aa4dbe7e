#include "graph/passes.h"

#include <algorithm>

#include "dispatch/call.h"
#include "graph/interpret.h"

namespace rushlight::graph {
namespace {

// What is computed ahead of time stays in memory. Winograd's weights, the largest that pay, are four times the plain
// ones.
constexpr int64_t kMostGrowth = 6;
constexpr int64_t kAlwaysWorthKeeping = int64_t{1} << 18U;

std::multimap<Stage, void (*)(Editor&)>& passes() {
  static std::multimap<Stage, void (*)(Editor&)> registered;
  return registered;
}

/// Drops the steps whose results and writes nobody sees.
void remove_dead_steps(Graph& graph) {
  std::vector<bool> is_needed(graph.variables.size());
  std::vector<bool> is_storage_seen(graph.variables.size());
  const auto need = [&](Id id) { is_needed[id] = is_storage_seen[graph.root(id)] = true; };
  std::ranges::for_each(graph.inputs, need);
  std::ranges::for_each(graph.outputs, need);
  std::vector<Step> kept;
  for (auto step = graph.steps.rbegin(); step != graph.steps.rend(); ++step) {
    const bool is_live = step->is_random() ||
                         std::ranges::any_of(step->results, [&](Id id) { return id != kAbsent && is_needed[id]; }) ||
                         std::ranges::any_of(step->written(), [&](Id id) { return is_storage_seen[graph.root(id)]; });
    if (!is_live) continue;
    step->for_each_read(need);
    kept.push_back(std::move(*step));
  }
  graph.steps.assign(std::move_iterator(kept.rbegin()), std::move_iterator(kept.rend()));
}

}  // namespace

Editor::Editor(Graph& graph)
    : graph_(graph),
      producers_(graph.variables.size(), -1),
      readers_(graph.variables.size()),
      is_output_(graph.variables.size()),
      is_steady_(graph.variables.size()) {
  for (int32_t index = 0; index < step_count(); ++index) {
    step(index).for_each_read([&](Id id) {
      if (readers_[id].empty() || readers_[id].back() != index) readers_[id].push_back(index);
    });
    for (const Id id : step(index).written()) writers_[root(id)].push_back(index);
    for (const Id id : step(index).results) {
      if (id != kAbsent) producers_[id] = index;
    }
  }
  for (const Id id : graph.outputs) is_output_[id] = true;
  for (const Id id : graph.inputs) is_steady_[id] = variable(id).is_steady && !is_written(id);
  for (const Step& each : graph.steps) note_steadiness(each);
}

void Editor::note_steadiness(const Step& step) {
  bool is_foldable = !step.is_random() && step.written().empty();
  int64_t room = kAlwaysWorthKeeping;
  step.for_each_read([&](Id id) {
    is_foldable = is_foldable && is_steady(id);
    room += kMostGrowth * variable(id).bytes();
  });
  for (const Id id : step.results) {
    if (id == kAbsent) continue;
    room -= variable(id).bytes();
    is_foldable = is_foldable && room >= 0 && !is_output(id) && !is_written(id);
  }
  for (const Id id : step.results) {
    if (id != kAbsent) is_steady_[id] = is_foldable;
  }
}

int32_t Editor::sole_reader(Id id) const {
  return readers(id).size() == 1 && !is_output(id) && !is_written(id) ? readers(id)[0] : -1;
}

bool Editor::is_written_between(Id id, int32_t first, int32_t last) const {
  const auto found = writers_.find(root(id));
  if (found == writers_.end()) return false;
  const auto next = std::ranges::upper_bound(found->second, first);
  return next != found->second.end() && *next < last;
}

Id Editor::add(Variable variable) {
  is_steady_.push_back(false);
  return graph_.add(std::move(variable));
}

void Editor::insert_before(int32_t index, Step step) {
  note_steadiness(step);
  insertions_.emplace(index, std::move(step));
}

Id Editor::emit_before(int32_t index, const Op& op, std::vector<Argument> arguments) {
  Step step = Step::call(op, std::move(arguments));
  std::map<Id, Tensor> stand_ins;
  Device device;
  step.for_each_read([&](Id id) {
    const Tensor& seen = model(id);
    if (seen.device().type != DeviceType::CPU) device = seen.device();
    Ref<Storage> nothing = Storage::without_data(seen.offset() * seen.itemsize() + variable(id).bytes());
    stand_ins[id] =
        Tensor::over(std::move(nothing), seen.sizes(), seen.strides(), seen.offset(), seen.dtype(), {DeviceType::Meta});
  });
  const BoundArguments bound(step, [&](Id id) -> const Tensor& { return stand_ins.at(id); });
  for (const Tensor& result : call(op, bound.values)) {
    if (!result.defined()) {
      step.results.push_back(kAbsent);
      continue;
    }
    Variable made = Variable::like(result);
    made.model.impl()->device = device;
    for (const auto& [id, stand_in] : stand_ins) {
      if (&stand_in.storage() != &result.storage()) continue;
      made.alias_of = root(id);
      made.layout = variable(id).layout;
    }
    step.results.push_back(add(std::move(made)));
  }
  const Id first = step.results[0];
  insert_before(index, std::move(step));
  return first;
}

void Editor::finish() && {
  const auto resolve = [&](Id& id) {
    for (auto found = substitutes_.find(id); found != substitutes_.end(); found = substitutes_.find(id))
      id = found->second;
  };
  std::vector<Step> steps;
  auto insertion = insertions_.begin();
  for (int32_t index = 0; index <= step_count(); ++index) {
    for (; insertion != insertions_.end() && insertion->first == index; ++insertion) {
      steps.push_back(std::move(insertion->second));
    }
    if (index == step_count()) break;
    const auto replacement = replacements_.find(index);
    if (replacement == replacements_.end()) {
      steps.push_back(std::move(graph_.steps[index]));
    } else if (std::optional<Step>& step = replacement->second) {
      steps.push_back(std::move(*step));
    }
  }
  for (Step& step : steps) {
    for (Argument& argument : step.arguments) std::ranges::for_each(argument.variables(), resolve);
  }
  for (Variable& each : graph_.variables) {
    resolve(each.alias_of);
    if (each.alias_of != kAbsent) each.alias_of = root(each.alias_of);
  }
  graph_.steps = std::move(steps);
  remove_dead_steps(graph_);
}

Pass::Pass(Stage stage, void (*run)(Editor& editor)) { passes().emplace(stage, run); }

void optimize(Graph& graph) {
  remove_dead_steps(graph);
  for (const auto& [stage, run] : passes()) {
    Editor editor(graph);
    run(editor);
    std::move(editor).finish();
  }
}

}  // namespace rushlight::graph
