// What makes a write to an existing tensor safe.
#pragma once

#include "dispatch/op.h"

namespace rushlight {

/// Call it before a kernel writes to the tensor, as one that raises may have changed some elements already. It moves
/// the version on, and raises if the memory is read-only. Work that was put off and needs the old values runs first,
/// unless it is that of `writer`.
void announce_write(const Tensor& target, const Debt* writer = nullptr);

/// Raises if several of the tensor's elements are plainly one in memory, as after `expand`.
void check_elements_are_distinct(const Tensor& target);

/// Whether writing `target` could change elements of `input` before they are read. Reading and writing the same
/// element at the same index is safe if `is_elementwise`. Raises where PyTorch does: for two dense tensors that
/// overlap in any other way.
bool write_disturbs(const Tensor& target, const Tensor& input, bool is_elementwise);

/// A copy of the values, with no history.
Tensor private_copy(const Tensor& tensor);

/// Gives `to` the values of `from`, which has the same strides, by handing it the same memory if both storages still
/// have their hidden layout. Each tensor fills its storage, and only one of the two may be written from then on.
void share_hidden_memory(const Tensor& to, const Tensor& from);

}  // namespace rushlight
