// Errors that only a kernel can see, such as an index out of bounds. They leave the device usable.
#pragma once

#include "cuda/device/faults.h"

namespace rushlight {
class Op;
}

namespace rushlight::cuda {

/// Where a kernel of this operator reports.
Faults faults_of(const Op& op);

/// Null until `faults_of` has been called.
FaultRecord* fault_record();

/// Raises what a kernel has reported since the last call, if anything. Call it after waiting for a device.
void raise_pending_fault();

}  // namespace rushlight::cuda
