// Sharing memory through DLPack.
#pragma once

#include "bindings/tensor.h"

namespace rushlight::python {

bool has_dlpack(nb::handle object);
/// A tensor over the memory of a DLPack capsule, or of an object that has `__dlpack__`.
Tensor share_dlpack(nb::handle source);

}  // namespace rushlight::python
