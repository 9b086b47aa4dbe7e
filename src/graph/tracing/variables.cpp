// Which variable stands for each tensor that a program uses.
#include <algorithm>
#include <ranges>

#include "graph/tracing/tracer.h"
#include "ops/copy.h"
#include "ops/creation.h"
#include "ops/tracing.h"
#include "ops/views.h"

namespace rushlight::graph {
namespace {

bool same_geometry(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && a.offset() == b.offset() && a.sizes() == b.sizes() && a.strides() == b.strides();
}

}  // namespace

void Tracer::prepare_write(const Tensor& target) {
  const Scoped acting(actor_, Actor::Tracer);
  const GradMode no_grad(false);
  Memory& memory = origins_.of(target);
  writes_ = writes_ || !memory.variables.empty();
  if (memory.is_weight && !may_overlap_itself(target.sizes(), target.strides()))
    overwritten_.emplace_back(target.alias(), ops::clone(target));
  if (std::exchange(memory.is_written, true) || !memory.is_given || memory.is_weight) return;
  // Each run of the graph starts from the values that the program made the tensor with.
  const Id root = memory.variables[0];
  const Tensor initial = std::exchange(graph().variables[root].constant, {});
  for (const Id other : memory.variables) {
    if (graph().variables[other].constant.defined()) refuse("writes to memory that several constants share");
  }
  const Id source = graph().add({.model = initial.stand_in(), .constant = ops::clone(initial)});
  prologue_.push_back(Step::call(ops::clone, {Argument::of(source)}, {root}));
  memory.is_given = false;
}

Id Tracer::bind(const Tensor& tensor, Variable variable) {
  if (tensor.is_sparse()) refuse("uses a sparse tensor, which a graph cannot hold");
  Memory& memory = origins_.of(tensor);
  const bool is_root = memory.variables.empty() || variable.is_steady || variable.constant.defined();
  if (!is_root) variable.alias_of = graph().root(memory.variables.back());
  const Id id = graph().add(std::move(variable));
  memory.variables.push_back(id);
  const bool is_new = bindings_.insert_or_assign(tensor.impl(), Binding{tensor, id, &tensor.storage()}).second;
  if (is_new && !weights_.contains(tensor.impl())) temporaries_.push_back(tensor.impl());
  return id;
}

Id Tracer::bound(const Tensor& tensor) {
  const auto found = bindings_.find(tensor.impl());
  if (found == bindings_.end() || found->second.storage != &tensor.storage()) return kAbsent;
  const Id id = found->second.variable;
  return id != kAbsent && same_geometry(tensor, graph().variables[id].model) ? id : kAbsent;
}

Id Tracer::emit(const Op& op, std::vector<Argument> arguments, const Tensor& result) {
  Step step = Step::call(op, std::move(arguments));
  if (result.defined()) step.results = {bind(result, {.model = result.stand_in()})};
  step.scope = site_.scope;
  step.place = site_.place;
  graph().steps.push_back(std::move(step));
  return result.defined() ? graph().steps.back().results[0] : kAbsent;
}

Id Tracer::derive_alias(const Tensor& tensor, const Memory& memory) {
  for (const Id other : std::views::reverse(memory.variables)) {
    if (same_geometry(tensor, graph().variables[other].model)) return emit(ops::detach, {Argument::of(other)}, tensor);
  }
  if (memory.is_given || memory.variables.empty()) return kAbsent;
  // The columns of what a mask picks.
  const Tensor& whole = graph().variables[memory.variables[0]].model;
  if (whole.dim() != 2 || whole.stride(1) == 0) return kAbsent;
  const int64_t column = tensor.offset() / whole.stride(1);
  if (column >= whole.size(1) ||
      !same_geometry(tensor, whole.alias({whole.size(0)}, {whole.stride(0)}, column * whole.stride(1))))
    return kAbsent;
  return emit(ops::select, {Argument::of(memory.variables[0]), Value(1), Value(column)}, tensor);
}

Id Tracer::variable_for(const Tensor& tensor, bool is_outermost) {
  Memory& memory = origins_.of(tensor);
  if (tensor.storage().is_exposed() && !memory.is_given && !memory.variables.empty())
    refuse("uses a tensor whose memory it has shared, as with numpy(), so that it may have been changed there");
  if (const Id known = bound(tensor); known != kAbsent) return known;
  if (const auto weight = weights_.find(tensor.impl()); weight != weights_.end()) {
    check_keeps_its_data(tensor, weight->second);
    memory.may_need_gradient = is_inexact(tensor.dtype());
    graph().inputs.push_back(
        bind(tensor, {.model = tensor.stand_in(), .name = weight->second.name, .is_steady = true}));
    return graph().inputs.back();
  }
  // An alias of a weight that the program has not used yet.
  for (const NamedTensor& weight : memory.is_weight ? options_.weights : std::vector<NamedTensor>()) {
    if (&weight.tensor.storage() == &tensor.storage() && same_geometry(weight.tensor, tensor))
      variable_for(weight.tensor, true);
  }
  if (const Id alias = tensor.requires_grad() ? kAbsent : derive_alias(tensor, memory); alias != kAbsent) return alias;
  const bool is_computed = !memory.is_given && (!memory.variables.empty() || memory.origins != 0);
  if (!is_outermost && (is_computed || tensor.dim() > 0)) {
    is_opaque_ = true;
    return kAbsent;
  }
  if (is_computed) refuse("uses a view of a tensor that was made without an operator");
  if (std::ranges::count(leftovers_, &tensor.storage(), &Ref<Storage>::get) > 0) {
    refuse(
        "uses a tensor that an earlier call computed from its inputs. A graph has no such state: pass the tensor "
        "in and return it, or keep it in a buffer and write to that in place.");
  }
  memory.is_given = true;
  memory.may_need_gradient = tensor.requires_grad();
  if (tensor.requires_grad() && !options_.is_frozen) origins_.add(tensor, FromWeights);
  return bind(tensor, {.model = tensor.stand_in(), .constant = tensor});
}

void Tracer::check_keeps_its_data(const Tensor& tensor, const Weight& weight) {
  if (&tensor.storage() == &weight.data.storage() && same_geometry(tensor, weight.data)) return;
  tensor.take_data_of(weight.data);
  refuse(text("replaces the data of ", weight.name, ", which a graph can only write to in place"));
}

Id Tracer::operand_for(const Tensor& tensor, bool is_outermost) {
  const Id id = variable_for(tensor, is_outermost);
  if (id == kAbsent || modes.grad_enabled || options_.is_frozen || !origins_.of(tensor).may_need_gradient) return id;
  const Tensor alias = tensor.alias();
  const Id detached = emit(ops::detach, {Argument::of(id)}, alias);
  graph().variables[detached].alias_of = graph().root(id);
  return detached;
}

std::vector<Argument> Tracer::arguments_for(const Op& op, Args args, CallForm form, bool is_outermost) {
  if (form == CallForm::InPlace && op.has(Overwrites)) {
    // A composite, or `out=`, has allocated a tensor itself, and is about to fill it.
    const Tensor& target = args[0].tensor();
    const bool is_ours = !is_outermost || (follows_out_ && bindings_.contains(target.impl()));
    const Memory& memory = origins_.of(target);
    if (is_ours && memory.variables.empty() && memory.origins == 0 && !memory.is_given && target.is_contiguous() &&
        target.numel() * target.itemsize() == target.storage().bytes())
      emit(ops::empty, {Value(target.sizes()), Value(target.dtype()), Value(target.device())}, target);
  }
  if (is_outermost) follows_out_ = form == CallForm::Out || (follows_out_ && &op == &ops::copy);
  std::vector<Argument> arguments;
  for (const Value& value : args) {
    if (value.kind() == Value::Kind::Generator) note_draws(op, args);
    if (!value.is_tensor() && value.kind() != Value::Kind::TensorList) {
      arguments.emplace_back(value);
      continue;
    }
    Ids ids;
    for (const Tensor& tensor : value.tensors())
      ids.push_back(tensor.defined() ? operand_for(tensor, is_outermost) : kAbsent);
    arguments.emplace_back(value.is_tensor() ? Argument::Form::Tensor : Argument::Form::TensorList, std::move(ids));
  }
  return arguments;
}

bool Tracer::adopts(TensorList results) {
  for (const Tensor& result : results) {
    if (result.defined()) variable_for(result, false);
  }
  return !is_opaque_;
}

void Tracer::forget_since(const Mark& mark, Args args, const std::vector<Argument>& arguments) {
  graph().steps.resize(mark.steps);
  result_.counts.resize(mark.counts);
  result_.counted_at.resize(mark.counts);
  if (graph().variables.size() == mark.variables) return;
  const auto is_dropped = [&](Id id) { return std::cmp_greater_equal(id, mark.variables); };
  for (auto& [impl, binding] : bindings_) {
    if (is_dropped(binding.variable)) binding.variable = kAbsent;
  }
  origins_.for_each([&](Memory& memory) {
    if (std::erase_if(memory.variables, is_dropped) > 0 && memory.variables.empty()) memory.is_given = memory.is_weight;
  });
  std::erase_if(prologue_, [&](const Step& step) { return is_dropped(step.results[0]); });
  // How many there were may depend on values, which must not show in the numbers of later ones.
  if (prologue_.size() == mark.prologue) graph().variables.resize(mark.variables);
  for (int64_t i = 0; i < args.size(); ++i) {
    for (int64_t entry = 0; entry < args[i].tensors().size(); ++entry) {
      const auto found = bindings_.find(args[i].tensors()[entry].impl());
      if (found != bindings_.end() && found->second.variable == kAbsent)
        found->second.variable = arguments[i].variables()[entry];
    }
  }
}

void Tracer::guard(Id variable, const Tensor& tensor) {
  const GradMode no_grad(false);
  const Tensor seen = ops::clone(tensor);
  const Id expected = graph().add({.model = seen.stand_in(), .constant = seen});
  emit(ops::check_unchanged, {Argument::of(variable), Argument::of(expected), Value(site_.place)}, {});
}

void Tracer::guard_read_weights() {
  for (const ReadWeight& read : std::exchange(read_weights_, {})) {
    site_ = read.site;
    bool is_weight = false;
    for (const NamedTensor& weight : options_.weights) {
      if (&weight.tensor.storage() != read.storage) continue;
      is_weight = true;
      guard(variable_for(weight.tensor, true), weight.tensor);
    }
    if (is_weight || read.variables.empty()) continue;
    const Tensor& model = graph().variables[read.variables[0]].model;
    guard(read.variables[0],
          Tensor::over(read.holder, model.sizes(), model.strides(), model.offset(), model.dtype(), model.device()));
  }
}

void Tracer::add_step(const Op& op, Args args, CallForm form, std::vector<Argument> arguments, TensorList results) {
  bool may_need_gradient = false;
  for_each_tensor(args, [&](const Tensor& x) { may_need_gradient |= origins_.of(x).may_need_gradient; });
  may_need_gradient = may_need_gradient && modes.grad_enabled && !op.has(NoGradient);
  // A change of geometry in place is a view, for which the tensor stands from then on.
  const bool is_in_place = form == CallForm::InPlace && !op.has(View);
  // `to` and `dropout` often give back their argument. Whether `contiguous` does depends on more than its shape.
  const bool is_idle = form == CallForm::Plain && results.size() == 1 && !args.empty() && args[0].is_tensor() &&
                       results[0].is(args[0].tensor()) && bound(results[0]) != kAbsent && !op.name().ends_with('_');
  if (is_idle && (&op != &ops::contiguous || origins_.of(results[0]).is_given || !modes.grad_enabled)) return;
  const Id viewed = arguments.empty() ? kAbsent : arguments[0].variable();
  Step step{.op = &op, .arguments = std::move(arguments), .is_in_place = is_in_place};
  step.scope = site_.scope;
  step.place = site_.place;
  step.draws_inside = draws_ && !step.is_random();
  step.writes_inside = writes_ && step.written().empty();
  for (const Tensor& result : results) {
    if (result.defined()) origins_.of(result).may_need_gradient |= may_need_gradient && is_inexact(result.dtype());
    if (is_in_place) break;
    step.results.push_back(result.defined() ? bind(result, {.model = result.stand_in()}) : kAbsent);
    // Several weights may lie in one storage.
    if (viewed != kAbsent && result.defined() && &result.storage() == &args[0].tensor().storage())
      graph().variables[step.results.back()].alias_of = graph().root(viewed);
  }
  graph().steps.push_back(std::move(step));
}

Id Tracer::output_for(const Tensor& output) {
  const Scoped acting(actor_, Actor::Tracer);
  const GradMode no_grad(false);
  guard_read_weights();
  site_ = {};
  const Id id = variable_for(output, true);
  // The caller may write to what it gets.
  const Memory& memory = origins_.of(output);
  return memory.is_given && !memory.is_weight ? emit(ops::clone, {Argument::of(id)}, ops::clone(output)) : id;
}

void Tracer::sweep() {
  // From the newest, as a view keeps its base alive.
  for (const TensorImpl*& impl : std::views::reverse(temporaries_)) {
    if (impl->use_count() == 1) bindings_.erase(std::exchange(impl, nullptr));
  }
  std::erase(temporaries_, nullptr);
  origins_.sweep();
}

}  // namespace rushlight::graph
