#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

extern const Op view, reshape, flatten, unflatten, squeeze, unsqueeze;

}  // namespace rushlight::ops
