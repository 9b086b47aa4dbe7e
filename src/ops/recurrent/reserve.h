#pragma once

#include "ops/recurrent/layer.h"

namespace rushlight::ops {

/// A GPU's library keeps a block of its own for the backward pass, in place of `RecurrentLayer::Gates`, which is
/// widened to hold it. Its back end sets this function, which gives that block's bytes.
inline int64_t (*gpu_reserve_bytes)(const RecurrentLayer&) = nullptr;

}  // namespace rushlight::ops
