#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

/// Their `pad` lists what to add before and after each dimension, from the last one backward. Negative amounts crop.
extern const Op constant_pad, repeating_pad, pad;

/// A stretch of a padded dimension that repeats the input from `origin` on, moving by a `step` of 1, 0 or -1.
struct PadStretch {
  int64_t start;
  int64_t length;
  int64_t origin;
  int64_t step;
};

/// The stretches that make up a dimension after padding in a mode other than 'constant'. None is empty.
SmallVector<PadStretch, 3> pad_stretches(int64_t size, int64_t before, int64_t after, std::string_view mode);

}  // namespace rushlight::ops
