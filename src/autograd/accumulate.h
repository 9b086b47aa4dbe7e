// Adding gradients up without copying more than is needed.
#pragma once

#include "dispatch/node.h"

namespace rushlight::autograd {

/// Brings a gradient back to the shape and dtype of the output that it belongs to. `source` made it.
Tensor conform(Tensor grad, const Node::Output& output, const Node& source);

/// `total += grad`, where `total` may be undefined. It reuses the memory of either if nothing else can see it.
void add_to(Tensor& total, Tensor grad);

/// `tensor.grad += grad`. The first gradient is adopted if nothing else can see it and it is laid out as the tensor is.
void accumulate_grad(const Tensor& tensor, Tensor grad);

}  // namespace rushlight::autograd
