#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

/// Their `pad` lists what to add before and after each dimension, from the last one backward. Negative amounts crop.
extern const Op constant_pad, pad;

}  // namespace rushlight::ops
