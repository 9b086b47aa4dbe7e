// Takes a residual sum and a ReLU into the batch norm before them, and their gradients into the norm's.
#include <algorithm>
#include <array>

#include "graph/patterns.h"
#include "ops/activation.h"
#include "ops/arithmetic.h"
#include "ops/fused_norms.h"
#include "ops/normalization.h"

namespace rushlight::graph {
namespace {

bool has_kernel(const Editor& editor, const Op& op, Id id) {
  const Tensor& model = editor.model(id);
  return is_floating(model.dtype()) && model.numel() > 0 && kernel_of(op, model.device().type);
}

/// The fused step stays where the norm is, because that may write to the running statistics.
void fuse_forward(Editor& editor, int32_t index, const Op& fused_op) {
  Step fused = editor.step(index);
  Id& end = fused.results[0];
  if (!has_kernel(editor, fused_op, end)) return;
  const auto take = [&](int32_t next) {
    end = editor.step(next).results[0];
    editor.remove(next);
  };

  const int32_t sum = editor.sole_reader(end);
  const Id addend = other_operand(editor, sum, ops::add, end);
  // A 16-bit float would no longer be rounded before the sum.
  const bool adds = is_like(editor, Argument::of(addend), end) && editor.model(end).itemsize() >= 4 &&
                    editor.producer(addend) < index && !editor.is_written_between(addend, index - 1, sum);
  if (adds) take(sum);

  const int32_t relu = editor.sole_reader(end);
  const bool rectifies =
      is_free_call(editor, relu, ops::relu) && is_like(editor, Argument::of(editor.step(relu).results[0]), end);
  if (rectifies) take(relu);

  if (!adds && !rectifies) return;
  fused.op = &fused_op;
  fused.arguments.insert(fused.arguments.end(), {Argument::of(adds ? addend : kAbsent), Value(rectifies)});
  editor.replace(index, std::move(fused));
}

/// Here too, since the norm is the first to read the ReLU's gradient.
void fuse_backward(Editor& editor, int32_t index) {
  Step fused = editor.step(index);
  const Id gated = fused.arguments[0].variable();
  const int32_t gate = editor.producer(gated);
  if (!is_free_call(editor, gate, ops::threshold_backward) || editor.readers(gated)[0] != index ||
      !has_kernel(editor, ops::fused_batch_norm_backward, gated))
    return;
  const std::vector<Argument>& of_gate = editor.step(gate).arguments;
  const auto can_wait = [&](const Argument& argument, int32_t from) {
    return is_like(editor, argument, gated) && !editor.is_written_between(argument.variable(), from, index);
  };
  const auto names_gated = [&](const Argument& argument) { return argument.variable() == gated; };
  if (!can_wait(of_gate[0], gate) || !can_wait(of_gate[1], gate) || !is_number(of_gate[2], 0) ||
      !is_like(editor, fused.arguments[1], gated) || std::ranges::count_if(fused.arguments, names_gated) > 1)
    return;

  // Where the ReLU's result went two ways, its gradient is a sum.
  const Id grad = of_gate[0].variable();
  const int32_t sum = editor.producer(grad);
  std::array<Argument, 2> terms{of_gate[0], {}};
  if (is_free_call(editor, sum, ops::add) && editor.sole_reader(grad) == gate && of_gate[1].variable() != grad) {
    const std::vector<Argument>& of_sum = editor.step(sum).arguments;
    if (can_wait(of_sum[0], sum) && can_wait(of_sum[1], sum) && is_number(of_sum[2], 1)) terms = {of_sum[0], of_sum[1]};
  }

  const bool keeps_gated = editor.sole_reader(gated) != index;
  fused.op = &ops::fused_batch_norm_backward;
  fused.arguments[0] = terms[0];
  fused.arguments.insert(fused.arguments.end(), {of_gate[1], terms[1], Value(keeps_gated)});
  fused.results.push_back(keeps_gated ? gated : kAbsent);
  editor.remove(gate);
  editor.replace(index, std::move(fused));
}

const Pass pass(Stage::Norms, [](Editor& editor) {
  for (int32_t index = 0; index < editor.step_count(); ++index) {
    if (is_free_call(editor, index, ops::batch_norm_training)) {
      fuse_forward(editor, index, ops::fused_batch_norm_training);
    } else if (is_free_call(editor, index, ops::batch_norm_inference)) {
      fuse_forward(editor, index, ops::fused_batch_norm_inference);
    } else if (is_free_call(editor, index, ops::batch_norm_backward)) {
      fuse_backward(editor, index);
    }
  }
});

}  // namespace
}  // namespace rushlight::graph
