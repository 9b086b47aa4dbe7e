"""Limits gradients in place. `foreach` picks among implementations in PyTorch, and changes no result."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable

from rushlight import _C
from rushlight._C import Tensor

__all__ = ["clip_grad_norm", "clip_grad_norm_", "clip_grad_value_", "clip_grads_with_norm_", "get_total_norm"]

_Tensors = Tensor | Iterable[Tensor]


def _listed(tensors: _Tensors) -> list[Tensor]:
    return [tensors] if isinstance(tensors, Tensor) else list(tensors)


def _gradients(parameters: _Tensors) -> list[Tensor]:
    return [grad.detach() for parameter in _listed(parameters) if (grad := parameter.grad) is not None]


def _go_together(tensors: list[Tensor]) -> bool:
    """Whether one operator can take them all."""
    return len({tensor.device for tensor in tensors}) == 1 and all(tensor.layout is _C.strided for tensor in tensors)


def get_total_norm(
    tensors: _Tensors, norm_type: float = 2.0, error_if_nonfinite: bool = False, foreach: bool | None = None
) -> Tensor:
    """The norm of all the tensors' elements, as if they were one vector."""
    norm = functools.partial(_C.ops.norm, p=float(norm_type))
    tensors = _listed(tensors)
    if float(norm_type) == 2 and _go_together(tensors):
        total = _C.ops._joint_norm(tensors)
    else:
        total = norm(_C.ops.stack([norm(tensor.detach()) for tensor in tensors])) if tensors else _C.ops.zeros(())
    if error_if_nonfinite and not math.isfinite(total.item()):
        raise RuntimeError(
            f"the total norm of order {norm_type} is non-finite ({total.item()}), so it cannot be clipped"
        )
    return total


def clip_grads_with_norm_(
    parameters: _Tensors, max_norm: float, total_norm: Tensor, foreach: bool | None = None
) -> None:
    """Scales the gradients, whose norm is `total_norm`, so that it is at most `max_norm`."""
    factor = (float(max_norm) / (total_norm.detach() + 1e-6)).clamp(max=1.0)
    if factor.is_cpu and factor.item() == 1:
        return
    grads = _gradients(parameters)
    if factor.dim() == 0 and _go_together(grads):
        _C.ops._scale_each(grads, factor.to(grads[0].device))
    else:
        for grad in grads:
            grad.mul_(factor)


def clip_grad_norm_(
    parameters: _Tensors,
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scales the gradients so that their joint norm is at most `max_norm`. Returns the norm that they had."""
    parameters = _listed(parameters)
    total = get_total_norm(_gradients(parameters), norm_type, error_if_nonfinite)
    clip_grads_with_norm_(parameters, max_norm, total)
    return total


clip_grad_norm = clip_grad_norm_  # the older name


def clip_grad_value_(parameters: _Tensors, clip_value: float, foreach: bool | None = None) -> None:
    """Clamps each element of the gradients to within `clip_value` of zero."""
    for grad in _gradients(parameters):
        grad.clamp_(-float(clip_value), float(clip_value))
