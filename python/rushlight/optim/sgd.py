"""Stochastic gradient descent."""

from __future__ import annotations

import itertools
from typing import Any

from rushlight import _C
from rushlight._C import Tensor
from rushlight.optim._fused import FusedOptimizer, as_real, check_not_negative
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
        options: dict[str, Any] = {name: float(group[name]) for name in ("lr", "momentum", "dampening", "weight_decay")}
        options.update(nesterov=bool(group["nesterov"]), maximize=bool(group["maximize"]))
        buffers = [self.state[param].get("momentum_buffer") for param in params] if group["momentum"] != 0 else []
        if all(tensor is None or tensor.layout is _C.strided for tensor in (*grads, *buffers)):
            self._update_dense(params, grads, buffers, options)
            return
        for param, grad, buffer in itertools.zip_longest(params, grads, buffers):
            if grad.layout is _C.strided and (buffer is None or buffer.layout is _C.strided):
                self._update_dense([param], [grad], [buffer] if buffers else [], options)
            elif (buffer := _C.ops._sparse_sgd_step(param, grad, buffer, **options)) is not None:
                self.state[param]["momentum_buffer"] = buffer

    def _update_dense(
        self, params: list[Tensor], grads: list[Any], buffers: list[Any], options: dict[str, Any]
    ) -> None:
        fresh = [position for position, buffer in enumerate(buffers) if buffer is None]
        for position in fresh:
            buffers[position] = _C.ops.empty_like(params[position])
        lists = [params, grads, buffers]
        if any(map(Tensor.is_complex, params)):
            lists = list(map(as_real, lists))
        _C.ops._sgd_step(lists[0], lists[1], lists[2], fresh, **options)
        # Only now: had the operator raised, these would hold no values.
        for position in fresh:
            self.state[params[position]]["momentum_buffer"] = buffers[position]
