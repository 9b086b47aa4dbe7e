"""A model's parameters as one vector."""

from __future__ import annotations

from collections.abc import Iterable

from rushlight._C import Tensor, ops

__all__ = ["parameters_to_vector", "vector_to_parameters"]


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """All of the elements, end to end, in a new tensor."""
    # Flattening a copy leaves a convolution's weight in its own layout.
    return ops.cat([parameter.clone().reshape(-1) for parameter in parameters])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Makes each parameter share the memory of its stretch of `vec`."""
    if not isinstance(vec, Tensor):
        raise TypeError(f"vec must be a Tensor, not {type(vec).__name__}")
    start = 0
    for parameter in parameters:
        parameter.data = vec.detach().narrow(0, start, parameter.numel()).view(parameter.shape)
        start += parameter.numel()
