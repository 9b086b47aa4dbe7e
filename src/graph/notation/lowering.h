// Runs a kernel in index notation as ordinary operators, which makes it differentiable and lets `compile` fuse it.
#pragma once

#include "graph/notation/ranges.h"

namespace rushlight::graph::notation {

/// Takes one argument for each parameter, and returns the outputs. They are new, contiguous tensors.
Tensors evaluate(const Definition& definition, const std::vector<Quantity>& arguments);

}  // namespace rushlight::graph::notation
