#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

extern const Op relu, threshold_backward;

}  // namespace rushlight::ops
