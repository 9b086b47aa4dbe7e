"""Softmax and its relatives."""

from __future__ import annotations

import warnings

from rushlight import _C
from rushlight._C import Tensor, ops

__all__ = ["log_softmax", "softmax", "softmin"]


def _implied_dim(name: str, input: Tensor, stacklevel: int) -> int:
    warnings.warn(f"Implicit dimension choice for {name} is deprecated: pass dim.", stacklevel=stacklevel)
    return 0 if input.dim() in (0, 1, 3) else 1


def softmax(input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: _C.dtype | None = None) -> Tensor:
    """`exp(input)`, scaled to sum to 1 along `dim`. With `dtype`, the input is converted first."""
    return ops.softmax(input, _implied_dim("softmax", input, _stacklevel) if dim is None else dim, dtype)


def softmin(input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: _C.dtype | None = None) -> Tensor:
    """The softmax of `-input`."""
    return ops.softmax(-input, _implied_dim("softmin", input, _stacklevel) if dim is None else dim, dtype)


def log_softmax(input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: _C.dtype | None = None) -> Tensor:
    """The logarithm of `softmax`, accurate even where that rounds to 0."""
    return ops.log_softmax(input, _implied_dim("log_softmax", input, _stacklevel) if dim is None else dim, dtype)
