"""The loss functions.

`reduction` is "none", "mean" or "sum". The deprecated `size_average` and `reduce` override it if either is given.
"""

from __future__ import annotations

import warnings

from rushlight._C import Tensor, ops

__all__ = ["cross_entropy", "nll_loss"]


def _chosen_reduction(size_average: bool | None, reduce: bool | None, reduction: str) -> str:
    if size_average is None and reduce is None:
        return reduction
    if reduce is not None and not reduce:
        reduction = "none"
    else:
        reduction = "mean" if size_average is None or size_average else "sum"
    warnings.warn(f"size_average and reduce are deprecated: pass reduction='{reduction}'.", stacklevel=3)
    return reduction


def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Minus the log-probability that `input` gives each target's class, times that class's weight.

    `input` is (C), (N, C) or (N, C, ...), and `target` has that shape without C. The mean divides by the total weight
    of the targets that are not `ignore_index`.
    """
    return ops.nll_loss(input, target, weight, ignore_index, _chosen_reduction(size_average, reduce, reduction))


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """`nll_loss` of the `log_softmax` of the logits `input`.

    A `target` of the input's shape holds class probabilities, and the mean is then the plain one. `label_smoothing`
    is the share of each target's probability that is spread evenly over the classes.
    """
    reduction = _chosen_reduction(size_average, reduce, reduction)
    return ops.cross_entropy(input, target, weight, ignore_index, reduction, label_smoothing)
