"""The activation functions."""

from __future__ import annotations

from rushlight._C import Tensor, ops

__all__ = ["relu", "relu_", "sigmoid", "tanh"]

relu_ = ops.relu_
sigmoid = ops.sigmoid
tanh = ops.tanh


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """max(input, 0)."""
    return ops.relu_(input) if inplace else ops.relu(input)
