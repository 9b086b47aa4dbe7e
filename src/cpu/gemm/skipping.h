// A product that skips the zeros of its left factor, which after a ReLU are about half of it.
//
// One row at a time meets a wide slice of the packed right factor that stays in the L1 cache. That takes a load for
// each multiply-add, which the processor just affords. Sums have the terms and the order that they have in tiles, so
// the data decides only how long a product takes.
#pragma once

#include "cpu/gemm/packed.h"

namespace rushlight::cpu {

/// Computes one thread's share of a product whose right factor is ready packed, if a sample of the left one has enough
/// zeros. Otherwise returns false, with nothing written.
bool try_skipping_zeros(const Product<float>& product, const ProductShare& share);

}  // namespace rushlight::cpu
