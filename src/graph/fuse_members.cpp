#include "graph/fuse_members.h"

#include <algorithm>

#include "dispatch/pointwise.h"
#include "graph/interpret.h"
#include "ops/copy.h"
#include "ops/creation.h"
#include "ops/extremes.h"
#include "ops/sum.h"

namespace rushlight::graph {
namespace {

using ops::fusion::Operand;
using ops::fusion::Output;
using ops::fusion::Reducer;

struct ReductionRule {
  const Op* op;
  Reducer reducer;
  bool tests_elements = false;  ///< whether it only asks which are not zero
};

const auto kReductions = std::to_array<ReductionRule>({
    {&ops::sum, Reducer::Sum},
    {&ops::mean, Reducer::Mean},
    {&ops::prod, Reducer::Product},
    {&ops::amax, Reducer::Max},
    {&ops::amin, Reducer::Min},
    {&ops::max, Reducer::Max},
    {&ops::min, Reducer::Min},
    {&ops::count_nonzero, Reducer::Sum, true},
    {&ops::any, Reducer::Max, true},
    {&ops::all, Reducer::Min, true},
});

const ReductionRule* reduction_rule(const Op* op) {
  const auto* found = std::ranges::find(kReductions, op, &ReductionRule::op);
  return found != kReductions.end() ? found : nullptr;
}

/// Those that put their second argument, or zero, in every element.
bool assigns(const Op* op) { return op == &ops::copy || op == &ops::fill || op == &ops::zero; }

Dims reduced_dims(const Step& step, int64_t rank) {
  const Value given = step.arguments.size() > 1 ? step.arguments[1].literal() : Value();
  const bool is_test = step.op == &ops::any || step.op == &ops::all;
  const DimSet set =
      is_test ? ops::tested_dims(given.as<std::optional<Ints>>(), rank) : DimSet::or_all(given.ints(), rank);
  Dims dims;
  for (int64_t dim = 0; dim < rank; ++dim) {
    if (set.contains(dim)) dims.push_back(dim);
  }
  return dims;
}

DType operand_dtype_of(const Editor& editor, const Step& step) {
  return operand_dtype(*step.op, BoundArguments(step, [&](Id id) -> const Tensor& { return editor.model(id); }).values);
}

class Translation {
 public:
  Translation(const Editor& editor, const Sources& sources, const std::vector<Member>& members)
      : editor_(editor), sources_(sources) {
    for (const Member& member : members) {
      for (const Id id : member.reads) {
        if (!values_.try_emplace(id, inputs_.size()).second) continue;
        inputs_.push_back(id);
        program_.inputs.push_back(editor.model(id).dtype());
      }
      values_.try_emplace(member.made, -1);
    }
    for (const Member& member : members) translate(member);
  }

  Step finish(const std::vector<Member>& members, const Ids& needed) && {
    Ids targets;
    Ids results;
    for (const Id id : needed) {
      const auto makes = [&](const Member& member) { return member.made == id && !member.is_in_place; };
      (std::ranges::any_of(members, makes) ? results : targets).push_back(id);
    }
    for (const Ids* list : {&targets, &results}) {
      for (const Id id : *list) {
        const auto reduction = reductions_.find(id);
        program_.outputs.push_back(reduction != reductions_.end() ? reduction->second
                                                                  : Output{values_.at(id), editor_.model(id).dtype()});
      }
    }
    const auto reducing =
        std::ranges::find_if(members, [](const Member& member) { return member.reduced.has_value(); });
    const Dims dims = reducing != members.end() ? reducing->reduced.value_or(Dims()) : Dims();
    const std::string text = program_.text();
    Step step = Step::call(ops::fused,
                           {Value(std::string_view(text)),
                            {Argument::Form::TensorList, inputs_},
                            {Argument::Form::TensorList, targets},
                            Value(members[0].shape),
                            Value(dims)},
                           results);
    step.scope = editor_.step(members.back().index).scope;
    step.place = editor_.step(members.back().index).place;
    return step;
  }

 private:
  int64_t emit(const Op* op, DType dtype, std::vector<Operand> operands) {
    program_.instructions.push_back({op, dtype, std::move(operands)});
    return program_.value_count() - 1;
  }

  int64_t convert(const Operand& operand, DType dtype) {
    return !operand.is_number() && program_.dtype_of(operand.value) == dtype ? operand.value
                                                                             : emit(nullptr, dtype, {operand});
  }

  Operand read(const Argument& argument, int32_t index) {
    if (argument.is_literal()) return {.number = argument.literal().scalar()};
    const Id id = argument.variable();
    if (const std::optional<Scalar> number = sources_.constant(id, index))
      return {convert({.number = *number}, editor_.model(id).dtype())};
    return {values_.at(sources_.original(id))};
  }

  /// Eager mode gives each operand the common dtype first, except that arithmetic on 16-bit floats sees a single value
  /// at full precision.
  int64_t compute(const Step& step, int32_t index) {
    const DType dtype = operand_dtype_of(editor_, step);
    std::vector<Operand> operands;
    for (const Argument& argument : step.arguments) {
      Operand operand = read(argument, index);
      const bool is_single = operand.is_number() || editor_.model(argument.variable()).numel() == 1;
      const bool is_kept =
          dtype == compute_dtype(dtype) || (is_single && is_floating(dtype) && !step.op->has(BoolResult));
      if (!is_kept && operand.is_number()) {
        Bits128 element{};
        operand.number.store(&element, dtype);
        operand.number = Scalar::load(&element, dtype);
      } else if (!is_kept && program_.dtype_of(operand.value) != DType::Bool) {
        operand.value = convert(operand, dtype);
      }
      operands.push_back(operand);
    }
    return emit(step.op, dtype, std::move(operands));
  }

