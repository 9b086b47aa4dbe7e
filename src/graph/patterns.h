// What the passes that fuse products and norms look for in a lowered graph.
#pragma once

#include "graph/passes.h"

namespace rushlight::graph {

/// Whether the step makes new results with this record, and this pass has not yet taken it. `index` may be -1.
bool is_free_call(const Editor& editor, int32_t index, const Op& op);

/// Whether the argument is this very number.
bool is_number(const Argument& argument, double number);

/// Whether the argument is a tensor with `id`'s dtype and device.
bool is_of_kind(const Editor& editor, const Argument& argument, Id id);
/// Whether it also has `id`'s shape.
bool is_like(const Editor& editor, const Argument& argument, Id id);

/// If the step is a free, plain sum or product (as `op` says) of `id` and another tensor, and all three are of one
/// kind, and the result has `id`'s shape: the other tensor. Otherwise `kAbsent`.
Id other_operand(const Editor& editor, int32_t index, const Op& op, Id id);

}  // namespace rushlight::graph
