// Runs a formula over operands of any dtype, strides and layout.
#pragma once

#include "dispatch/op.h"

namespace rushlight::cpu {

/// Computes `count` dense elements of one type. If bit `i` of `repeated` is set, input `i` holds one value,
/// repeated to fill a vector, and as float32 if the type is a 16-bit float. The output may be one of the inputs.
using BlockFunction = void (*)(const void* const* inputs, uint32_t repeated, void* output, int64_t count);

struct BlockFunctions {
  BlockFunction float32 = nullptr;
  BlockFunction float64 = nullptr;
  BlockFunction int64 = nullptr;
  /// Optional, for operands that fit them.
  BlockFunction int32 = nullptr;
  BlockFunction int16 = nullptr;
  BlockFunction int8 = nullptr;
  BlockFunction uint8 = nullptr;
  BlockFunction boolean = nullptr;
  BlockFunction float16 = nullptr;
  BlockFunction bfloat16 = nullptr;
  /// The work for one element, where an addition is 1.
  int64_t cost = 1;
  /// Optional: quicker functions for these arguments, or null.
  const BlockFunctions* (*shortcut)(Args args) = nullptr;
};

void implement_pointwise(const Op& op, const BlockFunctions& functions);
/// Adds the functions for complex64 and complex128 to an operator, before or after it gets its real ones.
void implement_complex_pointwise(const Op& op, BlockFunction narrow, BlockFunction wide, int64_t cost);

}  // namespace rushlight::cpu
