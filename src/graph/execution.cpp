#include "graph/execution.h"

#include <algorithm>

#include "dispatch/call.h"
#include "dispatch/detour.h"
#include "dispatch/observed.h"
#include "graph/interpret.h"
#include "ops/copy.h"
#include "ops/fused.h"

namespace rushlight::graph {
namespace {

bool is_alike(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && a.device() == b.device() && a.sizes() == b.sizes() && a.strides() == b.strides();
}

/// Whether the tensor is all of a storage that nothing else can see, and just what `variable` describes.
bool can_serve_as(const Tensor& tensor, const Variable& variable, int64_t own_handles = 1) {
  const Storage& storage = tensor.storage();
  return tensor.impl()->use_count() == own_handles && storage.use_count() == 1 && !storage.is_exposed() &&
         tensor.offset() == 0 && storage.bytes() == variable.bytes() && is_alike(tensor, variable.model) &&
         storage.layout() == variable.layout && storage.debt() == nullptr;
}

Ids donors_of(const Graph& graph, const Step& step, const Ids& ending) {
  Ids donors;
  const bool is_fused = step.op == &ops::fused;
  if (step.results.empty() || step.is_in_place || !(step.op->has(Pointwise) || step.op == &ops::copy || is_fused))
    return donors;
  const Variable& result = graph.variables[step.results[0]];
  if (is_fused && result.model.sizes() != step.arguments[3].literal().ints()) return donors;
  for (const Id id : ending) {
    const Variable& operand = graph.variables[id];
    const bool fits = is_alike(operand.model, result.model) && operand.layout == result.layout;
    const bool is_only_read = std::ranges::count(step.results, id) + std::ranges::count(step.written(), id) == 0;
    if (is_only_read && fits && result.model.is_dense()) donors.push_back(id);
  }
  return donors;
}

}  // namespace

Tensor allocate(const Variable& variable) {
  const Tensor& model = variable.model;
  return Tensor::over(Storage::allocate(variable.bytes(), variable.layout, model.device()), model.sizes(),
                      model.strides(), 0, model.dtype(), model.device());
}

Schedule::Schedule(Graph graph) : graph_(std::move(graph)), ending_(last_uses(graph_)) {
  for (size_t i = 0; i < graph_.steps.size(); ++i) donors_.push_back(donors_of(graph_, graph_.steps[i], ending_[i]));
}

int64_t Schedule::peak_bytes() const {
  std::vector<int32_t> holders(graph_.variables.size());
  int64_t bytes = 0;
  int64_t peak = 0;
  for (const Id input : graph_.inputs) holders[graph_.root(input)] = INT32_MAX / 2;
  for (size_t i = 0; i < graph_.steps.size(); ++i) {
    int64_t handed_on = 0;
    for (const Id donor : donors_[i]) {
      if (holders[graph_.root(donor)] == 1) handed_on = graph_.variables[donor].bytes();
    }
    for (const Id id : graph_.steps[i].results) {
      if (id != kAbsent && holders[graph_.root(id)]++ == 0) bytes += graph_.variables[graph_.root(id)].bytes();
    }
    peak = std::max(peak, bytes - handed_on);
    for (const Id id : ending_[i]) {
      if (--holders[graph_.root(id)] == 0) bytes -= graph_.variables[graph_.root(id)].bytes();
    }
  }
  return peak;
}

/// False if the step is not one for a kernel.
bool Schedule::launch(size_t index, Values& args, std::vector<Tensor>& values) const {
  const Step& step = graph_.steps[index];
  const Op& op = *step.op;
  if (op.has(View) || (op.has(Updates) && !step.is_in_place)) return false;
  Device device;
  const auto find_device = [&](Id id) {
    if (id != kAbsent && device.type == DeviceType::CPU) device = graph_.variables[id].model.device();
  };
  std::ranges::for_each(step.results, find_device);
  std::ranges::for_each(step.written(), find_device);
  // A copy from a GPU to the CPU is the GPU's to make.
  if (op.has(CrossesDevices)) step.for_each_read(find_device);
  const Kernel& kernel = kernel_or_detour(op, device.type);
  if (!kernel) return false;

  Tensors results;
  for (const Id donor : donors_[index]) {
    const Id id = step.results[0];
    // A list of arguments holds a handle of its own.
    if (results.empty() && !values[id].defined() &&
        can_serve_as(values[donor], graph_.variables[id], &op == &ops::fused ? 2 : 1))
      results = {values[donor]};
  }
  const bool is_done = !results.empty() && &op == &ops::copy;
  if (step.is_in_place) {
    results = {args[0].tensor()};
  } else {
    for (const Id id : List(step.results).from(results.size()))
      results.push_back(id == kAbsent ? Tensor() : values[id].defined() ? values[id] : allocate(graph_.variables[id]));
  }
  if (op.has(Overwrites)) args[0] = results[0];
  const auto has_elements = [](const Tensor& result) { return result.defined() && result.numel() > 0; };
  if (!is_done && (results.empty() || std::ranges::any_of(results, has_elements)))
    run_kernel(kernel, {op, results}, args, device);
  for (int64_t i = 0; i < step.results.size(); ++i) {
    if (step.results[i] != kAbsent) values[step.results[i]] = std::move(results[i]);
  }
  return true;
}

void Schedule::run_step(size_t index, std::vector<Tensor>& values) const {
  const Step& step = graph_.steps[index];
  BoundArguments bound(step, [&](Id id) -> const Tensor& { return values[id]; });
  Span span;
  if (is_observed(Spans)) open_call(span, "compiled::", *step.op, step.is_in_place ? "_" : "", bound.values);
  if (launch(index, bound.values, values)) return;
  Tensors results = step.op->has(View) ? step.op->shape(bound.values) : call(*step.op, bound.values);
  for (int64_t i = 0; i < step.results.size(); ++i) {
    if (step.results[i] == kAbsent) continue;
    const Variable& variable = graph_.variables[step.results[i]];
    Tensor& value = values[step.results[i]];
    if (variable.alias_of != kAbsent || (!value.defined() && can_serve_as(results[i], variable))) {
      value = std::move(results[i]);
    } else {
      Tensor conforming = value.defined() ? value : allocate(variable);
      ops::copy.in_place(conforming, results[i]);
      value = std::move(conforming);
    }
  }
}

std::exception_ptr Schedule::Run::advance_to(size_t end) {
  const Graph& graph = schedule_.graph_;
  for (; next_ < end; skip_to(next_ + 1)) {
    const Step& step = graph.steps[next_];
    bool has_run = true;
    step.for_each_read([&](Id id) { has_run = has_run && is_usable(id); });
    try {
      try {
        if (has_run) schedule_.run_step(next_, values_);
      } catch (Error& error) {
        error.blame(step.name());
        throw;
      }
    } catch (...) {
      if (!failure_) failure_ = std::current_exception();
      has_run = false;
    }
    for (const Id id : step.written()) {
      // Since the write was announced, an earlier step's kernel may have kept a packed copy under a new stamp.
      if (values_[id].defined()) values_[id].storage().prepare_for_write();
      if (!has_run) is_spoilt_[graph.root(id)] = true;
    }
    if (has_run) continue;
    for (const Id id : step.results) {
      if (id != kAbsent) values_[id] = {};
    }
  }
  return failure_;
}

void Schedule::Run::skip_to(size_t end) {
  for (; next_ < end; ++next_) {
    for (const Id id : schedule_.ending_[next_]) values_[id] = {};
  }
}

std::exception_ptr Schedule::Run::finish() {
  advance_to(schedule_.graph_.steps.size());
  for (const Id id : schedule_.graph_.outputs) {
    if (!is_usable(id)) values_[id] = {};
  }
  return failure_;
}

}  // namespace rushlight::graph
