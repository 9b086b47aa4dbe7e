#pragma once

#include "core/dtype.h"

namespace rushlight::cuda {

/// For each of `count` bools on the device, how many up to and including it are set.
void count_flags(int64_t* counts, const void* flags, int64_t count);

}  // namespace rushlight::cuda
