#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

extern const Op sin, cos, tan, asin, acos, atan, atan2, hypot, sinh, cosh, asinh, acosh, atanh, erf, erfc, erfinv;

}  // namespace rushlight::ops
