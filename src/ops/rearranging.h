#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

extern const Op flip, roll, repeat, repeat_positions, tril, triu;

/// The result of `repeat` with each dimension split in two: the copies, then the input's own size.
Dims copies_and_sizes(Ints input_sizes, Ints repeats);

}  // namespace rushlight::ops
