// Moving elements between any two dtypes and any two sets of strides, on the current device.
#pragma once

#include "cuda/loop.h"

namespace rushlight::cuda {

/// Broadcasts and converts `from` into `to`, which must not overlap it. A real target gets a complex number's real
/// part, but a bool tells whether either part is set.
void copy_strided(Ints shape, const Strided& to, const Strided& from);
void copy_elements(const Tensor& to, const Tensor& from);

void fill_strided(const Strided& to, Scalar value);
void fill_elements(const Tensor& to, Scalar value);

/// Copies a storage's bytes from the hidden order to the plain one.
void undo_layout(std::byte* to, const std::byte* from, int64_t bytes, Layout layout);

/// The dtype in which elements of this size are moved, so that those of one size share their kernels.
DType bits_dtype(int64_t itemsize);
inline Strided as_bits(const Strided& strided) {
  return {strided.data, strided.sizes, strided.strides, bits_dtype(itemsize(strided.dtype))};
}
/// A number as an element of `dtype`, in the type of `bits_dtype`.
Input number_as_bits(Scalar number, DType dtype);

}  // namespace rushlight::cuda
