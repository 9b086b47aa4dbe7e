// What the records of linear algebra share: checks on batches of matrices, and results in LAPACK's layout.
#pragma once

#include <algorithm>

#include "ops/views.h"

namespace rushlight::ops {

// In these checks, `name` is the parameter's.
/// Raises unless there are at least two dimensions.
void check_matrices(const Tensor& tensor, const char* name = "A");
void check_square(const Tensor& tensor, const char* name = "A");
/// Raises unless the dtype is one of LAPACK's: floating or complex, in single or double precision.
void check_lapack_dtype(const Tensor& tensor, const char* name = "A");
void check_same_dtype(const Tensor& a, const char* a_name, const Tensor& b, const char* b_name);

/// The dimensions before the last two.
inline Ints batch_of(const Tensor& matrices) { return matrices.sizes().first(matrices.dim() - 2); }
/// The batch that those of two tensors broadcast to.
Dims common_batch(const Tensor& a, const Tensor& b);
/// `batch`, followed by `last`.
Dims with_batch(Ints batch, Ints last);

inline int64_t shorter_side(const Tensor& matrices) { return std::min(matrices.size(-2), matrices.size(-1)); }

/// Dense strides with the last two dimensions swapped.
Dims column_major_strides(Ints sizes);
/// An uninitialised batch of column-major matrices, which is how LAPACK writes them and how PyTorch returns them.
Tensor empty_matrices(Ints batch, int64_t rows, int64_t columns, DType dtype, Device device);
/// As `empty_matrices`, with the shape, dtype and device of `model`.
Tensor empty_matrices_like(const Tensor& model);

/// The first matrix of a batch for which a routine reported a failure.
struct Failure {
  std::string where;  ///< "(Batch element 3): ", to start a message with; empty if there is no batch
  int64_t info;
};
/// Reads a tensor of LAPACK's error codes, one for each matrix. Finds nothing on the meta device.
std::optional<Failure> first_failure(const Tensor& info);

}  // namespace rushlight::ops
