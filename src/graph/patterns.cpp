#include "graph/patterns.h"

namespace rushlight::graph {

bool is_free_call(const Editor& editor, int32_t index, const Op& op) {
  if (index < 0 || editor.is_changed(index)) return false;
  const Step& step = editor.step(index);
  return step.op == &op && !step.is_in_place && step.results[0] != kAbsent;
}

bool is_number(const Argument& argument, double number) {
  if (!argument.is_literal()) return false;
  const Value value = argument.literal();
  return value.is_number() && !value.names_complex() && value.as<double>() == number;
}

bool is_of_kind(const Editor& editor, const Argument& argument, Id id) {
  if (argument.variable() == kAbsent) return false;
  const Tensor& model = editor.model(argument.variable());
  return model.dtype() == editor.model(id).dtype() && model.device() == editor.model(id).device();
}

bool is_like(const Editor& editor, const Argument& argument, Id id) {
  return is_of_kind(editor, argument, id) && editor.model(argument.variable()).sizes() == editor.model(id).sizes();
}

Id other_operand(const Editor& editor, int32_t index, const Op& op, Id id) {
  if (!is_free_call(editor, index, op)) return kAbsent;
  const Step& step = editor.step(index);
  const bool comes_first = step.arguments[0].variable() == id;
  const Argument& other = step.arguments[comes_first ? 1 : 0];
  const bool is_plain = step.arguments.size() == 2 || is_number(step.arguments[2], 1);
  const bool suits = is_plain && comes_first != (step.arguments[1].variable() == id) && is_of_kind(editor, other, id) &&
                     is_like(editor, Argument::of(step.results[0]), id);
  return suits ? other.variable() : kAbsent;
}

}  // namespace rushlight::graph
