#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

extern const Op view, reshape, reshaped_copy, flatten, unflatten, squeeze, unsqueeze;

}  // namespace rushlight::ops
