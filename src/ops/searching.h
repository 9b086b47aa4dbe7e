#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

extern const Op bisect;

}  // namespace rushlight::ops
