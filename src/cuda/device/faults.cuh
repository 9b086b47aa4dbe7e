#pragma once

#include "cuda/device/faults.h"

namespace rushlight::cuda {

__noinline__ inline void report(Faults faults, FaultKind kind, int64_t value = 0, int64_t size = 0, int64_t dim = 0) {
  volatile FaultRecord* record = faults.record;
  // Looked at first, as a million atomic operations across the bus would take seconds.
  if (record->state != FaultRecord::kEmpty) return;
  if (atomicCAS(&faults.record->state, FaultRecord::kEmpty, FaultRecord::kClaimed) != FaultRecord::kEmpty) return;
  record->kind = kind;
  record->culprit = faults.culprit;
  record->value = value;
  record->size = size;
  record->dim = dim;
  __threadfence_system();
  record->state = FaultRecord::kWritten;
}

}  // namespace rushlight::cuda
