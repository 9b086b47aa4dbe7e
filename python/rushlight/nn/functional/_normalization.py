"""The normalization functions."""

from __future__ import annotations

from rushlight._C import Tensor, ops

__all__ = ["batch_norm"]


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Standardizes each channel of a `[batch, channels, ...]` input, then applies `weight` and `bias`.

    In training the batch gives the mean and the variance, and the running ones, if any, move toward them by `momentum`
    (toward the unbiased variance). Otherwise the running ones are used.
    """
    return ops.batch_norm(input, running_mean, running_var, weight, bias, training, momentum, eps)
