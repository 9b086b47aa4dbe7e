// Sharing memory with NumPy.
#pragma once

#include <optional>

#include "bindings/tensor.h"

namespace rushlight::python {

// These two answer without importing NumPy.
bool is_numpy_array(nb::handle object);
/// Nothing unless the object is a NumPy scalar of a dtype that tensors have.
std::optional<DType> numpy_scalar_dtype(nb::handle object);

/// A tensor over the array's own memory. Raises if the strides or the byte order rule that out.
Tensor share_array(nb::handle array);
/// The same, or an undefined tensor if the memory is read-only or cannot be shared.
Tensor try_share_array(nb::handle array);
/// The values of any NumPy array or scalar, only to be read at once: they are shared if they can be.
Tensor read_array(nb::handle array);
/// A tensor with the values of any NumPy array or scalar, whatever its strides and byte order.
Tensor copy_of_array(nb::handle array);

/// A 1-d tensor over the bytes of any object that has the buffer protocol. A `count` of -1 takes all that remain.
Tensor share_buffer(nb::handle buffer, DType dtype, int64_t count = -1, int64_t offset = 0);

}  // namespace rushlight::python
