#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

extern const Op gather, scatter, scatter_value, scatter_add, embedding;

}  // namespace rushlight::ops
