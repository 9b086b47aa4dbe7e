"""The Adam optimizer."""

from __future__ import annotations

from typing import Any

from rushlight import _C
from rushlight._C import Tensor
from rushlight.optim._fused import FusedOptimizer, as_real, check_betas, check_not_negative, state_number
from rushlight.optim.optimizer import ParamsT

__all__ = ["Adam"]


class Adam(FusedOptimizer):
    """Steps along a moving average of the gradient, divided by the root of a moving average of its square.

    `betas` are the two averages' rates of decay. `amsgrad` divides by the largest such root so far. `weight_decay`
    joins the gradient, or with `decoupled_weight_decay` shrinks the parameter directly. With `capturable` or `fused`,
    steps on a GPU are counted there, so that a CUDA graph can hold them.
    """

    _CAN_CAPTURE = True

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float | Tensor, float | Tensor] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        check_not_negative(lr=lr, eps=eps, weight_decay=weight_decay)
        check_betas(betas)
        defaults = {
            "lr": lr,
            "betas": tuple(betas),
            "eps": eps,
            "weight_decay": weight_decay,
            "amsgrad": amsgrad,
            "maximize": maximize,
            "foreach": foreach,
            "capturable": capturable,
            "differentiable": differentiable,
            "fused": fused,
            "decoupled_weight_decay": decoupled_weight_decay,
        }
        super().__init__(params, defaults)

    def _update(self, group: dict[str, Any], params: list[Tensor], grads: list[Any]) -> None:
        self._refuse_sparse(grads)
        has_peaks, counts_on_gpu = group["amsgrad"], group["capturable"] or group["fused"]
        means, squares, peaks, steps = [], [], [], []
        for param in params:
            if not (state := self.state[param]):
                averages = ("exp_avg", "exp_avg_sq", "max_exp_avg_sq") if has_peaks else ("exp_avg", "exp_avg_sq")
                state.update({"step": state_number(0)} | {name: _C.ops.zeros_like(param) for name in averages})
            if counts_on_gpu and param.is_cuda:
                state["step"] = state["step"].to(param.device, _C.float32)
            means.append(state["exp_avg"])
            squares.append(state["exp_avg_sq"])
            steps.append(state["step"])
            if has_peaks:
                peaks.append(state["max_exp_avg_sq"])
        if any(map(Tensor.is_complex, params)):
            params, grads, means, squares, peaks = map(as_real, (params, grads, means, squares, peaks))
        beta1, beta2 = group["betas"]
        _C.ops._adam_step(
            params,
            grads,
            means,
            squares,
            peaks,
            steps,
            lr=float(group["lr"]),
            beta1=float(beta1),
            beta2=float(beta2),
            eps=float(group["eps"]),
            weight_decay=float(group["weight_decay"]),
            decoupled=bool(group["decoupled_weight_decay"]),
            maximize=bool(group["maximize"]),
        )
