#pragma once

#include "core/dtype.h"

namespace rushlight::cuda {

/// Some rows of what `ops::attention_dropout` gives, as a dense matrix. `seed` is an int64 on the device.
void write_dropout_factors(void* out, DType dtype, const void* seed, double p, int64_t first_row, int64_t rows,
                           int64_t columns);

}  // namespace rushlight::cuda
