// Lets embeddings write straight into the tensor that joins them. Slices of the indices are views, and cost nothing.
#include "graph/passes.h"
#include "ops/gather.h"
#include "ops/joined_lookup.h"
#include "ops/joining.h"

namespace rushlight::graph {
namespace {

/// The embedding whose result reaches the step `join` as `part`, at most reshaped, and goes nowhere else.
const Step* embedding_behind(const Editor& editor, Id part, int32_t join) {
  const Tensor& model = editor.model(part);
  for (Id id = part; editor.sole_reader(id) >= 0 && editor.producer(id) >= 0;) {
    const Tensor& seen = editor.model(id);
    if (!seen.is_contiguous() || seen.numel() != model.numel() || seen.dtype() != model.dtype()) break;
    const int32_t index = editor.producer(id);
    const Step& step = editor.step(index);
    if (step.op == &ops::embedding) {
      bool can_move = !editor.is_steady(id) && editor.model(step.arguments[0].variable()).is_contiguous();
      step.for_each_read([&](Id read) { can_move = can_move && !editor.is_written_between(read, index, join); });
      return can_move ? &step : nullptr;
    }
    if (step.op == nullptr || !step.op->has(View)) break;
    id = step.arguments[0].variable();
  }
  return nullptr;
}

void fuse_lookups(Editor& editor, int32_t index) {
  const Step& join = editor.step(index);
  const Tensor& result = editor.model(join.results[0]);
  const bool is_plain = result.is_contiguous() && !editor.variable(join.results[0]).layout;
  if (!is_plain || result.numel() == 0 || !kernel_of(ops::joined_lookup, result.device().type)) return;
  const int64_t dim = wrap_dim(join.arguments[1].literal().as<int64_t>(), result.dim());
  const int64_t rows = product(result.sizes().first(dim));
  Ids sources;
  Ids indices;
  bool looks_up = false;
  for (const Id part : join.arguments[0].variables()) {
    if (editor.model(part).numel() == 0) continue;
    const Step* lookup = editor.model(part).dtype() == result.dtype() ? embedding_behind(editor, part, index) : nullptr;
    if (lookup != nullptr && editor.model(lookup->arguments[1].variable()).numel() % rows != 0) lookup = nullptr;
    sources.push_back(lookup != nullptr ? lookup->arguments[0].variable() : part);
    indices.push_back(lookup != nullptr ? lookup->arguments[1].variable() : kAbsent);
    looks_up = looks_up || lookup != nullptr;
  }
  if (!looks_up) return;
  Step fused = join;
  fused.op = &ops::joined_lookup;
  fused.arguments = {{Argument::Form::TensorList, sources},
                     {Argument::Form::TensorList, indices},
                     Value(result.sizes()),
                     Value(dim),
                     Value(result.dtype())};
  editor.replace(index, std::move(fused));
}

const Pass pass(Stage::Lookups, [](Editor& editor) {
  for (int32_t index = 0; index < editor.step_count(); ++index) {
    const Op* op = editor.step(index).op;
    if (op == &ops::cat || op == &ops::stack) fuse_lookups(editor, index);
  }
});

}  // namespace
}  // namespace rushlight::graph
