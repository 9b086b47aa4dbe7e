#include "graph/folding.h"

#include <algorithm>
#include <numeric>

#include "graph/passes.h"

namespace rushlight::graph {
namespace {

// Enough for a few shapes or models to take turns. A training epoch then frees what the last validation left.
constexpr int64_t kIdleCalls = 16;

/// The steady steps, in groups that share no results. Views alone cost less to make again than to look up.
std::vector<std::vector<int32_t>> steady_groups(const Editor& editor) {
  std::vector<int32_t> leaders(editor.step_count());
  std::iota(leaders.begin(), leaders.end(), 0);
  const auto leader = [&](int32_t index) {
    while (leaders[index] != index) index = leaders[index] = leaders[leaders[index]];
    return index;
  };
  std::vector<int32_t> steady;
  for (int32_t index = 0; index < editor.step_count(); ++index) {
    const Ids& results = editor.step(index).results;
    if (std::ranges::none_of(results, [&](Id id) { return id != kAbsent && editor.is_steady(id); })) continue;
    steady.push_back(index);
    editor.step(index).for_each_read([&](Id id) {
      if (editor.producer(id) >= 0) leaders[leader(editor.producer(id))] = leader(index);
    });
  }
  std::vector<std::vector<int32_t>> groups(leaders.size());
  for (const int32_t index : steady) groups[leader(index)].push_back(index);
  std::erase_if(groups, [&](const std::vector<int32_t>& group) {
    return std::ranges::all_of(group, [&](int32_t index) { return editor.step(index).op->has(View); });
  });
  return groups;
}

Fold fold_of(const Editor& editor, const std::vector<int32_t>& group) {
  Graph part;
  std::vector<Id> inputs;
  std::vector<Id> outputs;
  std::unordered_map<Id, Id> renamed;
  const auto add = [&](Id id) {
    Variable variable = editor.variable(id);
    const auto [root, is_new] = renamed.try_emplace(-2 - editor.root(id), static_cast<Id>(part.variables.size()));
    variable.alias_of = is_new ? kAbsent : root->second;
    return renamed[id] = part.add(std::move(variable));
  };
  const auto is_outside = [&](int32_t reader) { return !std::ranges::binary_search(group, reader); };
  for (const int32_t index : group) {
    Step step = editor.step(index);
    step.for_each_read([&](Id id) {
      if (renamed.contains(id)) return;
      inputs.push_back(id);
      part.inputs.push_back(add(id));
    });
    for (Argument& argument : step.arguments) {
      for (Id& id : argument.variables()) id = id == kAbsent ? id : renamed[id];
    }
    for (Id& id : step.results) {
      if (id == kAbsent) continue;
      const Id outer = std::exchange(id, add(id));
      if (std::ranges::none_of(editor.readers(outer), is_outside)) continue;
      outputs.push_back(outer);
      part.outputs.push_back(id);
    }
    part.steps.push_back(std::move(step));
  }
  Key key = key_of(part);
  return {Schedule(std::move(part)), std::move(key), std::move(inputs), std::move(outputs)};
}

}  // namespace

std::vector<Fold> cut_out_folds(Graph& graph) {
  Editor editor(graph);
  std::vector<Fold> folds;
  for (const std::vector<int32_t>& group : steady_groups(editor)) {
    folds.push_back(fold_of(editor, group));
    for (const int32_t index : group) editor.remove(index);
  }
  for (const Fold& fold : folds) {
    for (const Id id : fold.outputs) {
      graph.inputs.push_back(id);
      graph.variables[id].is_steady = true;
    }
  }
  std::move(editor).finish();
  return folds;
}

size_t Constants::Hash::operator()(const Key& key) const {
  return std::hash<std::string_view>()({reinterpret_cast<const char*>(key.data()), key.size() * sizeof(int64_t)});
}

void Constants::provide(const Fold& fold, std::vector<Tensor>& values) {
  // A storage's address may pass to another, but its stamp never does.
  Key key = fold.key;
  std::vector<uint64_t> stamps;
  for (const Id id : fold.inputs) {
    key.insert(key.end(), {reinterpret_cast<int64_t>(&values[id].storage()), values[id].offset()});
    stamps.push_back(values[id].storage().stamp());
  }
  const std::scoped_lock lock(mutex_);
  Entry& entry = entries_[std::move(key)];
  entry.last_used = calls_;
  if (entry.values.empty() || entry.stamps != stamps) {
    entry.values.clear();
    const Graph& part = fold.schedule.graph();
    std::vector<Tensor> inner(part.variables.size());
    for (size_t i = 0; i < fold.inputs.size(); ++i) inner[part.inputs[i]] = values[fold.inputs[i]];
    if (const std::exception_ptr failure = fold.schedule.run(inner)) std::rethrow_exception(failure);
    for (const Id id : part.outputs) entry.values.push_back(inner[id]);
    entry.stamps = std::move(stamps);
  }
  for (size_t i = 0; i < fold.outputs.size(); ++i) values[fold.outputs[i]] = entry.values[i];
}

void Constants::grow_older() {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock.owns_lock() || ++calls_ % kIdleCalls != 0) return;
  std::erase_if(entries_, [&](const auto& entry) { return calls_ - entry.second.last_used > kIdleCalls; });
}

void Constants::clear() {
  const std::scoped_lock lock(mutex_);
  entries_.clear();
}

}  // namespace rushlight::graph
