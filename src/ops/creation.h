#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

extern const Op empty, zeros, ones, full, empty_like, zeros_like, ones_like, full_like, fill, zero;

/// Raises unless `value` is a 0-d tensor, or a number that `dtype` can hold.
void check_fill_value(const Value& value, DType dtype);

}  // namespace rushlight::ops
