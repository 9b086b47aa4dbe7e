// The arithmetic of a reduction across ranks. MPI's own has no 16-bit floats, loses NaNs and may differ between ranks.
#pragma once

#include <span>

#include "distributed/process_group.h"

namespace rushlight::distributed {

void append(std::string& out, ReduceOp op);

/// Raises unless `op` means something for `dtype`.
void check_reducible(DType dtype, ReduceOp op);

/// Reduces arrays of `result`'s length in their order, and rounds once. `result` may be one of them.
void combine(std::span<std::byte> result, std::span<const std::byte* const> terms, DType dtype, ReduceOp op);

}  // namespace rushlight::distributed
