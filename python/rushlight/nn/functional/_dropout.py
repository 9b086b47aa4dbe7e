"""The dropout functions."""

from __future__ import annotations

import warnings

from rushlight._C import Tensor, ops

__all__ = ["alpha_dropout", "dropout", "dropout1d", "dropout2d", "dropout3d", "feature_alpha_dropout"]


def _check_probability(p: float) -> None:
    # The operators raise RuntimeError for this, and these functions ValueError, as in PyTorch.
    if p < 0 or p > 1:
        raise ValueError(f"the dropout probability must be from 0 to 1, but got {p}")


def _drop_channels(input: Tensor, p: float, training: bool, inplace: bool, has_batch: bool) -> Tensor:
    _check_probability(p)
    batch = input if has_batch else input.unsqueeze(0)
    if inplace:
        ops.feature_dropout_(batch, p, bool(training))
        return input
    result = ops.feature_dropout(batch, p, bool(training))
    return result if has_batch else result.squeeze(0)


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """In training, zeroes each element with the probability p, and divides the others by 1 - p."""
    _check_probability(p)
    return (ops.dropout_ if inplace else ops.dropout)(input, p, bool(training))


def dropout1d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """`dropout` of whole channels, for the shape (N, C, L) or (C, L)."""
    if input.dim() not in (2, 3):
        raise RuntimeError(f"dropout1d: expected 2 or 3 dimensions, but got the shape {list(input.shape)}")
    return _drop_channels(input, p, training, inplace, has_batch=input.dim() == 3)


def dropout2d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """`dropout` of whole channels, for the shape (N, C, H, W). The channels are always dimension 1."""
    if input.dim() != 4:
        message = f"dropout2d: expected 4 dimensions, but got {input.dim()}. Dimension 1 is taken as the channels."
        warnings.warn(message, stacklevel=2)
    return _drop_channels(input, p, training, inplace, has_batch=True)


def dropout3d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """`dropout` of whole channels, for the shape (N, C, D, H, W) or (C, D, H, W)."""
    if input.dim() not in (4, 5):
        message = f"dropout3d: expected 4 or 5 dimensions, but got {input.dim()}. Dimension 0 is taken as the channels."
        warnings.warn(message, stacklevel=2)
    return _drop_channels(input, p, training, inplace, has_batch=input.dim() == 5)


def alpha_dropout(input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False) -> Tensor:
    """`dropout` that keeps the mean at 0 and the variance at 1, for networks that use `selu`."""
    _check_probability(p)
    return (ops.alpha_dropout_ if inplace else ops.alpha_dropout)(input, p, bool(training))


def feature_alpha_dropout(input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False) -> Tensor:
    """`alpha_dropout` of whole channels, which are dimension 1."""
    _check_probability(p)
    return (ops.feature_alpha_dropout_ if inplace else ops.feature_alpha_dropout)(input, p, bool(training))
