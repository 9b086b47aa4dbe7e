#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

extern const Op sort, argsort, topk, kthvalue;

}  // namespace rushlight::ops
