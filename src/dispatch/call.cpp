#include "dispatch/call.h"

#include <algorithm>

#include "core/host.h"
#include "dispatch/backlog.h"
#include "dispatch/complex.h"
#include "dispatch/detour.h"
#include "dispatch/history.h"
#include "dispatch/modes.h"
#include "dispatch/observed.h"
#include "dispatch/op_node.h"
#include "dispatch/pointwise.h"
#include "dispatch/sparse.h"
#include "dispatch/writes.h"

namespace rushlight {
namespace {

/// What one pass over the tensor arguments finds.
struct Survey {
  Device device;
  int64_t elements = 0;
  bool records = false;
  bool has_sparse = false;
  bool is_too_complex = false;  ///< whether an argument is complex, and the kernel is not for those
};

void check_same_device(Args args, Device device) {
  for (const Value& value : args) {
    for (const Tensor& tensor : value.tensors()) {
      if (!tensor.defined() || (tensor.dim() == 0 && tensor.device().type == DeviceType::CPU)) continue;
      check(tensor.device() == device, "expected all tensors to be on the same device, but found ", device, " and ",
            tensor.device());
    }
  }
}

[[gnu::always_inline]] inline Survey survey(const Op& op, Args args) {
  Survey found;
  bool has_complex = false;
  for (const Value& value : args) {
    has_complex = has_complex || value.names_complex();
    for (const Tensor& tensor : value.tensors()) {
      if (!tensor.defined()) continue;
      has_complex = has_complex || is_complex(tensor.dtype());
      found.records = found.records || tensor.requires_grad();
      found.has_sparse = found.has_sparse || tensor.is_sparse();
      found.elements += std::min(tensor.numel(), kElementsWorthUnlocking);
      if (tensor.device().type != DeviceType::CPU) found.device = tensor.device();
    }
  }
  if (found.device.type != DeviceType::CPU && !op.has(CrossesDevices)) check_same_device(args, found.device);
  found.records = found.records && modes.grad_enabled && !op.has(NoGradient);
  found.is_too_complex = has_complex && !op.has(Complex | Holomorphic);
  return found;
}

bool runs_as_composite(const Op& op, const Survey& found) {
  if (found.is_too_complex) return true;
  if (!op.composite) return false;
  if (found.records && !op.gradient) return true;
  if (found.device.type == DeviceType::Meta) return !op.shape && !op.has(Pointwise | Updates | Overwrites);
  return !kernel_of(op, found.device.type);
}

/// Pays what another thread owes them now, as that cannot be done from within a parallel region.
void settle_with_other_threads(Args args) {
  for (const Value& value : args) {
    for (const Tensor& tensor : value.tensors()) {
      if (tensor.defined() && tensor.storage().debt() != modes.backlog) tensor.storage().settle();
    }
  }
}

/// Returns the results that the kernel made itself, if any.
[[gnu::always_inline]] inline Tensors launch(const Op& op, Args args, TensorList results, const Survey& found,
                                             bool is_in_place = false) {
  Device device = found.device;
  int64_t written = 0;
  for (const Tensor& result : results) {
    if (!result.defined()) continue;
    // A copy from a GPU to the CPU is the GPU's to make.
    if (result.device().type != DeviceType::CPU || device.type != DeviceType::CUDA) device = result.device();
    written += std::min(result.numel(), kElementsWorthUnlocking);
  }
  if (!results.empty() && (written == 0 || device.type == DeviceType::Meta)) return {};
  const Kernel& kernel = kernel_or_detour(op, device.type);
  check<ErrorKind::NotImplemented>(static_cast<bool>(kernel), op.name(), " has no kernel for the device ", device);
  if (backlogs_in_use.load(std::memory_order_relaxed) != 0) [[unlikely]] {
    settle_with_other_threads(args);
    if (modes.backlog != nullptr && modes.backlog->note(op, args, results, is_in_place)) return {};
  }
  if (found.elements + written < kElementsWorthUnlocking) return run_kernel(kernel, {op, results}, args, device);
  const HostUnlocked unlocked;
  return run_kernel(kernel, {op, results}, args, device);
}

void announce_written_arguments(const Op& op, Args args) {
  for (int64_t i = 0; i < args.size(); ++i) {
    if (!op.schema().parameters[i].is_written) continue;
    for (const Tensor& tensor : args[i].tensors()) {
      if (tensor.defined()) announce_write(tensor, modes.backlog);
    }
  }
}

Tensors compute(const Op& op, Args args, const Survey& found) {
  // Each path builds the results where the caller wants them: moving a list of tensors takes several nanoseconds.
  const bool is_shaped = op.shape && !op.has(Pointwise | Updates | Overwrites);
  Tensors results = is_shaped ? op.shape(args) : Tensors();
  if (op.has(Pointwise)) {
    results.push_back(allocate_pointwise(op, args, found.device));
  } else if (op.has(Updates)) {
    static const Op& copy = find_op("copy");
    results.push_back(op.shape ? op.shape(args)[0] : Tensor::empty_like(args[0].tensor()));
    const GradMode no_grad(false);
    copy.in_place(results[0], args[0]);
  } else if (op.has(Overwrites)) {
    results.push_back(Tensor::empty_like(args[0].tensor()));
  }
  if (!op.has(Pointwise)) announce_written_arguments(op, args);
  if (results.empty()) {
    results = launch(op, args, {}, found);
  } else {
    launch(op, args, results, found, op.has(Updates));
  }
  return results;
}

void record(const Op& op, Args args, TensorList results) {
  const TensorList outputs = op.has(FirstResultOnly) ? results.first(1) : results;
  const auto is_differentiable = [](const Tensor& result) { return result.defined() && is_inexact(result.dtype()); };
  if (std::ranges::none_of(outputs, is_differentiable)) return;
  const Ref<OpNode> node = make_ref<OpNode>(op, args);
  for (const Tensor& result : outputs) {
    // An absent result keeps its number, as an output that never gets a gradient.
    Edge edge = node->add_output(result.defined() ? result : Tensor::empty({0}, DType::Bool));
    if (is_differentiable(result)) set_history(result, std::move(edge));
  }
  node->save_results(results);
}

[[gnu::always_inline]] inline Tensors make_views(const Op& op, Args args) {
  if (op.check) op.check(args);
  Tensors views = op.shape(args);
  if (op.has(NoGradient)) return views;
  const Tensor& input = args[0].tensor();
  for (const Tensor& view : views) link_view(view, input);
  if (input.requires_grad() && modes.grad_enabled) record(op, args, views);
  return views;
}

[[gnu::noinline]] Tensors make_results(const Op& op, Args args) {
  const Survey found = survey(op, args);
  if (found.has_sparse) return call_sparse(op, args);
  if (op.check) op.check(args);
  if (runs_as_composite(op, found)) return found.is_too_complex ? run_on_complex(op, args) : op.composite(args);
  if (!found.records) return compute(op, args, found);
  Tensors results = compute(op, args, found);
  record(op, args, results);
  return results;
}

Tensors run(const Op& op, Args args) {
  if (!op.has(View)) return make_results(op, args);
  return args[0].tensor().is_sparse() ? call_sparse(op, args) : make_views(op, args);
}

/// Runs the kernel straight into `target`, reading from copies of any arguments that this would disturb.
void launch_into(const Op& op, Args args, const Tensor& target, const Survey& found) {
  const bool is_elementwise = op.has(Pointwise | Overwrites);
  const int64_t first = op.has(Pointwise) ? 0 : 1;
  for (int64_t i = first; i < args.size(); ++i) {
    const TensorList tensors = args[i].tensors();
    for (int64_t entry = 0; entry < tensors.size(); ++entry) {
      if (!tensors[entry].defined() || !write_disturbs(target, tensors[entry], is_elementwise)) continue;
      Tensors safe(tensors);
      safe[entry] = private_copy(tensors[entry]);
      Values changed(args);
      changed[i] = args[i].is_tensor() ? Value(safe[0]) : Value(safe);
      launch_into(op, changed, target, found);
      return;
    }
  }
  announce_write(target, modes.backlog);
  launch(op, args, {&target, 1}, found, true);
}

void copy_into(const Tensor& target, const Tensor& result) {
  static const Op& copy = find_op("copy");
  check_can_hold(target, result.sizes(), result.dtype());
  copy.in_place(target, result);
}

/// `t_()`, `unsqueeze_()` and the like change how the tensor sees its memory, and no element.
void change_geometry(const Op& op, Args args) {
  const Tensor& target = args[0].tensor();
  const Tensor view = op.shape(args)[0];
  // Even without gradients enabled, or the old history would get its gradient in the new shape.
  if (!is_leaf(target)) {
    Edge edge = make_ref<OpNode>(op, args)->add_output(view);
    target.take_data_of(view);
    set_history(target, std::move(edge));
  } else if (target.requires_grad()) {
    set_data(target, view);
  } else {
    target.take_data_of(view);
  }
}

/// Whether the gradient needs the target's old values, and the target fills a storage whose address nobody knows.
bool can_move_out(const Op& op, Args args) {
  const Tensor& target = args[0].tensor();
  const Storage& storage = target.storage();
  if (!op.has(Pointwise) || !storage.layout() || storage.is_exposed() || target.device().type != DeviceType::CPU ||
      backlogs_in_use.load(std::memory_order_relaxed) != 0 || storage.debt() != nullptr || !target.is_dense() ||
      target.numel() * target.itemsize() != storage.bytes() || pointwise_result_dtype(op, args) != target.dtype())
    return false;
  bool is_saved = false;
  for (int64_t i = 0; i < args.size(); ++i) {
    if (!args[i].is_tensor() || !args[i].tensor().defined()) continue;
    if (i > 0 && &args[i].tensor().storage() == &storage) return false;
    is_saved = is_saved || (args[i].tensor().requires_grad() && (op.parameter_saved_for(0) >> i & 1U) != 0);
  }
  return is_saved;
}

/// Leaves the old memory to the node and gives the target new memory, which spares `silu_` and the like a copy.
Ref<OpNode> launch_moving_out(const Op& op, Args args, const Survey& found) {
  const Tensor& target = args[0].tensor();
  const Tensor former = Tensor::empty_like(target);
  share_hidden_memory(former, target);
  Ref<OpNode> node = make_ref<OpNode>(op, args, target, former);
  const Tensor result = Tensor::empty_like(target);
  launch(op, args, {&result, 1}, found);
  announce_write(target);
  share_hidden_memory(target, result);
  return node;
}

void run_in_place(const Op& op, Args args) {
  const Tensor& target = args[0].tensor();
  Survey found = survey(op, args);
  if (found.has_sparse) {
    call_sparse_in_place(op, args);
    return;
  }
  const TensorImpl& root = target.impl()->base ? *target.impl()->base : *target.impl();
  if (modes.grad_enabled && (found.records || root.requires_grad)) check_write_is_recordable(target);
  found.records = found.records && is_inexact(target.dtype());
  if (op.check) op.check(args);

  // An operator with no gradient still replaces the target's history, which `copy` sees to.
  const bool cuts_history = op.has(NoGradient | BoolResult) && modes.grad_enabled && target.requires_grad();
  if ((runs_as_composite(op, found) && !op.has(View)) || cuts_history ||
      !op.has(Pointwise | Updates | Overwrites | View)) {
    // The computation may save the old values, which the copy is about to replace.
    static const Op& clone = find_op("clone");
    const Tensor old = found.records ? clone(target) : target;
    Values changed(args);
    changed[0] = old;
    copy_into(target, run(op, changed)[0]);
    return;
  }
  if (op.has(View)) {
    change_geometry(op, args);
    return;
  }

  if (op.has(Pointwise)) check_can_hold(target, pointwise_shape(args), pointwise_result_dtype(op, args));
  if (!op.has(CrossesDevices) && target.device() != found.device) {
    fail("the output is on ", target.device(), ", but the result is on ", found.device);
  }
  if (!op.has(Idempotent)) check_elements_are_distinct(target);
  const bool records = found.records && !op.has(BoolResult);
  Ref<OpNode> node;
  if (records && can_move_out(op, args)) {
    node = launch_moving_out(op, args, found);
  } else {
    if (records) node = make_ref<OpNode>(op, args, target);
    launch_into(op, args, target, found);
  }
  if (!records) return;
  record_write(target, node->add_output(target));
  node->save_results({&target, 1});
}

void check_is_distinct(const Tensor& out, Args args) {
  check_elements_are_distinct(out);
  for (const Value& value : args) {
    for (const Tensor& input : value.tensors()) {
      check(!input.defined() || !input.is_dense() || !out.is_dense() || !write_disturbs(out, input, false),
            "out overlaps an input: some elements of both are a single memory location. Clone the input first.");
    }
  }
}

void resize_output(const Tensor& out, Ints sizes) {
  if (out.sizes() == sizes) return;
  if (out.numel() > 0) {
    warn(text("an output of shape ", out.sizes(), " was resized to ", sizes,
              ". Pass an empty tensor or the right shape.")
             .c_str());
  }
  const bool has_room = (out.offset() + product(sizes)) * out.itemsize() <= out.storage().bytes();
  set_data(out, has_room ? out.alias(sizes, contiguous_strides(sizes), out.offset())
                         : Tensor::empty(sizes, out.dtype(), out.device()));
}

Tensors run_through_modes(const Op& op, Args args, CallForm form) {
  if (modes.interceptor == nullptr) [[likely]] {
    return run(op, args);
  }
  return modes.interceptor->offer(op, args, form, [&](Args given) { return run(op, given); });
}

// Programs look operators up in a profile by PyTorch's names for them.
constexpr std::string_view kProfiledPrefix = "aten::";

[[gnu::noinline]] Tensors call_observed(const Op& op, Args args) {
  Span span;
  open_call(span, kProfiledPrefix, op, "", args);
  return run_through_modes(op, args, CallForm::Plain);
}

}  // namespace

Tensors call(const Op& op, Args args) {
  if (is_observed(Spans)) [[unlikely]] {
    return call_observed(op, args);
  }
  return run_through_modes(op, args, CallForm::Plain);
}

void call_in_place(const Op& op, Args args) {
  Span span;
  if (is_observed(Spans)) [[unlikely]] {
    open_call(span, kProfiledPrefix, op, "_", args);
  }
  const auto proceed = [&](Args given) {
    run_in_place(op, given);
    return Tensors{given[0].tensor()};
  };
  if (modes.interceptor == nullptr) [[likely]] {
    run_in_place(op, args);
  } else {
    modes.interceptor->offer(op, args, CallForm::InPlace, proceed);
  }
}

Tensors call_as_primitive(const Op& op, Args args, const Rule<>& compute) {
  const bool records = survey(op, args).records;
  Tensors results = [&] {
    const GradMode no_grad(false);
    return compute(args);
  }();
  if (records) record(op, args, results);
  return results;
}

void check_can_hold(const Tensor& target, Ints sizes, DType dtype) {
  check(target.sizes() == sizes, "the output with shape ", target.sizes(), " doesn't match the result's shape ", sizes);
  check(can_cast(dtype, target.dtype()), "the result type ", dtype, " can't be cast to the output's type ",
        target.dtype());
}

void call_out(const Op& op, Args args, TensorList outs) {
  Span span;
  if (is_observed(Spans)) [[unlikely]] {
    open_call(span, kProfiledPrefix, op, "", args);
  }
  const Survey found = survey(op, args);
  const bool out_requires_grad = std::ranges::any_of(outs, &Tensor::requires_grad);
  check(!(found.records && !op.has(BoolResult)) && !(out_requires_grad && modes.grad_enabled),
        "out= does not support automatic differentiation, but an argument requires grad");
  for (const Tensor& out : outs) check_is_strided(out, "out=");
  const bool is_direct = op.has(Pointwise) && outs.size() == 1 && !found.has_sparse && modes.interceptor == nullptr &&
                         modes.backlog == nullptr && !runs_as_composite(op, found) &&
                         outs[0].device() == found.device && outs[0].sizes() == pointwise_shape(args);
  if (is_direct) {
    if (op.check) op.check(args);
    check_can_hold(outs[0], outs[0].sizes(), pointwise_result_dtype(op, args));
    check_elements_are_distinct(outs[0]);
    launch_into(op, args, outs[0], found);
    return;
  }
  const Tensors results = run_through_modes(op, args, CallForm::Out);
  check(results.size() == outs.size(), "expected ", results.size(), " tensors for out=, but got ", outs.size());
  for (int64_t i = 0; i < outs.size(); ++i) {
    check_is_strided(results[i], "out=");
    check_can_hold(outs[i], outs[i].sizes(), results[i].dtype());
    check(!op.has(ExactOut) || outs[i].dtype() == results[i].dtype(), "expected out to have the result's dtype ",
          results[i].dtype(), ", but got ", outs[i].dtype());
  }
  for (int64_t i = 0; i < outs.size(); ++i) {
    // Before and after, because a resized output may leave the storage, or reach further into it.
    if (op.has(DistinctOut)) check_is_distinct(outs[i], args);
    resize_output(outs[i], results[i].sizes());
    if (op.has(DistinctOut)) check_is_distinct(outs[i], args);
    copy_into(outs[i], results[i]);
  }
}

}  // namespace rushlight
