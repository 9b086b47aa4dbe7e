#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

extern const Op split, split_with_sizes, chunk, unbind;

}  // namespace rushlight::ops
