// What traced graphs need beyond the operators that programs call.
#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

extern const Op size_of, positions_in, check_unchanged;

}  // namespace rushlight::ops
