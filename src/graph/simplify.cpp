// Removes work that is done twice, and copies that nobody could tell from their sources.
#include <algorithm>

#include "graph/passes.h"
#include "ops/copy.h"

namespace rushlight::graph {
namespace {

bool can_be_replaced(const Editor& editor, Id id) { return !editor.is_output(id) && !editor.is_written(id); }

/// The variable of which the step makes an exact copy, if the copy's readers can read that instead.
Id needless_copy_of(const Editor& editor, const Step& step) {
  if (step.op != &ops::copy || step.is_in_place) return kAbsent;
  const Id source = step.arguments[1].variable();
  if (source == kAbsent || editor.is_written(source) || !can_be_replaced(editor, step.results[0])) return kAbsent;
  // Views of the copy name offsets, which are those of the source only if that starts its storage too.
  if (editor.producer(source) < 0 || editor.root(source) != source) return kAbsent;
  Key of_source;
  Key of_copy;
  encode(editor.variable(source), of_source);
  encode(editor.variable(step.results[0]), of_copy);
  return of_source == of_copy ? source : kAbsent;
}

void simplify(Editor& editor) {
  std::map<Id, Id> replaced;
  const auto current = [&](Id id) { return replaced.contains(id) ? replaced[id] : id; };
  const auto replace = [&](Id id, Id with) { editor.substitute(id, replaced[id] = current(with)); };
  std::map<Key, int32_t> earlier;
  for (int32_t index = 0; index < editor.step_count(); ++index) {
    Step step = editor.step(index);
    if (const Id source = needless_copy_of(editor, step); source != kAbsent) {
      replace(step.results[0], source);
      continue;
    }
    const auto is_written = [&](Id id) { return id != kAbsent && editor.is_written(id); };
    if (step.is_random() || !step.written().empty() || std::ranges::any_of(step.results, is_written)) continue;

    Key key;
    for (Argument& argument : step.arguments) {
      for (Id& id : argument.variables()) id = current(id);
    }
    encode_call(step, key);
    for (const Id id : step.results) id == kAbsent ? key.push_back(kAbsent) : encode(editor.variable(id), key);
    const auto [entry, is_new] = earlier.try_emplace(std::move(key), index);
    if (is_new) continue;
    bool is_repeat =
        std::ranges::all_of(step.results, [&](Id id) { return id == kAbsent || can_be_replaced(editor, id); });
    step.for_each_read([&](Id id) { is_repeat = is_repeat && !editor.is_written_between(id, entry->second, index); });
    if (!is_repeat) {
      entry->second = index;
      continue;
    }
    for (int64_t i = 0; i < step.results.size(); ++i) {
      if (step.results[i] != kAbsent) replace(step.results[i], editor.step(entry->second).results[i]);
    }
  }
}

const Pass pass(Stage::Simplify, simplify);

}  // namespace
}  // namespace rushlight::graph
