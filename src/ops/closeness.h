#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

extern const Op equal, isclose, allclose;

}  // namespace rushlight::ops
