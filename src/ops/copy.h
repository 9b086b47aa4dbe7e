#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

extern const Op copy, clone, to_copy, to, to_dtype, contiguous;

}  // namespace rushlight::ops
