"""What the optimizers that update a whole group in one operator call have in common."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight._C import Tensor
from rushlight.autograd import enable_grad
from rushlight.optim.optimizer import Optimizer


def check_not_negative(**options: float | Tensor) -> None:
    for name, value in options.items():
        if isinstance(value, Tensor) and value.numel() != 1:
            raise ValueError(f"a Tensor {name} must have one element, but has the shape {list(value.shape)}")
        if not value >= 0:
            raise ValueError(f"Invalid {name}: expected 0 or more, but got {value}")


def _refuse_unsupported(options: dict[str, Any], *names: str) -> None:
    for name in names:
        if options.get(name):
            raise NotImplementedError(f"optimizers do not support {name}=True")


class FusedOptimizer(Optimizer):
    """The options `foreach` and `fused` choose among implementations in PyTorch. Here there is one."""

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        if isinstance(param_group, dict):
            _refuse_unsupported(self.defaults | param_group, "differentiable", "capturable")
        super().add_param_group(param_group)

    def __setstate__(self, state: dict[str, Any]) -> None:
        for group in state["param_groups"]:
            # A checkpoint may say `capturable`, which only concerned the device that it was made on.
            _refuse_unsupported(group, "differentiable")
        super().__setstate__(state)
        # Older checkpoints lack the newer options.
        for group in self.param_groups:
            for option, default in self.defaults.items():
                group.setdefault(option, default)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
        for group in self.param_groups:
            params = [param for param in group["params"] if param.grad is not None]
            if params:
                self._update(group, params, [param.grad for param in params])
        return loss

    def _update(self, group: dict[str, Any], params: list[Tensor], grads: list[Any]) -> None:
        raise NotImplementedError
