#pragma once

#include "dispatch/op.h"

namespace rushlight {

/// Checks the arguments, allocates the results, runs the kernel and records the call for autograd.
Tensors call(const Op& op, Args args);

/// As `call`, with the result written to the first argument.
void call_in_place(const Op& op, Args args);

/// As `call`, with the results written to `outs`, which are resized if need be. This is never recorded.
void call_out(const Op& op, Args args, TensorList outs);

}  // namespace rushlight
