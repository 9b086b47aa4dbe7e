// Tensors and calls without values.
#pragma once

#include "core/function_ref.h"
#include "dispatch/op.h"

namespace rushlight::graph {

/// A tensor whose elements have no memory.
Tensor hollow(Ints sizes, Ints strides, DType dtype, Device device);

/// Makes a call on the meta device, which reads no values.
Tensors call_on_shapes(Args args, FunctionRef<Tensors(Args)> call);

}  // namespace rushlight::graph
