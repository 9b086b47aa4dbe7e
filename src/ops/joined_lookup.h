#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

/// `_joined_lookup(Tensor[] sources, Tensor?[] indices, int[] shape, int dim, dtype dtype)`: embeddings and `cat` in
/// one.
///
/// The contiguous result has a row for each position in the dimensions before `dim`. Each source gives every row an
/// equal share of its own elements in row-major order or, if it has indices, of the rows of it that they name.
extern const Op joined_lookup;

}  // namespace rushlight::ops
