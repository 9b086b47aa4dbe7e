// Matrix products on the current stream, by cuBLASLt.
#pragma once

#include "core/dtype.h"

namespace rushlight::cuda {

/// Evenly spaced matrices. The strides are in elements.
struct Matrices {
  static Matrices dense(const void* data, int64_t rows, int64_t columns) { return {data, columns, 1, rows * columns}; }
  Matrices transposed() const { return {data, column_stride, row_stride, batch_stride}; }
  /// Whether each lies as separate rows whose elements are adjacent. The library needs that of it or of its transpose.
  bool lies_by_rows(int64_t rows, int64_t columns) const {
    return (columns == 1 || column_stride == 1) && (rows == 1 || row_stride >= columns);
  }

  const void* data;
  int64_t row_stride;
  int64_t column_stride;
  int64_t batch_stride;
};

/// `result = left @ right + bias`, for each of `count` pairs. No size is 0.
struct Product {
  DType dtype;
  int64_t count;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  Matrices left;
  Matrices right;
  Matrices result;             ///< lies by rows
  const void* bias = nullptr;  ///< one for each column
  bool accumulates = false;    ///< adds to the result, in place of a bias
};

/// Raises if it is not installed.
void load_cublas();

/// False if the library has no kernel for it.
bool try_multiply(const Product& product);

}  // namespace rushlight::cuda
