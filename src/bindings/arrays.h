// Sharing memory with NumPy.
#pragma once

#include "bindings/tensor.h"

namespace rushlight::python {

/// Answers without importing NumPy.
bool is_numpy_array(nb::handle object);
/// A tensor over the array's own memory.
Tensor share_array(nb::handle array);
/// A tensor with the values of any NumPy array or scalar, whatever its strides and byte order.
Tensor copy_of_array(nb::handle array);

}  // namespace rushlight::python
