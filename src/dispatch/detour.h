// How a device runs the records that it has no kernel for, and that have no composite either.
#pragma once

#include "dispatch/op.h"

namespace rushlight {

/// `detour` runs the CPU's kernel of any record on this device's tensors.
void register_detour(DeviceType device, Kernel detour);

/// The device's own kernel, or else its detour if that serves the record.
const Kernel& kernel_or_detour(const Op& op, DeviceType device);

}  // namespace rushlight
