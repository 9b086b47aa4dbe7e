#include "autograd/accumulate.h"

#include <mutex>

#include "core/host.h"
#include "core/system.h"
#include "dispatch/history.h"
#include "dispatch/modes.h"
#include "ops/arithmetic.h"
#include "ops/complex.h"
#include "ops/copy.h"
#include "ops/sparse/entries.h"
#include "ops/sum.h"

namespace rushlight::autograd {
namespace {

/// Whether `total` can take `grad` in without changing its layout.
bool can_absorb(const Tensor& total, const Tensor& grad) {
  return !total.is_sparse() ||
         (grad.is_sparse() && sparse_parts(total).sparse_dim() == sparse_parts(grad).sparse_dim());
}

Tensor sum_of(const Tensor& total, const Tensor& grad) {
  return (grad.is_sparse() && !can_absorb(total, grad) ? ops::to_dense(total) : total) + grad;
}

/// Whether the tensor's gradient takes its strides.
bool lends_strides(const Tensor& tensor) { return !tensor.is_sparse() && tensor.is_dense(); }

// Kernels give up the host's lock, so without this two threads' passes could add to one `.grad` at once.
std::mutex& accumulation_mutex() {
  static std::mutex mutex;
  [[maybe_unused]] static const bool watches_forks = [] {
    system::around_fork(nullptr, nullptr, [] { new (&mutex) std::mutex; });
    return true;
  }();
  return mutex;
}

}  // namespace

bool is_exclusive(const Tensor& tensor) {
  const TensorImpl& impl = *tensor.impl();
  if (impl.use_count() != 1 || tensor.is_sparse() || tensor.requires_grad() || tensor.storage().is_exposed())
    return false;
  const bool has_private_base = impl.base && impl.base->use_count() == 1 && impl.base->storage == impl.storage;
  return tensor.storage().holders() == (has_private_base ? 2 : 1) && tensor.is_dense() &&
         tensor.numel() * tensor.itemsize() == tensor.storage().bytes();
}

bool is_laid_out_for(const Tensor& grad, const Tensor& tensor) {
  if (!lends_strides(tensor)) return grad.is_contiguous();
  return same_strides(tensor.sizes(), grad.strides(), tensor.strides()) &&
         grad.storage().layout() == tensor.storage().layout();
}

Tensor empty_gradient(const Tensor& tensor) {
  return lends_strides(tensor) ? Tensor::empty_like(tensor)
                               : Tensor::empty(tensor.sizes(), tensor.dtype(), tensor.device());
}

Tensor conform(Tensor grad, const Node::Output& output, const Node& source) {
  if (grad.sizes() != output.sizes) {
    if (!broadcasts_to(output.sizes, grad.sizes())) {
      fail(source.name(), " returned an invalid gradient: expected the shape ", output.sizes, ", but got ",
           grad.sizes());
    }
    grad = ops::sum_to_size(grad, output.sizes);
  }
  if (is_complex(grad.dtype()) && !is_complex(output.dtype)) grad = ops::real(grad);
  if (grad.dtype() != output.dtype || grad.device() != output.device) grad = ops::to(grad, output.device, output.dtype);
  return grad;
}

void add_to(Tensor& total, Tensor grad) {
  if (!total.defined()) {
    total = std::move(grad);
    return;
  }
  if (!modes.grad_enabled) {
    if (!is_exclusive(total) && total.dtype() == grad.dtype()) std::swap(total, grad);
    if (is_exclusive(total)) {
      ops::add.in_place(total, grad);
      return;
    }
  }
  total = sum_of(total, grad);
}

void add_to_running_total(Tensor& total, Tensor grad) {
  if (total.defined() && total.itemsize() == 2) total = ops::to(total, total.device(), DType::Float32);
  add_to(total, std::move(grad));
}

void accumulate_grad(const Tensor& tensor, Tensor grad) {
  // Declared before the lock: freeing a tensor can run Python code.
  Tensor old;
  const auto lock = lock_politely(accumulation_mutex());
  old = grad_of(tensor);
  if (old.defined() && !modes.grad_enabled && can_absorb(old, grad)) {
    ops::add.in_place(old, grad);
  } else if (old.defined()) {
    set_grad(tensor, sum_of(old, grad));
  } else if (grad.is_sparse()) {
    set_grad(tensor, ops::clone(grad));
  } else if (is_exclusive(grad) && is_laid_out_for(grad, tensor)) {
    set_grad(tensor, grad.impl()->base ? grad.alias() : std::move(grad));
  } else {
    Tensor copy = empty_gradient(tensor);
    ops::copy.in_place(copy, grad);
    set_grad(tensor, std::move(copy));
  }
}

}  // namespace rushlight::autograd
