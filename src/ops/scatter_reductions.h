#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

/// These relate to a product and to the extremes as `scatter_add` does to a sum.
extern const Op scatter_prod, scatter_amax, scatter_amin;
extern const Op scatter_reduce;

}  // namespace rushlight::ops
