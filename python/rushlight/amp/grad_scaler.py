"""Loss scaling, for training in float16."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from rushlight import _C
from rushlight._C import Tensor, ops
from rushlight._gpu import device_count

if TYPE_CHECKING:
    from rushlight.optim import Optimizer

__all__ = ["GradScaler"]

_LARGEST_FLOAT32 = float.fromhex("0x1.fffffep127")


class GradScaler:
    """Multiplies the loss so that small gradients survive in float16, and skips the steps in which some overflow.

    The factor shrinks by `backoff_factor` after such a step, and grows by `growth_factor` after `growth_interval` good
    ones. Each iteration calls `scale(loss).backward()`, `step(optimizer)` and `update()`.
    """

    def __init__(
        self,
        device: str = "cuda",
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        if enabled and str(device).startswith("cuda") and not device_count():
            warnings.warn("GradScaler is turned off: no cuda device is available", stacklevel=2)
            enabled = False
        if enabled and not (growth_factor > 1 and backoff_factor < 1):
            raise AssertionError(
                f"expected growth_factor > 1 > backoff_factor, but got {growth_factor} and {backoff_factor}"
            )
        self._enabled, self._scale = enabled, float(init_scale)
        self._growth_factor, self._backoff_factor, self._growth_interval = (
            growth_factor,
            backoff_factor,
            growth_interval,
        )
        self._good_steps = 0
        # Since the last update, by the optimizer's id.
        self._are_finite: dict[int, bool] = {}
        self._stepped: set[int] = set()

    def _factor(self) -> Tensor:
        """A tensor, so that a 0-d float16 loss is scaled in float32."""
        return ops.full((), self._scale, dtype=_C.float32, device="cpu")

    def scale(self, outputs: Any) -> Any:
        """A tensor, or a list or tuple of them, times the current factor."""
        if not self._enabled:
            return outputs
        if isinstance(outputs, Tensor):
            return outputs * self._factor()
        if isinstance(outputs, str) or not isinstance(outputs, Iterable):
            raise ValueError(f"expected a Tensor or an iterable of them, but got {type(outputs).__name__}")
        scaled = map(self.scale, outputs)
        return type(outputs)(scaled) if isinstance(outputs, list | tuple) else scaled

    def unscale_(self, optimizer: Optimizer) -> None:
        """Divides the optimizer's gradients by the factor, so that they can be clipped. `step` does it otherwise."""
        if not self._enabled:
            return
        if id(optimizer) in self._are_finite:
            raise RuntimeError(
                "unscale_() or step() has already been called for this optimizer since the last update()"
            )
        grads = [p.grad for group in optimizer.param_groups for p in group["params"] if p.grad is not None]
        if any(grad.dtype == _C.float16 for grad in grads):
            raise ValueError("cannot unscale float16 gradients. Keep the parameters in float32, and use autocast.")
        values = [grad._values() if grad.is_sparse else grad for grad in grads]
        verdicts = [
            ops._unscale([value for value in values if value.device == device], self._factor())
            for device in dict.fromkeys(value.device for value in values)
        ]
        self._are_finite[id(optimizer)] = all(verdicts)

    def step(self, optimizer: Optimizer, *args: Any, **kwargs: Any) -> Any:
        """Calls `optimizer.step` on the unscaled gradients, unless one is infinite or NaN."""
        if not self._enabled:
            return optimizer.step(*args, **kwargs)
        if "closure" in kwargs:
            raise RuntimeError("a closure cannot be used while GradScaler is enabled")
        if id(optimizer) in self._stepped:
            raise RuntimeError("step() has already been called for this optimizer since the last update()")
        if id(optimizer) not in self._are_finite:
            self.unscale_(optimizer)
        self._stepped.add(id(optimizer))
        return optimizer.step(*args, **kwargs) if self._are_finite[id(optimizer)] else None

    def update(self, new_scale: float | Tensor | None = None) -> None:
        """Ends an iteration: adapts the factor to what the steps found, or sets it to `new_scale`."""
        if not self._enabled:
            return
        if new_scale is not None:
            self._scale = float(new_scale)
        elif not self._are_finite:
            raise AssertionError("update() needs a step() or an unscale_() since the last one")
        elif not all(self._are_finite.values()):
            self._scale, self._good_steps = self._scale * self._backoff_factor, 0
        elif self._good_steps + 1 < self._growth_interval:
            self._good_steps += 1
        else:
            grown = self._scale * self._growth_factor
            self._scale, self._good_steps = grown if grown <= _LARGEST_FLOAT32 else self._scale, 0
        self._scale = float(self._factor())
        self._are_finite.clear()
        self._stepped.clear()

    def get_scale(self) -> float:
        return self._scale if self._enabled else 1.0

    def get_growth_factor(self) -> float:
        return self._growth_factor

    def set_growth_factor(self, new_factor: float) -> None:
        self._growth_factor = new_factor

    def get_backoff_factor(self) -> float:
        return self._backoff_factor

    def set_backoff_factor(self, new_factor: float) -> None:
        self._backoff_factor = new_factor

    def get_growth_interval(self) -> int:
        return self._growth_interval

    def set_growth_interval(self, new_interval: int) -> None:
        self._growth_interval = new_interval

    def is_enabled(self) -> bool:
        return self._enabled

    def state_dict(self) -> dict[str, Any]:
        if not self._enabled:
            return {}
        return {
            "scale": self._scale,
            "growth_factor": self._growth_factor,
            "backoff_factor": self._backoff_factor,
            "growth_interval": self._growth_interval,
            "_growth_tracker": self._good_steps,
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if not self._enabled:
            return
        if not state_dict:
            raise RuntimeError("the state is empty: it may have come from a GradScaler that was turned off")
        self._scale, self._good_steps = state_dict["scale"], state_dict["_growth_tracker"]
        self._growth_factor, self._backoff_factor = state_dict["growth_factor"], state_dict["backoff_factor"]
        self._growth_interval = state_dict["growth_interval"]
