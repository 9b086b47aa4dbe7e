// Reading a tensor's values from a Python number, or from nested sequences of numbers.
#pragma once

#include <optional>

#include "bindings/tensor.h"

namespace rushlight::python {

/// A new CPU tensor. NumPy arrays may stand for inner sequences, and tensors of one element for numbers. Without a
/// `dtype`, it has the promotion of the elements' own.
Tensor read_nested(nb::handle data, std::optional<DType> dtype);

}  // namespace rushlight::python
