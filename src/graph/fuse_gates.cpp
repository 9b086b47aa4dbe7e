// Takes a ReLU's gradient, and the sum before it, into the convolution that makes its operand. Their memory is then
// fetched while the convolution computes.
#include <algorithm>

#include "graph/patterns.h"
#include "ops/activation.h"
#include "ops/arithmetic.h"
#include "ops/convolution.h"
#include "ops/fused_products.h"

namespace rushlight::graph {
namespace {

/// Whether `id` is a convolution's input gradient that only `reader` needs, and that can wait for the step `last`.
bool can_take_gate(const Editor& editor, Id id, int32_t reader, int32_t last) {
  const int32_t index = editor.producer(id);
  if (!is_free_call(editor, index, ops::convolution_input_gradient) || editor.sole_reader(id) != reader) return false;
  const Step& step = editor.step(index);
  bool can_wait = true;
  step.for_each_read([&](Id read) { can_wait = can_wait && !editor.is_written_between(read, index, last); });
  // Other layers would need a pass of their own, which a batch norm's gradient can better make.
  return can_wait && step.arguments[3].literal().ints() == Ints{1, 1} && is_number(step.arguments[6], 1);
}

void fuse(Editor& editor, int32_t gate) {
  const std::vector<Argument>& of_gate = editor.step(gate).arguments;
  const Id gated = editor.step(gate).results[0];
  const Tensor& model = editor.model(gated);
  Id grad = of_gate[0].variable();
  if (model.dtype() != DType::Float32 || model.numel() == 0 ||
      !kernel_of(ops::gated_input_gradient, model.device().type) || !is_like(editor, of_gate[0], gated) ||
      !is_like(editor, of_gate[1], gated) || !is_number(of_gate[2], 0) || of_gate[1].variable() == grad)
    return;

  Id other = kAbsent;
  const int32_t sum = editor.producer(grad);
  if (!can_take_gate(editor, grad, gate, gate)) {
    // Where the ReLU's result went two ways, its gradient is a sum.
    if (!is_free_call(editor, sum, ops::add) || editor.sole_reader(grad) != gate) return;
    const std::vector<Argument>& terms = editor.step(sum).arguments;
    if (!is_like(editor, terms[0], gated) || !is_like(editor, terms[1], gated)) return;
    grad = terms[can_take_gate(editor, terms[1].variable(), sum, gate) ? 1 : 0].variable();
    other = other_operand(editor, sum, ops::add, grad);
    if (other == kAbsent || !can_take_gate(editor, grad, sum, gate) || editor.is_written_between(other, sum, gate))
      return;
    editor.remove(sum);
  }
  Step fused = editor.step(editor.producer(grad));
  editor.remove(editor.producer(grad));
  fused.op = &ops::gated_input_gradient;
  fused.arguments.insert(fused.arguments.end(), {Argument::of(other), of_gate[1]});
  fused.results = {gated};
  editor.replace(gate, std::move(fused));
}

const Pass pass(Stage::Products, [](Editor& editor) {
  for (int32_t index = 0; index < editor.step_count(); ++index) {
    if (is_free_call(editor, index, ops::threshold_backward)) fuse(editor, index);
  }
});

}  // namespace
}  // namespace rushlight::graph
