"""What `compile` returns."""

from __future__ import annotations

import functools
import os
import weakref
from collections.abc import Callable
from typing import Any, ClassVar, Self

from rushlight import _C
from rushlight.nn.modules.module import Module

_all_plans: weakref.WeakSet[Plans] = weakref.WeakSet()

os.register_at_fork(before=_C._before_fork, after_in_parent=_C._after_fork, after_in_child=_C._after_fork)


class Plans:
    """The graphs of one compiled function. A copy starts without any."""

    are_suspended: ClassVar[bool] = False

    def __init__(self, fullgraph: bool, is_eager: bool = False) -> None:
        self._settings = (fullgraph, is_eager)
        self.native = _C._Compiled(bool(fullgraph))
        self._call: Callable[..., Any] = _C._call_eagerly if is_eager else self.native.call
        _all_plans.add(self)

    def call(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return (_C._call_eagerly if Plans.are_suspended else self._call)(function, args, kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return Plans, self._settings


def reset() -> None:
    """Frees the graphs and folded constants of every compiled function."""
    for plans in list(_all_plans):
        plans.native.clear()


def compile_function(function: Callable[..., Any], plans: Plans) -> Callable[..., Any]:
    @functools.wraps(function)
    def compiled(*args: Any, **kwargs: Any) -> Any:
        return plans.call(function, args, kwargs)

    compiled.__dict__["_compiled_plans"] = plans
    return compiled


class CompiledModule(Module):
    """Stands for the module `_orig_mod`, whose attributes it shares. State dicts have that prefix, as in PyTorch."""

    _orig_mod: Module

    def __init__(self, module: Module, plans: Plans) -> None:
        super().__init__()
        del self.__dict__["training"]
        self.__dict__["_compiled_plans"] = plans
        self._modules["_orig_mod"] = module

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._compiled_plans.call(self._orig_mod, args, kwargs)

    def train(self, mode: bool = True) -> Self:
        self._orig_mod.train(mode)
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)

    def _forwards(self, name: str) -> bool:
        return "_orig_mod" in self.__dict__.get("_modules", ()) and name != "_orig_mod" and name not in self.__dict__

    def __getattr__(self, name: str) -> Any:
        is_protocol = name.startswith("__") and name.endswith("__")
        return getattr(self._orig_mod, name) if self._forwards(name) and not is_protocol else super().__getattr__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if self._forwards(name) and not hasattr(type(self), name):
            setattr(self._orig_mod, name, value)
        else:
            super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        if self._forwards(name):
            delattr(self._orig_mod, name)
        else:
            super().__delattr__(name)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *dir(self._orig_mod)})

    def __bool__(self) -> bool:
        return bool(self._orig_mod)

    def __len__(self) -> int:
        return len(self._orig_mod)
