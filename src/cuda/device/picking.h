#pragma once

#include "cuda/device/faults.h"

namespace rushlight::cuda {

/// Turns the entries of one index into offsets.
struct Ruler {
  int64_t size;
  int64_t step;
  int32_t dim;
  FaultKind fault;
  bool wraps;
};

}  // namespace rushlight::cuda
