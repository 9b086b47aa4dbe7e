"""Functions whose Python signatures an operator's signature cannot spell."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

from rushlight import _C
from rushlight._C import Tensor

__all__ = ["broadcast_tensors", "meshgrid", "split"]


def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Views of the tensors in the shape that they all broadcast to."""
    return _C.ops.broadcast_tensors(tensors)


def meshgrid(*tensors: Tensor | Sequence[Tensor], indexing: str | None = None) -> tuple[Tensor, ...]:
    """For each vector, a view of it that is repeated over the grid that all the vectors span.

    With `indexing="ij"` the dimensions are in the order of the vectors. "xy" swaps the first two.
    """
    if indexing is None:
        warnings.warn('meshgrid: pass indexing="ij" or indexing="xy". The default is "ij".', stacklevel=2)
    vectors = tensors[0] if len(tensors) == 1 and isinstance(tensors[0], list | tuple) else tensors
    return _C.ops.meshgrid(vectors, "ij" if indexing is None else indexing)  # type: ignore[arg-type]


def split(tensor: Tensor, split_size_or_sections: int | Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    """Views of consecutive pieces along `dim`: of one size but for a smaller last, or of the listed sizes."""
    return tensor.split(split_size_or_sections, dim)
