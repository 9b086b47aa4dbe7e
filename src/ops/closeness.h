#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

extern const Op equal, allclose;

}  // namespace rushlight::ops
