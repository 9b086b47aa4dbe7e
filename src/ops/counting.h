#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

extern const Op tally;

}  // namespace rushlight::ops
