#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

extern const Op matmul, linear, affine;

}  // namespace rushlight::ops
