"""Stochastic gradient descent."""

from __future__ import annotations

from typing import Any

from rushlight import _C
from rushlight._C import Tensor
from rushlight.optim._fused import FusedOptimizer, check_not_negative
from rushlight.optim.optimizer import ParamsT

__all__ = ["SGD"]


class SGD(FusedOptimizer):
    """Gradient descent, optionally with momentum.

    With `g = grad + weight_decay * param`, the momentum buffer starts as the first `g` and then becomes
    `momentum * buffer + (1 - dampening) * g`. A step subtracts `lr` times the buffer, or with `nesterov` `lr` times
    `g + momentum * buffer`.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float | Tensor = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        check_not_negative(lr=lr, momentum=momentum, weight_decay=weight_decay)
        if nesterov and (momentum == 0 or dampening != 0):
            raise ValueError(f"nesterov needs a momentum and no dampening, but got {momentum} and {dampening}")
        defaults = {
            "lr": lr,
            "momentum": momentum,
            "dampening": dampening,
            "weight_decay": weight_decay,
            "nesterov": nesterov,
            "maximize": maximize,
            "foreach": foreach,
            "differentiable": differentiable,
            "fused": fused,
        }
        super().__init__(params, defaults)

    def _update(self, group: dict[str, Any], params: list[Tensor], grads: list[Any]) -> None:
        buffers = [self.state[param].get("momentum_buffer") for param in params] if group["momentum"] != 0 else []
        fresh = [position for position, buffer in enumerate(buffers) if buffer is None]
        for position in fresh:
            buffers[position] = _C.ops.empty_like(params[position])
        _C.ops._sgd_step(
            params,
            grads,
            buffers,
            fresh,
            lr=float(group["lr"]),
            momentum=float(group["momentum"]),
            dampening=float(group["dampening"]),
            weight_decay=float(group["weight_decay"]),
            nesterov=bool(group["nesterov"]),
            maximize=bool(group["maximize"]),
        )
        # Only now: had the operator raised, these would hold no values.
        for position in fresh:
            self.state[params[position]]["momentum_buffer"] = buffers[position]
