"""The Muon optimizer (Jordan and others, 2024)."""

from __future__ import annotations

from typing import Any

from rushlight._C import Tensor, ops
from rushlight.optim._fused import RuleOptimizer, check_not_negative
from rushlight.optim.optimizer import ParamsT

__all__ = ["Muon"]


class Muon(RuleOptimizer):
    """Moves each matrix along its momentum, made nearly orthogonal by `ns_steps` Newton-Schulz rounds in float32.

    `adjust_lr_fn`, "original" or "match_rms_adamw", says how the rate follows the matrix's shape.
    """

    _RULE = ops._muon_step
    _OPTIONS = ("lr", "weight_decay", "momentum", "nesterov", "eps", "ns_steps")
    _NUMBERS = ()

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        nesterov: bool = True,
        ns_coefficients: tuple[float, float, float] = (3.4445, -4.775, 2.0315),
        eps: float = 1e-7,
        ns_steps: int = 5,
        adjust_lr_fn: str | None = None,
    ) -> None:
        check_not_negative(lr=lr, weight_decay=weight_decay, momentum=momentum)
        super().__init__(
            params,
            {
                "lr": lr,
                "weight_decay": weight_decay,
                "momentum": momentum,
                "nesterov": nesterov,
                "ns_coefficients": ns_coefficients,
                "eps": eps,
                "ns_steps": ns_steps,
                "adjust_lr_fn": adjust_lr_fn,
            },
        )

    def _arrays(self, group: dict[str, Any], param: Tensor) -> tuple[str, ...]:
        return ("momentum_buffer",)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        super().add_param_group(param_group)
        if param_group["adjust_lr_fn"] not in (None, "original", "match_rms_adamw"):
            raise ValueError(
                f"adjust_lr_fn must be 'original' or 'match_rms_adamw', not {param_group['adjust_lr_fn']!r}"
            )
        for param in param_group["params"]:
            if param.dim() != 2 or param.is_complex():
                raise ValueError(f"Muon only takes real matrices, but got {param.dtype} of shape {list(param.shape)}")

    def _options(self, group: dict[str, Any], param: Tensor) -> dict[str, Any]:
        rows, columns = param.shape
        matches_adamw = group["adjust_lr_fn"] == "match_rms_adamw"
        adjustment = 0.2 * max(rows, columns) ** 0.5 if matches_adamw else max(1, rows / max(columns, 1)) ** 0.5
        coefficients = dict(zip("abc", group["ns_coefficients"], strict=True))
        return super()._options(group, param) | coefficients | {"adjustment": adjustment}
