"""Functions whose Python signatures an operator's signature cannot spell."""

from __future__ import annotations

import operator
import warnings
from collections.abc import Sequence
from types import EllipsisType
from typing import Any, overload

from rushlight import _C
from rushlight._C import Size, Tensor

__all__ = [
    "atleast_1d",
    "atleast_2d",
    "atleast_3d",
    "block_diag",
    "broadcast_shapes",
    "broadcast_tensors",
    "cartesian_prod",
    "einsum",
    "meshgrid",
    "split",
    "tensordot",
]

_SUBSCRIPTS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"


def _unpacked(arguments: Sequence[Any]) -> Sequence[Any]:
    """Arguments that may be given one by one, or as one list."""
    return arguments[0] if len(arguments) == 1 and isinstance(arguments[0], list | tuple) else arguments


def _atleast(tensors: Sequence[Any], rank: int) -> Tensor | tuple[Tensor, ...]:
    raised = _C.ops._atleast(_unpacked(tensors), rank)
    return raised[0] if len(tensors) == 1 and isinstance(tensors[0], Tensor) else raised


@overload
def atleast_1d(tensor: Tensor, /) -> Tensor: ...  # type: ignore[overload-overlap]
@overload
def atleast_1d(*tensors: Tensor | Sequence[Tensor]) -> tuple[Tensor, ...]: ...
def atleast_1d(*tensors: Tensor | Sequence[Tensor]) -> Tensor | tuple[Tensor, ...]:
    """Each tensor, with a 0-d one viewed as a vector."""
    return _atleast(tensors, 1)


@overload
def atleast_2d(tensor: Tensor, /) -> Tensor: ...  # type: ignore[overload-overlap]
@overload
def atleast_2d(*tensors: Tensor | Sequence[Tensor]) -> tuple[Tensor, ...]: ...
def atleast_2d(*tensors: Tensor | Sequence[Tensor]) -> Tensor | tuple[Tensor, ...]:
    """Each tensor, with one of lower rank viewed as a matrix of one row."""
    return _atleast(tensors, 2)


@overload
def atleast_3d(tensor: Tensor, /) -> Tensor: ...  # type: ignore[overload-overlap]
@overload
def atleast_3d(*tensors: Tensor | Sequence[Tensor]) -> tuple[Tensor, ...]: ...
def atleast_3d(*tensors: Tensor | Sequence[Tensor]) -> Tensor | tuple[Tensor, ...]:
    """Each tensor, with a vector viewed in the shape `[1, n, 1]` and a matrix in `[m, n, 1]`."""
    return _atleast(tensors, 3)


def block_diag(*tensors: Tensor) -> Tensor:
    """A matrix with the given ones along its diagonal, and zeros elsewhere. A vector counts as one row."""
    return _C.ops.block_diag(tensors)


def broadcast_shapes(*shapes: int | Sequence[int]) -> Size:
    """The shape that tensors of these shapes broadcast to."""
    if any(size < 0 for shape in shapes for size in (shape if isinstance(shape, Sequence) else [shape])):
        raise ValueError(f"broadcast_shapes: sizes cannot be negative, but got {shapes}")
    return broadcast_tensors(*(_C.ops.empty(shape, device="meta") for shape in ((), *shapes)))[0].shape


def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Views of the tensors in the shape that they all broadcast to."""
    return _C.ops.broadcast_tensors(tensors)


def cartesian_prod(*tensors: Tensor) -> Tensor:
    """Each choice of one element from each vector, as a row, in the order of `itertools.product`."""
    return _C.ops.cartesian_prod(tensors)


def _spelled(sublist: Sequence[int | EllipsisType]) -> str:
    if not all(label is ... or 0 <= operator.index(label) < len(_SUBSCRIPTS) for label in sublist):
        raise ValueError(f"einsum: subscripts must be from 0 to {len(_SUBSCRIPTS) - 1}, but got {sublist}")
    return "".join("..." if isinstance(label, EllipsisType) else _SUBSCRIPTS[label] for label in sublist)


def einsum(*args: Any) -> Tensor:
    """The product of the operands, summed over each subscript that the output lacks.

    `einsum("bij,jk->bik", x, w)` names each dimension with a letter, and `...` stands for any others. Without `->`,
    the output has the ellipsis and then, in alphabetical order, the letters that appear once. A letter that an operand
    repeats takes its diagonal, and sizes of 1 broadcast. `einsum(x, [0, 1, 2], w, [2, 3], [0, 1, 3])` says the same
    with numbers. Three or more operands are multiplied in an order that keeps the intermediate results small.
    """
    if len(args) < 2:
        raise ValueError("einsum: expected an equation and an operand, or an operand and its subscripts")
    if not isinstance(args[0], Tensor):
        return _C.ops.einsum(args[0], _unpacked(args[1:]))
    equation = ",".join(map(_spelled, args[1::2]))
    if len(args) % 2 == 1:
        equation += f"->{_spelled(args[-1])}"
    return _C.ops.einsum(equation, args[:-1:2])


def meshgrid(*tensors: Tensor | Sequence[Tensor], indexing: str | None = None) -> tuple[Tensor, ...]:
    """For each vector, a view of it that is repeated over the grid that all the vectors span.

    With `indexing="ij"` the dimensions are in the order of the vectors. "xy" swaps the first two.
    """
    if indexing is None:
        warnings.warn('meshgrid: pass indexing="ij" or indexing="xy". The default is "ij".', stacklevel=2)
    return _C.ops.meshgrid(_unpacked(tensors), "ij" if indexing is None else indexing)


def split(tensor: Tensor, split_size_or_sections: int | Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    """Views of consecutive pieces along `dim`: of one size but for a smaller last, or of the listed sizes."""
    return tensor.split(split_size_or_sections, dim)


def tensordot(
    a: Tensor, b: Tensor, dims: int | Sequence[Sequence[int]] | Tensor = 2, out: Tensor | None = None
) -> Tensor:
    """The product of `a` and `b`, summed over pairs of their dimensions.

    `dims` lists the dimensions of each. A number stands for so many of `a`'s last and `b`'s first.
    """
    pairs: Any = dims
    if isinstance(dims, Tensor):
        pairs = dims.item() if dims.numel() == 1 else dims.tolist()
    if isinstance(pairs, int):
        if not 0 <= pairs <= min(a.dim(), b.dim()):
            raise RuntimeError(
                f"tensordot: cannot sum {pairs} dimensions of the shapes {list(a.shape)} and {list(b.shape)}"
            )
        pairs = tuple(range(-pairs, 0)), tuple(range(pairs))
    if not isinstance(pairs, list | tuple) or len(pairs) != 2:
        raise RuntimeError(f"tensordot: expected dims to be a number or two lists of dimensions, but got {dims}")
    return _C.ops.tensordot(a, b, pairs[0], pairs[1], out=out)
