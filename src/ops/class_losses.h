#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

extern const Op nll_loss, cross_entropy, pick_targets, place_targets;

}  // namespace rushlight::ops
