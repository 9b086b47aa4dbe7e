#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

extern const Op diag_embed, fill_diagonal;

}  // namespace rushlight::ops
