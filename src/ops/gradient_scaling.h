#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

extern const Op unscale, joint_norm, scale_each;

}  // namespace rushlight::ops
