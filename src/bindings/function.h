// Operations whose forward and backward passes are written in Python: `autograd.Function`.
#pragma once

#include "bindings/python.h"
#include "dispatch/node.h"

namespace rushlight::python {

/// The `ctx` of a custom Function's node. Null for any other node.
nb::handle function_context(const Node& node);

}  // namespace rushlight::python
