// Copies of tensors between devices.
#pragma once

#include "cuda/runtime/memory.h"

namespace rushlight::cuda {

/// Copies between any two devices, of which at least one is a GPU. `from` is broadcast and converted.
void transfer(const Tensor& to, const Tensor& from, Transfer kind = Transfer::Blocking);

/// A CPU tensor's present values on the current device. A graph that is being captured keeps those very values.
Tensor snapshot_on_device(const Tensor& tensor);

}  // namespace rushlight::cuda
