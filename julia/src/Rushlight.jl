"""
Rushlight's tensors, operators and gradients, through its C API.

`Tensor(array)` and `Array(tensor)` keep each element's indices. Operators are PyTorch's, so they count dimensions and
indices from 0.
"""
module Rushlight

using Libdl

export Tensor, RushlightError, ops, item, backward!, grad, zero_grad!, no_grad, requires_grad, requires_grad!

include("library.jl")
include("tensors.jl")
include("operators.jl")
include("gradients.jl")

end
