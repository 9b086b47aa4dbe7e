#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

extern const Op sgd_step, adam_step;

}  // namespace rushlight::ops
