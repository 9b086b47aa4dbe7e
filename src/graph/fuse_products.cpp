// Takes into a convolution or a product the steps that follow it, and packs its weight ahead of time.
//
// A batch norm becomes a scale and a shift of the sums rather than a change of the weight. That costs the kernel
// nothing, needs no second copy of the weight, and pays even if the weight or the statistics change on every call.
#include <algorithm>
#include <functional>

#include "graph/interpret.h"
#include "graph/patterns.h"
#include "ops/arithmetic.h"
#include "ops/convolution.h"
#include "ops/exponential.h"
#include "ops/fused_products.h"
#include "ops/normalization.h"
#include "ops/products.h"
#include "ops/reshape.h"

namespace rushlight::graph {
namespace {

/// A convolution or a product, and the steps after it that fit in its epilogue. One step replaces the last of them.
class Chain {
 public:
  Chain(Editor& editor, int32_t first)
      : editor_(editor),
        head_(editor.step(first)),
        is_convolution_(head_.op == &ops::convolution),
        steps_{first},
        end_(head_.results[0]),
        channel_dim_(is_convolution_ ? 1 : editor.model(end_).dim() - 1) {
    while (take_if(&Chain::is_by_channel)) ++by_channel_;
    const Id before_sum = end_;
    if (take_if(&Chain::is_sum)) addend_ = other_operand(editor, steps_.back(), ops::add, before_sum);
    has_activation_ = take_if(&Chain::is_activation);
  }

  void fuse() {
    const Id packed = pack_weight();
    if (packed == kAbsent && steps_.size() == 1) return;
    std::vector<Argument> arguments{head_.arguments[0], head_.arguments[1], Argument::of(packed)};
    append_options(arguments);
    gather_scale_and_shift();
    arguments.insert(arguments.end(), {Argument::of(scale_), Argument::of(shift_), Argument::of(addend_)});
    if (has_activation_) {
      const Step& activation = editor_.step(steps_.back());
      arguments.emplace_back(activation.op->name());
      arguments.insert(arguments.end(), activation.arguments.begin() + 1, activation.arguments.end());
    }
    Step fused =
        Step::call(is_convolution_ ? ops::fused_convolution : ops::fused_product, std::move(arguments), {end_});
    fused.scope = head_.scope;
    fused.place = head_.place;
    for (const int32_t index : steps_) editor_.remove(index);
    editor_.replace(steps_.back(), std::move(fused));
  }

 private:
  bool take_if(bool (Chain::*suits)(int32_t) const) {
    const int32_t next = editor_.sole_reader(end_);
    if (next < 0 || !(this->*suits)(next) || !can_wait_for(next)) return false;
    steps_.push_back(next);
    end_ = editor_.step(next).results[0];
    return true;
  }

  /// Whether all that the chain reads is still the same when that step runs.
  bool can_wait_for(int32_t last) const {
    bool is_safe = true;
    for (const int32_t index : steps_) {
      editor_.step(index).for_each_read(
          [&](Id id) { is_safe = is_safe && !editor_.is_written_between(id, index, last); });
    }
    return is_safe;
  }

  Id weight() const { return head_.arguments[1].variable(); }
  int64_t channels() const { return editor_.model(end_).size(channel_dim_); }

  bool is_by_channel(int32_t index) const {
    if (is_free_call(editor_, index, ops::batch_norm_inference)) {
      const Step& norm = editor_.step(index);
      const Id statistics = norm.results[1];
      return channel_dim_ == 1 && norm.arguments[0].variable() == end_ &&
             (statistics == kAbsent || (editor_.readers(statistics).empty() && !editor_.is_output(statistics)));
    }
    return has_one_value_a_channel(other_operand(editor_, index, ops::add, end_)) ||
           has_one_value_a_channel(other_operand(editor_, index, ops::mul, end_));
  }

  bool has_one_value_a_channel(Id id) const {
    if (id == kAbsent) return false;
    const Tensor& model = editor_.model(id);
    const int64_t dim = channel_dim_ - (editor_.model(end_).dim() - model.dim());
    return dim >= 0 && model.size(dim) == channels() && model.numel() == channels();
  }

  bool is_sum(int32_t index) const {
    return is_like(editor_, Argument::of(other_operand(editor_, index, ops::add, end_)), end_);
  }

  bool is_activation(int32_t index) const {
    const Step& step = editor_.step(index);
    return step.op != nullptr && ops::is_activation(*step.op) && is_free_call(editor_, index, *step.op) &&
           std::all_of(step.arguments.begin() + 1, step.arguments.end(), std::mem_fn(&Argument::is_literal)) &&
           is_like(editor_, Argument::of(step.results[0]), end_);
  }

  void append_options(std::vector<Argument>& arguments) const {
    if (is_convolution_) {
      arguments.insert(arguments.end(), head_.arguments.begin() + 3, head_.arguments.end());
    } else {
      arguments.emplace_back(head_.op == &ops::affine);
    }
  }

  /// `input` is the shape of the left operand.
  Step packing_for(Ints input) const {
    std::vector<Argument> arguments{head_.arguments[1],
                                    is_convolution_ ? Value(input) : Value(product(input.first(input.size() - 1)))};
    append_options(arguments);
    return Step::call(is_convolution_ ? ops::pack_filters : ops::pack_factor, std::move(arguments));
  }

  ops::PackedForm form_of(const Step& packing) const {
    const BoundArguments bound(packing, [&](Id id) -> const Tensor& { return editor_.model(id); });
    return ops::packed_form(*packing.op, bound.values);
  }

