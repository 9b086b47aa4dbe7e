"""The pooling functions. Each takes `[batch, channels, ...]` or, without the batch, `[channels, ...]`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight._C import Tensor, ops

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "adaptive_max_pool3d",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
]

_Ints = int | Sequence[int]
_OutputSize = int | Sequence[int | None]


def _pooled_size(input: Tensor, dims: int, output_size: _OutputSize) -> list[int]:
    """One size for each pooled dimension, where None keeps the input's."""
    if not isinstance(output_size, Sequence):
        return [output_size] * dims
    if input.dim() <= len(output_size):
        raise ValueError(f"the input {list(input.shape)} has too few dimensions for the output_size {output_size}")
    return [input.shape[dim] if size is None else size for dim, size in enumerate(output_size, -len(output_size))]


def _maxima(results: tuple[Tensor, ...]) -> Tensor | tuple[Tensor, ...]:
    return results if len(results) > 1 else results[0]


def max_pool1d(
    input: Tensor,
    kernel_size: _Ints,
    stride: _Ints | None = None,
    padding: _Ints = 0,
    dilation: _Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The maximum of each window of a sequence; with `return_indices`, also its flat position in the channel."""
    return _maxima(ops.max_pool(input, 1, kernel_size, stride, padding, dilation, ceil_mode, return_indices))


def max_pool2d(
    input: Tensor,
    kernel_size: _Ints,
    stride: _Ints | None = None,
    padding: _Ints = 0,
    dilation: _Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The maximum of each window of an image; with `return_indices`, also its flat position in the channel."""
    return _maxima(ops.max_pool(input, 2, kernel_size, stride, padding, dilation, ceil_mode, return_indices))


def max_pool3d(
    input: Tensor,
    kernel_size: _Ints,
    stride: _Ints | None = None,
    padding: _Ints = 0,
    dilation: _Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The maximum of each window of a volume; with `return_indices`, also its flat position in the channel."""
    return _maxima(ops.max_pool(input, 3, kernel_size, stride, padding, dilation, ceil_mode, return_indices))


def avg_pool1d(
    input: Tensor,
    kernel_size: _Ints,
    stride: _Ints | None = None,
    padding: _Ints = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The average of each window of a sequence that is padded with zeros."""
    return ops.avg_pool(input, 1, kernel_size, stride, padding, ceil_mode, count_include_pad)


def avg_pool2d(
    input: Tensor,
    kernel_size: _Ints,
    stride: _Ints | None = None,
    padding: _Ints = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """The average of each window of an image that is padded with zeros."""
    return ops.avg_pool(input, 2, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override, out=out)


def avg_pool3d(
    input: Tensor,
    kernel_size: _Ints,
    stride: _Ints | None = None,
    padding: _Ints = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """The average of each window of a volume that is padded with zeros."""
    return ops.avg_pool(input, 3, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override, out=out)


def adaptive_max_pool1d(input: Tensor, output_size: _OutputSize, return_indices: bool = False) -> Any:
    """`max_pool1d` with windows that are chosen to give `output_size`."""
    return _maxima(ops.adaptive_max_pool(input, 1, _pooled_size(input, 1, output_size), return_indices))


def adaptive_max_pool2d(input: Tensor, output_size: _OutputSize, return_indices: bool = False) -> Any:
    """`max_pool2d` with windows that are chosen to give `output_size`."""
    return _maxima(ops.adaptive_max_pool(input, 2, _pooled_size(input, 2, output_size), return_indices))


def adaptive_max_pool3d(input: Tensor, output_size: _OutputSize, return_indices: bool = False) -> Any:
    """`max_pool3d` with windows that are chosen to give `output_size`."""
    return _maxima(ops.adaptive_max_pool(input, 3, _pooled_size(input, 3, output_size), return_indices))


def adaptive_avg_pool1d(input: Tensor, output_size: _OutputSize) -> Tensor:
    """`avg_pool1d` with windows that are chosen to give `output_size`."""
    return ops.adaptive_avg_pool(input, 1, _pooled_size(input, 1, output_size))


def adaptive_avg_pool2d(input: Tensor, output_size: _OutputSize) -> Tensor:
    """`avg_pool2d` with windows that are chosen to give `output_size`."""
    return ops.adaptive_avg_pool(input, 2, _pooled_size(input, 2, output_size))


def adaptive_avg_pool3d(input: Tensor, output_size: _OutputSize) -> Tensor:
    """`avg_pool3d` with windows that are chosen to give `output_size`."""
    return ops.adaptive_avg_pool(input, 3, _pooled_size(input, 3, output_size))
