#include "distributed/bucket.h"

#include <algorithm>

#include "autograd/accumulate.h"
#include "dispatch/call.h"
#include "dispatch/history.h"
#include "ops/arithmetic.h"
#include "ops/copy.h"
#include "ops/creation.h"
#include "ops/sparse/entries.h"

namespace rushlight::distributed {

ElementOrder ElementOrder::row_major(const Tensor& parameter) { return {contiguous_strides(parameter.sizes())}; }

ElementOrder ElementOrder::of(const Tensor& parameter) {
  if (!parameter.is_dense()) return row_major(parameter);
  const std::optional<Layout> layout = parameter.storage().layout();
  const bool fills_storage = parameter.numel() * parameter.itemsize() == parameter.storage().bytes();
  if (!layout || !fills_storage) return {Dims(parameter.strides())};
  return {Dims(parameter.strides()), layout->channels, layout->positions};
}

int64_t Bucket::add(const Tensor& parameter, ElementOrder order) {
  dtype_ = parameter.dtype();
  device_ = parameter.device();
  slots_.push_back({.parameter = parameter, .order = std::move(order), .offset = length_});
  length_ += parameter.numel();
  return std::ssize(slots_) - 1;
}

void Bucket::open() {
  const auto is_kept_by_user = [&](const Slot& slot) {
    return is_attached(slot) && slot.part->holders() > 1 && !holds(slot, grad_of(slot.parameter));
  };
  if (values_.defined() && std::ranges::none_of(slots_, is_kept_by_user)) return;
  values_ = Tensor::empty({length_}, dtype_, device_);
  for (Slot& slot : slots_) slot.part = {};
}

void Bucket::put(int64_t slot_number, double scale, bool may_lend) {
  Slot& slot = slots_[slot_number];
  const Tensor view = view_of(slot);
  Tensor grad = grad_of(slot.parameter);
  if (!grad.defined()) {
    ops::zero.in_place(view);
    return;
  }
  if (holds(slot, grad)) {
    if (!may_lend) set_grad(slot.parameter, ops::clone(grad));
    ops::mul.in_place(grad, scale);
    return;
  }
  call_out(ops::mul, Args{grad.is_sparse() ? ops::to_dense(grad) : grad, scale}, {view});
  if (!may_lend || !autograd::is_laid_out_for(view, slot.parameter)) return;
  set_grad(slot.parameter, view);
  if (!autograd::is_exclusive(grad)) set_grad(slot.parameter, std::move(grad));
}

void Bucket::take(int64_t slot_number, bool may_lend) {
  Slot& slot = slots_[slot_number];
  const Tensor view = view_of(slot);
  Tensor grad = grad_of(slot.parameter);
  if (holds(slot, grad)) return;
  if (!grad.defined() || grad.is_sparse()) {
    const bool lends = may_lend && autograd::is_laid_out_for(view, slot.parameter);
    grad = lends ? view : autograd::empty_gradient(slot.parameter);
    set_grad(slot.parameter, grad);
    if (lends) return;
  }
  ops::copy.in_place(grad, view);
}

std::optional<Layout> Bucket::layout_of(const Slot& slot) const {
  if (slot.order.channels == 1) return std::nullopt;
  return Layout{slot.order.channels, slot.order.positions, itemsize(dtype_)};
}

// A storage that loses its hidden layout moves to memory of its own.
bool Bucket::is_attached(const Slot& slot) const { return slot.part && slot.part->layout() == layout_of(slot); }

bool Bucket::holds(const Slot& slot, const Tensor& grad) const {
  return grad.defined() && &grad.storage() == slot.part.get() && is_attached(slot) && grad.offset() == 0 &&
         same_strides(grad.sizes(), grad.strides(), slot.order.strides);
}

Tensor Bucket::view_of(Slot& slot) const {
  const int64_t size = itemsize(dtype_);
  if (!is_attached(slot)) {
    slot.part =
        Storage::part_of(values_.impl()->storage, slot.offset * size, slot.parameter.numel() * size, layout_of(slot));
  }
  return Tensor::over(slot.part, slot.parameter.sizes(), slot.order.strides, 0, dtype_, device_);
}

}  // namespace rushlight::distributed
