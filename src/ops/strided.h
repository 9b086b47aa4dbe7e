#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

extern const Op as_strided, strided_add;

}  // namespace rushlight::ops
