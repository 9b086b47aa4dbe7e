"""The Adafactor optimizer (Shazeer and Stern, 2018)."""

from __future__ import annotations

from typing import Any

from rushlight._C import Tensor, ops
from rushlight._type_info import finfo
from rushlight.optim._fused import RuleOptimizer, check_not_negative, state_number
from rushlight.optim.optimizer import ParamsT

__all__ = ["Adafactor"]


class Adafactor(RuleOptimizer):
    """Keeps the squares' averages of a matrix only by row and by column, and moves in proportion to the parameter.

    `eps` bounds the variance and the parameter's size from below, and `d` the root mean square of a move from above.
    """

    _RULE = ops._adafactor_step
    _OPTIONS = ("lr", "beta2_decay", "d", "weight_decay", "maximize")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        beta2_decay: float = -0.8,
        eps: tuple[float | None, float] = (None, 1e-3),
        d: float = 1.0,
        weight_decay: float = 0.0,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
    ) -> None:
        check_not_negative(lr=lr, eps1=eps[0] or 0, eps2=eps[1], weight_decay=weight_decay)
        if not (beta2_decay <= 0 and d >= 1):
            raise ValueError(
                f"Invalid beta2_decay or d: expected at most 0 and at least 1, but got {beta2_decay} and {d}"
            )
        super().__init__(
            params,
            {
                "lr": lr,
                "beta2_decay": beta2_decay,
                "eps": eps,
                "d": d,
                "weight_decay": weight_decay,
                "foreach": foreach,
                "maximize": maximize,
            },
        )

    def _arrays(self, group: dict[str, Any], param: Tensor) -> tuple[str, ...]:
        return ("row_var", "col_var") if param.dim() > 1 else ("variance",)

    def _first_state(self, group: dict[str, Any], param: Tensor) -> dict[str, Any]:
        if param.is_complex():
            raise RuntimeError("Adafactor does not support complex parameters")
        if param.dim() < 2:
            return super()._first_state(group, param)
        *batch, rows, columns = param.shape
        return {
            "step": state_number(0),
            "row_var": param.new_zeros((*batch, rows, 1)),
            "col_var": param.new_zeros((*batch, 1, columns)),
        }

    def _options(self, group: dict[str, Any], param: Tensor) -> dict[str, Any]:
        eps1, eps2 = group["eps"]
        return super()._options(group, param) | {"eps1": finfo(param.dtype).eps if eps1 is None else eps1, "eps2": eps2}
