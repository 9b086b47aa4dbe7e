#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

/// `arange(start, end, step, dtype, device)`, and so on.
extern const Op arange, linspace, logspace, tril_indices, triu_indices, eye;

}  // namespace rushlight::ops