  Output reduce(const ReductionRule& rule, Operand input, const Tensor& result, bool keepdim) {
    const DType dtype = result.dtype();
    if (rule.tests_elements || dtype == DType::Bool) {
      const bool counts = dtype == DType::Int64;
      const bool needs_all = rule.reducer == Reducer::Product || rule.reducer == Reducer::Min;
      return {convert(input, DType::Bool), dtype,
              counts      ? Reducer::Sum
              : needs_all ? Reducer::Min
                          : Reducer::Max,
              keepdim};
    }
    const bool converts = dtype == DType::Float64 || is_floating(dtype) != is_floating(program_.dtype_of(input.value));
    return {converts ? convert(input, dtype) : input.value, dtype, rule.reducer, keepdim};
  }

  void translate(const Member& member) {
    const Step& step = editor_.step(member.index);
    const Tensor& result = editor_.model(member.made);
    if (const ReductionRule* rule = reduction_rule(step.op)) {
      reductions_[member.made] =
          reduce(*rule, read(step.arguments[0], member.index), result, result.dim() == member.shape.size());
    } else if (assigns(step.op)) {
      values_[member.made] =
          convert(step.op == &ops::zero ? Operand() : read(step.arguments[1], member.index), result.dtype());
    } else {
      values_[member.made] = convert({compute(step, member.index)}, result.dtype());
    }
  }

  const Editor& editor_;
  const Sources& sources_;
  ops::fusion::Program program_;
  Ids inputs_;
  std::unordered_map<Id, int64_t> values_;  // what each variable holds by now
  std::unordered_map<Id, Output> reductions_;
};

}  // namespace

Sources::Sources(const Editor& editor) : editor_(editor) {
  for (int32_t index = 0; index < editor.step_count(); ++index) {
    const Step& step = editor.step(index);
    if (is_renaming(index)) originals_[step.results[0]] = original(step.arguments[0].variable());
  }
}

Id Sources::original(Id id) const {
  const auto found = originals_.find(id);
  return found != originals_.end() ? found->second : id;
}

bool Sources::is_renaming(int32_t index) const {
  const Step& step = editor_.step(index);
  if (step.op == nullptr || !step.op->has(View) || step.results.size() != 1 || step.results[0] == kAbsent) return false;
  const Tensor& view = editor_.model(step.results[0]);
  const Tensor& input = editor_.model(step.arguments[0].variable());
  return view.dtype() == input.dtype() && view.offset() == input.offset() && view.sizes() == input.sizes() &&
         same_strides(view.sizes(), view.strides(), input.strides());
}

std::optional<Scalar> Sources::constant(Id id, int32_t index) const {
  const Id root = editor_.root(id);
  const int32_t producer = editor_.producer(root);
  if (producer < 0 || editor_.model(id).dtype() != editor_.model(root).dtype()) return std::nullopt;
  const Step& step = editor_.step(producer);
  if (!assigns(step.op) || !editor_.model(root).is_dense() || editor_.is_written_between(root, producer, index))
    return std::nullopt;
  if (step.op == &ops::zero) return Scalar(0);
  const Argument& value = step.arguments[1];
  return value.is_literal() && !value.literal().names_complex() ? std::optional(value.literal().scalar())
                                                                : std::nullopt;
}

std::optional<Member> Sources::as_member(int32_t index) const {
  const Step& step = editor_.step(index);
  const bool reduces = reduction_rule(step.op) != nullptr;
  if (step.op == nullptr || !(step.op->has(Pointwise) || assigns(step.op) || reduces)) return std::nullopt;
  if (step.results.size() != (step.is_in_place ? 0 : 1)) return std::nullopt;
  Member member{.index = index,
                .made = original(step.is_in_place ? step.arguments[0].variable() : step.results[0]),
                .is_in_place = step.is_in_place};
  if (member.made == kAbsent || editor_.is_steady(member.made) || (!step.is_in_place && constant(member.made, index)))
    return std::nullopt;
  const Tensor& made = editor_.model(member.made);
  member.shape = reduces ? editor_.model(step.arguments[0].variable()).sizes() : made.sizes();
  if (product(member.shape) == 0 || is_complex(made.dtype()) || may_overlap_itself(made.sizes(), made.strides()))
    return std::nullopt;

  for (size_t i = assigns(step.op) ? 1 : 0; i < step.arguments.size(); ++i) {
    const Argument& argument = step.arguments[i];
    if (argument.is_literal()) {
      if (argument.literal().names_complex()) return std::nullopt;
      continue;
    }
    if (argument.form() != Argument::Form::Tensor) return std::nullopt;
    const Id id = original(argument.variable());
    const Tensor& input = editor_.model(id);
    if (is_complex(input.dtype())) return std::nullopt;
    if (constant(id, index)) {
      member.constant_elements += extent(input.sizes(), input.strides());
      continue;
    }
    if (input.device() != made.device() || (id != member.made && editor_.root(id) == editor_.root(member.made)))
      return std::nullopt;
    member.reads.push_back(id);
  }
  if (reduces) {
    member.reduced = reduced_dims(step, member.shape.size());
    if (made.numel() == product(member.shape) || !made.is_contiguous() || editor_.variable(member.made).layout)
      return std::nullopt;
  }
  if (!kernel_of(ops::fused, made.device().type)) return std::nullopt;
  if (!step.op->has(Pointwise)) return member;
  const DType dtype = operand_dtype_of(editor_, step);
  if (!ops::fusion::is_supported(made.device().type, *step.op, dtype)) return std::nullopt;
  return member;
}

Step Sources::fuse(const std::vector<Member>& members, const Ids& needed) const {
  return Translation(editor_, *this, members).finish(members, needed);
}

}  // namespace rushlight::graph
