#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

extern const Op sort, argsort, topk, kthvalue, row_order;

}  // namespace rushlight::ops
