"""What the optimizers whose steps are operators have in common."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight import _C
from rushlight._C import Tensor
from rushlight.autograd import enable_grad
from rushlight.optim.optimizer import Optimizer


def check_not_negative(**options: float | Tensor) -> None:
    for name, value in options.items():
        if isinstance(value, Tensor) and value.numel() != 1:
            raise ValueError(f"a Tensor {name} must have one element, but has the shape {list(value.shape)}")
        if not value >= 0:
            raise ValueError(f"Invalid {name}: expected 0 or more, but got {value}")


def check_betas(betas: tuple[float | Tensor, float | Tensor]) -> None:
    if len(betas) != 2 or not all(0 <= float(beta) < 1 for beta in betas):
        raise ValueError(f"Invalid betas: expected two numbers that are at least 0 and below 1, but got {betas}")


def state_number(value: float | Tensor) -> Tensor:
    """A count of steps or the like, as PyTorch's checkpoints hold it."""
    dtype = _C.float64 if _C.get_default_dtype() == _C.float64 else _C.float32
    return _C.ops.full((), float(value), dtype=dtype, device="cpu")


def as_real(tensors: list[Any]) -> list[Any]:
    """The two parts of a complex number are optimized as two real numbers."""
    return [_C.ops.view_as_real(x.detach()) if x is not None and x.is_complex() else x for x in tensors]


def _refuse_unsupported(options: dict[str, Any], *names: str) -> None:
    for name in names:
        if options.get(name):
            raise NotImplementedError(f"optimizers do not support {name}=True")


class FusedOptimizer(Optimizer):
    """The options `foreach` and `fused` choose among implementations in PyTorch. Here there is one."""

    # The entries of the state that `state_number` makes. Older checkpoints have Python numbers there.
    _NUMBERS: tuple[str, ...] = ("step",)
    # Whether the kernel can count steps on a GPU, which a CUDA graph needs.
    _CAN_CAPTURE = False

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        if isinstance(param_group, dict):
            _refuse_unsupported(self.defaults | param_group, "differentiable")
        super().add_param_group(param_group)
        group = self.param_groups[-1]
        if group.get("capturable") and not (self._CAN_CAPTURE and all(param.is_cuda for param in group["params"])):
            self.param_groups.pop()
            raise NotImplementedError("capturable=True is only for Adam and AdamW, with all parameters on a GPU")

    def __setstate__(self, state: dict[str, Any]) -> None:
        for group in state["param_groups"]:
            # A checkpoint may say `capturable`, which only concerned the device that it was made on.
            _refuse_unsupported(group, "differentiable")
        super().__setstate__(state)
        # Older checkpoints lack the newer options.
        for group in self.param_groups:
            for option, default in self.defaults.items():
                group.setdefault(option, default)
        for entry in self.state.values():
            for name in self._NUMBERS:
                if isinstance(entry, dict) and isinstance(entry.get(name), int | float):
                    entry[name] = state_number(entry[name])

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
        for group in self.param_groups:
            params, grads = [], []
            for param in group["params"]:
                if (grad := param.grad) is not None:
                    params.append(param)
                    grads.append(grad)
            if params:
                self._update(group, params, grads)
        return loss

    def _update(self, group: dict[str, Any], params: list[Tensor], grads: list[Any]) -> None:
        raise NotImplementedError

    def _refuse_sparse(self, grads: list[Any]) -> None:
        if {grad.layout for grad in grads} != {_C.strided}:
            message = f"{type(self).__name__} does not support sparse gradients. SGD, Adagrad and SparseAdam do."
            raise RuntimeError(message)


class RuleOptimizer(FusedOptimizer):
    """Calls one operator for each parameter, with the state and some of the options as its keywords."""

    _RULE: Callable[..., None]
    _OPTIONS: tuple[str, ...]

    def _arrays(self, group: dict[str, Any], param: Tensor) -> tuple[str, ...]:
        """The entries of the state that are not numbers. By default they start as zeros of the parameter's shape."""
        return ()

    def _first_state(self, group: dict[str, Any], param: Tensor) -> dict[str, Any]:
        return {name: state_number(0) for name in self._NUMBERS} | {
            name: _C.ops.zeros_like(param) for name in self._arrays(group, param)
        }

    def _options(self, group: dict[str, Any], param: Tensor) -> dict[str, Any]:
        options = {name: group[name] for name in self._OPTIONS}
        if "betas" in group:
            options["beta1"], options["beta2"] = group["betas"]
        return options

    def _update(self, group: dict[str, Any], params: list[Tensor], grads: list[Any]) -> None:
        self._refuse_sparse(grads)
        for param, grad in zip(params, grads, strict=True):
            self._apply(type(self)._RULE, group, param, grad)

    def _apply(self, rule: Callable[..., None], group: dict[str, Any], param: Tensor, grad: Tensor) -> None:
        state = self.state[param]
        if not state:
            state.update(self._first_state(group, param))
        names = [*self._NUMBERS, *self._arrays(group, param)]
        tensors = dict(zip(names, as_real([state[name] for name in names]), strict=True))
        options = {name: float(x) if isinstance(x, Tensor) else x for name, x in self._options(group, param).items()}
        rule(*as_real([param, grad]), **tensors, **options)
