#include "graph/lowering.h"

#include <algorithm>

#include "dispatch/backlog.h"
#include "dispatch/modes.h"
#include "graph/interpret.h"
#include "ops/copy.h"
#include "ops/strided.h"

namespace rushlight::graph {
namespace {

// A tensor that was named longer ago gets a second variable, so that a loop over slices takes linear time.
constexpr int64_t kRecentTensors = 8;
// Many times the steps of a large model's backward pass.
constexpr size_t kMostSteps = 16384;
// Of inputs that the program has dropped, such as the batches of a loop. A split that comes this seldom costs nothing.
constexpr int64_t kMostAbandonedBytes = int64_t{1} << 27U;

bool spans_storage(const Tensor& tensor) {
  return tensor.offset() == 0 &&
         extent(tensor.sizes(), tensor.strides()) * tensor.itemsize() == tensor.storage().bytes();
}

bool is_weight(const TensorImpl& impl) { return impl.is_weight || (impl.base && impl.base->is_weight); }

/// An error must be raised even if nobody wants the step's results.
bool step_may_raise(const Graph& graph, const Step& step) {
  const auto model_of = [&](Id id) -> const Tensor& { return graph.variables[id].model; };
  return may_raise(*step.op, BoundArguments(step, model_of).values, {model_of(step.results[0])});
}

}  // namespace

Lowering::~Lowering() {
  for (Known& known : known_) release(known);
}

void Lowering::release(Known& known) const {
  if (!known.storage) return;
  if (known.storage->debt() == debt_) known.storage->set_debt(nullptr);
  known.storage->unclaim();
  known.storage = {};
}

bool Lowering::is_full(bool is_backward) {
  if (step_count() >= kMostSteps) return true;
  if (is_backward || unchecked_bytes_ < kMostAbandonedBytes) return false;
  unchecked_bytes_ = 0;
  int64_t bytes = 0;
  for (const Known& known : known_) bytes += known.is_abandoned() ? known.storage->bytes() : 0;
  return bytes >= kMostAbandonedBytes;
}

bool Lowering::can_postpone(const Tensor& result) const {
  return result.storage().use_count() == 1 && !result.storage().is_exposed() && spans_storage(result);
}

bool Lowering::can_name(const Tensor& tensor) const {
  if (tensor.storage().debt() != debt_) return true;
  const Known& known = known_[index_.at(&tensor.storage())];
  return !known.is_waiting || graph_.variables[known.root].model.dtype() == tensor.dtype();
}

size_t Lowering::know(const Tensor& tensor) {
  const auto [entry, is_new] = index_.try_emplace(&tensor.storage(), known_.size());
  if (is_new) {
    known_.push_back({.storage = tensor.impl()->storage});
    tensor.storage().claim();
  }
  return entry->second;
}

Id Lowering::name(const Tensor& tensor) {
  if (!tensor.defined()) return kAbsent;
  const size_t index = know(tensor);
  Known& known = known_[index];
  const auto describes = [&](Id id, int64_t offset) {
    const Tensor& model = graph_.variables[id].model;
    return offset == tensor.offset() && model.sizes() == tensor.sizes() && model.strides() == tensor.strides() &&
           model.dtype() == tensor.dtype();
  };
  if (known.is_waiting && describes(known.root, 0)) return known.root;
  for (const auto& [id, offset] : List(known.recent).last(std::min(known.recent.size(), kRecentTensors))) {
    if (describes(id, offset)) return id;
  }

  Variable variable = Variable::like(tensor);
  variable.alias_of = known.root;
  const Id id = graph_.add(std::move(variable));
  known.recent.push_back({id, tensor.offset()});
  if (known.is_waiting) {
    graph_.steps.push_back(Step::call(
        ops::as_strided,
        {Argument::of(known.root), Value(tensor.sizes()), Value(tensor.strides()), Value(tensor.offset())}, {id}));
    return id;
  }
  // So that one plan serves each slice of a larger tensor.
  graph_.variables[id].model.impl()->offset = 0;
  graph_.variables[id].is_steady = is_weight(*tensor.impl()) && !(tensor.requires_grad() && modes.grad_enabled);
  if (known.root == kAbsent) {
    known.root = id;
    unchecked_bytes_ += known.storage->bytes();
  }
  graph_.inputs.push_back(id);
  inputs_.push_back({.known = index, .offset = tensor.offset(), .is_trainable = tensor.requires_grad()});
  return id;
}

Argument Lowering::argument_for(const Value& value) {
  if (value.is_tensor()) return Argument::of(name(value.tensor()));
  if (value.kind() != Value::Kind::TensorList) return value;
  Ids ids;
  for (const Tensor& tensor : value.tensors()) ids.push_back(name(tensor));
  return {Argument::Form::TensorList, std::move(ids)};
}

Id Lowering::postpone(const Tensor& result) {
  if (!result.defined()) return kAbsent;
  Known& known = known_[know(result)];
  known.root = graph_.add(Variable::like(result));
  known.recent.clear();
  if (!std::exchange(known.is_waiting, true)) known.storage->give_up_memory();
  known.storage->set_debt(debt_);
  return known.root;
}

/// Whether a write to `target` can be seen as making a new value for its storage.
bool Lowering::can_replace(const Op& op, const Tensor& target) const {
  if (!op.has(Pointwise | Overwrites) || !target.is_dense() || !spans_storage(target)) return false;
  if (const auto found = index_.find(&target.storage()); found != index_.end()) return known_[found->second].is_waiting;
  // As when `zeros` fills what it has just allocated.
  return op.has(Overwrites) && can_postpone(target) && target.impl()->use_count() == 1 &&
         target.impl()->host_object == nullptr;
}

void Lowering::add(const Op& op, Args args, TensorList results, bool is_in_place) {
  if (&op == &ops::clone || &op == &ops::to_copy) {
    add(ops::copy, {results[0], args[0], false}, results, false);
    return;
  }
  Step step{.op = &op, .is_in_place = is_in_place && !can_replace(op, results[0])};
  step.arguments.reserve(args.size());
  for (int64_t i = 0; i < args.size(); ++i) {
    if (i == 0 && op.has(Overwrites) && !step.is_in_place) {
      step.arguments.emplace_back();
      continue;
    }
    const Value value = i == 0 && is_in_place ? Value(results[0]) : args[i];
    step.arguments.push_back(argument_for(value));
    if (!op.schema().parameters[i].is_written && !(i == 0 && step.is_in_place)) continue;
    for (const Tensor& tensor : value.tensors()) {
      if (tensor.defined()) tensor.storage().set_debt(debt_);
    }
  }
  for (int64_t i = 0; i < results.size() && !step.is_in_place; ++i) step.results.push_back(postpone(results[i]));
  graph_.steps.push_back(std::move(step));
}

Ref<PackedTensor> Lowering::follow_saved(const Tensor& saved) {
  const auto found = index_.find(&saved.storage());
  if (found == index_.end() || !known_[found->second].is_waiting) return {};
  return known_[found->second].saved.emplace_back(make_ref<SavedValue>(saved));
}

const Graph& Lowering::close(bool is_training) {
  for (Known& known : known_) std::erase_if(known.saved, [](const auto& saved) { return saved->use_count() == 1; });
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const Storage& storage = *known_[inputs_[i].known].storage;
    if (storage.is_exposed() || (is_training && inputs_[i].is_trainable))
      graph_.variables[graph_.inputs[i]].is_steady = false;
  }
  std::vector<bool> is_used(graph_.variables.size());
  for (size_t i = 0; i < known_.size(); ++i) {
    if (!known_[i].is_waiting || known_[i].storage->holders() == 0) continue;
    awaited_.push_back(i);
    graph_.outputs.push_back(known_[i].root);
    is_used[known_[i].root] = true;
  }
  for (auto step = graph_.steps.rbegin(); step != graph_.steps.rend(); ++step) {
    const auto is_wanted = [&](Id id) { return id != kAbsent && is_used[id]; };
    if (!step->results.empty() && !step->is_random() && std::ranges::none_of(step->results, is_wanted)) {
      if (step->results[0] == kAbsent || !step_may_raise(graph_, *step)) continue;
      graph_.outputs.push_back(step->results[0]);
    }
    step->for_each_read([&](Id id) { is_used[id] = true; });
  }
  return graph_;
}

