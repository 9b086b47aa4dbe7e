// A tensor's place in the autograd graph.
//
// A view shares memory with its base, so a write to either changes what both were computed from. A write through a
// view gives the base a new history, and every view re-derives its own from the base the next time that it is asked.
#pragma once

#include "dispatch/node.h"

namespace rushlight {

/// Where the tensor's gradient goes. Empty if it does not require one.
Edge gradient_edge(const Tensor& tensor);
/// Null for a leaf.
Ref<Node> grad_fn(const Tensor& tensor);
inline bool is_leaf(const Tensor& tensor) { return !grad_fn(tensor); }
/// The node that the tensor holds now, without bringing it up to date. May be null.
Node* current_node(const Tensor& tensor);

/// Makes `edge` the origin of the tensor's values.
void set_history(const Tensor& tensor, Edge edge);
/// Records that `view` is an alias of `input`. Call it before giving the view a history.
void link_view(const Tensor& view, const Tensor& input);
/// Raises if autograd could not follow a recorded in-place write to `target`.
void check_write_is_recordable(const Tensor& target);
/// Records that `target` was overwritten with the values that come from `edge`.
void record_write(const Tensor& target, Edge edge);

void set_requires_grad(const Tensor& tensor, bool requires_grad);
void detach_in_place(const Tensor& tensor);
/// `tensor.data`: the same memory with no history and a version of its own.
Tensor data_of(const Tensor& tensor);
/// `tensor.data = source`.
void set_data(const Tensor& tensor, const Tensor& source);

/// `tensor.grad`, which may be undefined.
Tensor grad_of(const Tensor& tensor);
void set_grad(const Tensor& tensor, Tensor grad);
void retain_grad(const Tensor& tensor);
bool retains_grad(const Tensor& tensor);

}  // namespace rushlight
