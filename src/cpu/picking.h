// The loops behind every operator that takes an index. Those that write check all indices first.
#pragma once

#include "ops/picking.h"

namespace rushlight::cpu {

/// Copies the picked elements of `input` to `out`.
void read_picked(const Tensor& out, const Tensor& input, const ops::Picking& picking);

// `values` have the target's dtype, and broadcast to the picked shape or have it as a corner. An element that is
// picked more than once gets its values in order, at any thread count. A target that `is_new` is dropped on an error,
// so each index is only checked as it is used.
void write_picked(const Tensor& target, const ops::Picking& picking, const Tensor& values, bool is_new = false);
void add_to_picked(const Tensor& target, const ops::Picking& picking, const Tensor& values, Scalar scale = 1,
                   bool is_new = false);

/// The extremes keep NaN.
enum class Combination : uint8_t { Product, Greatest, Least };
void combine_with_picked(const Tensor& target, const ops::Picking& picking, const Tensor& values, Combination how);

}  // namespace rushlight::cpu
