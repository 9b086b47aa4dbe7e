// The loops behind every operator that takes an index. One that is out of bounds touches nothing, and raises when the
// host next waits for the device.
#pragma once

#include "dispatch/op.h"
#include "ops/picking.h"

namespace rushlight::cuda {

/// Copies the picked elements of `input` to the launch's result.
void read_picked(const Launch& launch, const Tensor& input, const ops::Picking& picking);

// `values` have the target's dtype, and broadcast to the picked shape or have it as a corner.

/// Of several values for one element, any may stay, and with `use_deterministic_algorithms` the last does. They may
/// also be a number.
void write_picked(const Op& op, const Tensor& target, const ops::Picking& picking, const Value& values);

enum class Combination : uint8_t { Sum, Product, Greatest, Least };

struct Combining {
  Combination how = Combination::Sum;
  Scalar factor = 1;
  /// Whether floats must meet in a fixed order even without `use_deterministic_algorithms`. That takes a sort.
  bool is_ordered = false;
};
/// For real dtypes.
void combine_with_picked(const Op& op, const Tensor& target, const ops::Picking& picking, const Tensor& values,
                         Combining combining);

}  // namespace rushlight::cuda
