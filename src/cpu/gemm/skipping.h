// A product that skips the zeros of one factor, which after a ReLU are about half of it.
//
// One row at a time meets a wide slice of the other factor that stays in the L1 cache. That takes a load for each
// multiply-add, which the processor just affords. Sums have the terms and the order that they have in tiles, so the
// data decides only how long a product takes.
#pragma once

#include "cpu/gemm/packed.h"

namespace rushlight::cpu {

enum class SparseFactor : uint8_t { Neither, Left, Right };

/// Shares of the other factor's side should be multiples of this.
inline constexpr int64_t kSkippingWidth = 64;

/// The factor, if any, in which a sample shows enough zeros.
SparseFactor factor_worth_skipping(const Product<float>& product);

void multiply_skipping_zeros(const Product<float>& product, const ProductShare& share, SparseFactor sparse);

}  // namespace rushlight::cpu
