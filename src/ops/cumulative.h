#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

extern const Op cumsum, running_sum;

}  // namespace rushlight::ops
