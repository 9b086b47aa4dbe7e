#pragma once

#include "core/tensor.h"

namespace rushlight::python {

/// A copy of a CPU tensor in memory that a GPU can copy while the host goes on. Raises if there is no GPU.
Tensor pinned_copy(const Tensor& tensor);

}  // namespace rushlight::python