std::vector<bool> Lowering::private_outputs() const {
  std::vector<bool> is_private;
  is_private.reserve(awaited_.size());
  for (const size_t index : awaited_) {
    const Known& known = known_[index];
    is_private.push_back(known.storage->holders() == std::ssize(known.saved) &&
                         std::ranges::none_of(known.saved, [](const auto& saved) { return saved->is_handed_out(); }));
  }
  return is_private;
}

std::vector<Tensor> Lowering::take_inputs() {
  std::vector<Tensor> tensors;
  tensors.reserve(inputs_.size());
  for (size_t i = 0; i < inputs_.size(); ++i) {
    // Unchecked, because a stand-in does not fit its storage.
    const Tensor& model = graph_.variables[graph_.inputs[i]].model;
    tensors.push_back(model.alias(model.sizes(), model.strides(), inputs_[i].offset));
  }
  std::vector<bool> is_abandoned;
  is_abandoned.reserve(known_.size());
  for (const Known& known : known_) is_abandoned.push_back(known.is_abandoned());
  for (size_t i = 0; i < inputs_.size(); ++i) tensors[i].impl()->storage = known_[inputs_[i].known].storage;
  for (size_t i = 0; i < known_.size(); ++i) {
    if (is_abandoned[i]) release(known_[i]);
  }
  return tensors;
}

void Lowering::deliver(const std::vector<Tensor>& outputs) {
  for (size_t i = 0; i < awaited_.size(); ++i) {
    if (outputs[i].defined()) known_[awaited_[i]].storage->take_memory_of(outputs[i].impl()->storage);
  }
}

void Lowering::deliver_recipes(const std::vector<Recomputation>& recomputations, std::vector<Tensor> outputs) {
  for (const Recomputation& recomputation : recomputations) {
    if (!outputs[recomputation.statistics].defined()) continue;
    // Through the storages that autograd holds, so that the backward pass knows them to be still in use.
    for (const size_t operand : {recomputation.input, recomputation.addend.value_or(recomputation.input)}) {
      const Known& known = known_[awaited_[operand]];
      const Tensor& model = graph_.variables[known.root].model;
      outputs[operand] = Tensor::over(known.storage, model.sizes(), model.strides(), 0, model.dtype());
    }
    const auto recipe = make_ref<Recipe>(recomputation, outputs);
    for (const Ref<SavedValue>& saved : known_[awaited_[recomputation.output]].saved) saved->make_from(recipe);
  }
}

}  // namespace rushlight::graph
