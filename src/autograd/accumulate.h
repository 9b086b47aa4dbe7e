// Adding gradients up without copying more than is needed.
#pragma once

#include "dispatch/node.h"

namespace rushlight::autograd {

/// Whether the caller's handle is the only way to reach the tensor's memory, and covers all of it.
bool is_exclusive(const Tensor& tensor);

/// Whether `grad` has the strides and the hidden layout that `tensor.grad` should have.
bool is_laid_out_for(const Tensor& grad, const Tensor& tensor);
/// An uninitialised tensor that has those.
Tensor empty_gradient(const Tensor& tensor);

/// Brings a gradient back to the shape and dtype of the output that it belongs to. `source` made it.
Tensor conform(Tensor grad, const Node::Output& output, const Node& source);

/// `total += grad`, where `total` may be undefined or wider. It reuses either's memory if nothing else can see it.
void add_to(Tensor& total, Tensor grad);

/// As `add_to`, for a total that will get more terms. A 16-bit total becomes float32, so that it is rounded once, by
/// `conform`, and does not stall when it has outgrown its terms.
void add_to_running_total(Tensor& total, Tensor grad);

/// `tensor.grad += grad`. The first gradient is adopted if nothing else can see it and it is laid out as the tensor is.
void accumulate_grad(const Tensor& tensor, Tensor grad);

}  // namespace rushlight::autograd
