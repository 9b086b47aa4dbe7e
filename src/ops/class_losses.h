#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

extern const Op pick_targets, place_targets;

}  // namespace rushlight::ops
