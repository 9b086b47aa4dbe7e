#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

extern const Op count_bins;

}  // namespace rushlight::ops
