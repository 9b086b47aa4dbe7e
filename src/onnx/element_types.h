// ONNX's element types, by their numbers.
//
// A narrow type, such as int4 or float8, has no dtype here. Its values travel in a dtype that holds all of them
// exactly, and the few operators that can produce one round to it.
#pragma once

#include <optional>

#include "core/tensor.h"

namespace rushlight::onnx {

/// Nothing for strings, complex numbers and unknown types.
std::optional<DType> dtype_for(int64_t element_type);

bool is_narrow(int64_t element_type);

struct IntegerRange {
  int64_t lowest;
  int64_t highest;
};

/// For an integer type of at most 32 bits.
IntegerRange range_of(int64_t element_type);

/// Converts to a narrow type. Out of an integer type's range, integers wrap and floats give 0, as in the standard's
/// examples. A float type rounds to even, or as `round_mode` says if it has no mantissa.
Tensor to_narrow(const Tensor& input, int64_t element_type, bool saturates, std::string_view round_mode = "up");

}  // namespace rushlight::onnx