  /// A left operand with about this many windows along each side, or rows.
  Dims stock_shape(int64_t windows) const {
    const Tensor& input = editor_.model(head_.arguments[0].variable());
    if (!is_convolution_) return {windows, input.size(-1)};
    Dims shape{1, input.size(1)};
    for (int64_t i = 0; i < 2; ++i) {
      constexpr int64_t kLongestStep = 32;
      const int64_t stride = std::min(head_.arguments[3].literal().ints()[i], kLongestStep);
      const int64_t dilation = head_.arguments[5].literal().ints()[i];
      shape.push_back(windows * stride + (editor_.model(weight()).size(2 + i) - 1) * dilation + 1);
    }
    return shape;
  }

  /// `kAbsent` unless the packed weight will be made ahead of time.
  Id pack_weight() const {
    if (!editor_.is_steady(weight()) || (!is_convolution_ && editor_.model(weight()).dim() != 2)) return kAbsent;
    Step step = packing_for(editor_.model(head_.arguments[0].variable()).sizes());
    const ops::PackedForm form = form_of(step);
    if (form.numel == 0) return kAbsent;
    // Where a stock shape gives the same form, the step names that. Graphs for inputs of other sizes then have the
    // same step, and share its result.
    for (const int64_t windows : {64, 1}) {
      Step stock = packing_for(stock_shape(windows));
      if (form_of(stock) != form) continue;
      step = std::move(stock);
      break;
    }
    Variable variable = Variable::like(Tensor::empty({form.numel}, DType::Float32, {DeviceType::Meta}));
    variable.model.impl()->device = editor_.model(weight()).device();
    const Id packed = editor_.add(std::move(variable));
    step.results = {packed};
    editor_.insert_before(steps_.back(), std::move(step));
    return editor_.is_steady(packed) ? packed : kAbsent;
  }

  void gather_scale_and_shift() {
    if (head_.op != &ops::matmul) shift_ = head_.arguments[2].variable();
    for (int64_t i = 1; i <= by_channel_; ++i) {
      const Step& step = editor_.step(steps_[i]);
      if (step.op == &ops::batch_norm_inference) {
        then_normalize(step.arguments);
        continue;
      }
      Id values = other_operand(editor_, steps_[i], *step.op, editor_.step(steps_[i - 1]).results[0]);
      if (editor_.model(values).dim() != 1) values = emit(ops::view, {Argument::of(values), Value(Dims{channels()})});
      step.op == &ops::mul ? then_multiply(values) : then_add(values);
    }
  }

  void then_normalize(const std::vector<Argument>& arguments) {
    const Id gain = arguments[1].variable();
    const Id bias = arguments[2].variable();
    const Id variance = emit(ops::add, {arguments[5], arguments[3]});
    then_add(emit(ops::neg, {arguments[4]}));
    then_multiply(combine(ops::mul, gain, emit(ops::rsqrt, {Argument::of(variance)})));
    if (bias != kAbsent) then_add(bias);
  }

  void then_add(Id values) { shift_ = combine(ops::add, shift_, values); }
  void then_multiply(Id values) {
    scale_ = combine(ops::mul, scale_, values);
    if (shift_ != kAbsent) shift_ = combine(ops::mul, shift_, values);
  }

  /// Just `second` if `first` is absent.
  Id combine(const Op& op, Id first, Id second) const {
    return first == kAbsent ? second : emit(op, {Argument::of(first), Argument::of(second)});
  }
  Id emit(const Op& op, std::vector<Argument> arguments) const {
    return editor_.emit_before(steps_.back(), op, std::move(arguments));
  }

  Editor& editor_;
  const Step& head_;
  bool is_convolution_;
  SmallVector<int32_t, 6> steps_;
  Id end_;  // the result of the last step
  int64_t channel_dim_;
  int64_t by_channel_ = 0;  // how many steps after the first only scale and shift each channel
  bool has_activation_ = false;
  Id scale_ = kAbsent;
  Id shift_ = kAbsent;
  Id addend_ = kAbsent;
};

bool starts_chain(const Editor& editor, int32_t index) {
  const bool is_convolution = is_free_call(editor, index, ops::convolution);
  if (!is_convolution && !is_free_call(editor, index, ops::affine) && !is_free_call(editor, index, ops::matmul))
    return false;
  const Step& step = editor.step(index);
  const Tensor& result = editor.model(step.results[0]);
  const int64_t rank = editor.model(step.arguments[1].variable()).dim();
  // A 16-bit float would be rounded once rather than after each step, which changes results visibly.
  const bool is_wide = result.dtype() == DType::Float32 || result.dtype() == DType::Float64;
  const bool has_plain_bias =
      step.op == &ops::matmul || step.arguments[2].is_none() || is_of_kind(editor, step.arguments[2], step.results[0]);
  return (is_convolution ? rank == 4 : rank >= 2) && is_wide && has_plain_bias && result.numel() > 0 &&
         !editor.is_steady(step.results[0]) &&
         kernel_of(is_convolution ? ops::fused_convolution : ops::fused_product, result.device().type);
}

const Pass pass(Stage::Products, [](Editor& editor) {
  for (int32_t index = 0; index < editor.step_count(); ++index) {
    if (starts_chain(editor, index)) Chain(editor, index).fuse();
  }
});

}  // namespace
}  // namespace rushlight::graph
