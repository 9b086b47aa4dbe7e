// Moving elements between any two dtypes and any two sets of strides.
#pragma once

#include "cpu/loop.h"

namespace rushlight::cpu {

using Converter = void (*)(Plane to, Plane from, int64_t rows, int64_t columns);

Converter converter(DType to, DType from);

/// Broadcasts and converts `from` into `to`, which must not overlap it.
void copy_elements(const Strided& to, const Strided& from);
void copy_elements(const Tensor& to, const Tensor& from);
void fill_elements(const Tensor& to, Scalar value);

}  // namespace rushlight::cpu
