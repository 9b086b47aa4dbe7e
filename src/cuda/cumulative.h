#pragma once

#include "core/dtype.h"

namespace rushlight::cuda {

/// The running sums along the rows of a dense matrix on the device: doubles of floats, and otherwise int64.
void sum_along_rows(void* sums, const void* elements, DType dtype, int64_t rows, int64_t length);

}  // namespace rushlight::cuda
