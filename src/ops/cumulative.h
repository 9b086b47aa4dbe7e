#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

extern const Op cumsum, cummax, cummin, logcumsumexp, running_sum, running_product, recurrence;

}  // namespace rushlight::ops
