"""Names the modules that run during a profile, and says which memory is theirs and their optimizers'.

`Module.__call__` is only wrapped while a profile needs it, so that other calls pay nothing.
"""

from __future__ import annotations

import functools
import gc
import itertools
import threading
import weakref
from collections.abc import Callable
from typing import Any

from rushlight import _C, _spans
from rushlight._C import Tensor
from rushlight.nn import Module
from rushlight.optim import Optimizer
from rushlight.profiler._memory import GRADIENT, OPTIMIZER_STATE, PARAMETER

# The collector may end a forgotten profile while this is held.
_lock = threading.RLock()
_watchers = 0
_plain_call: Any = None
# By id, as a module need not be hashable. The reference removes the entry.
_names: dict[int, tuple[str, weakref.ref[Module]]] = {}
# So that `super().step()` is no second step.
stepping: set[int] = set()


def _assign_weights(module: Module, name: str) -> None:
    for weight in (*module._parameters.values(), *module._buffers.values()):
        if isinstance(weight, Tensor):
            _C._assign_memory(weight, PARAMETER, name)


def _assign_gradient(parameter: Tensor | None) -> None:
    with _C.DisableTorchFunction():
        if isinstance(parameter, Tensor) and parameter.is_leaf and parameter.grad is not None:
            _C._assign_companion(parameter.grad, GRADIENT, parameter)


def _assign_state(optimizer: Optimizer) -> None:
    # A compiled graph's gradients had no memory yet when the backward pass handed them over.
    for group in vars(optimizer).get("param_groups", ()):
        for parameter in group.get("params", ()):
            _assign_gradient(parameter)
    # A wrapper of another optimizer may have none of its own.
    for parameter, state in list(vars(optimizer).get("state", {}).items()):
        for entry in state.values() if isinstance(parameter, Tensor) and isinstance(state, dict) else ():
            for tensor in entry if isinstance(entry, list | tuple) else (entry,):
                if isinstance(tensor, Tensor):
                    _C._assign_companion(tensor, OPTIMIZER_STATE, parameter)


def _name_tree(module: Module, name: str) -> None:
    if id(module) in _names or "_modules" not in vars(module):
        return
    key = id(module)
    _names[key] = name, weakref.ref(module, lambda _: _names.pop(key, None))
    _assign_weights(module, name)
    for parameter in module._parameters.values():
        _assign_gradient(parameter)
    for part, child in list(module._modules.items()):
        if child is not None:
            _name_tree(child, f"{name}.{part}")


def _name_model(model: Module) -> None:
    """A model has the name of its class, and a number if another has that already."""
    if (compiled := vars(model).get("_modules", {}).get("_orig_mod")) is not None:
        # What `compile` was given is a model of its own.
        _name_model(compiled)
    kind, taken = type(model).__name__, {name for name, _ in list(_names.values())}
    candidates = itertools.chain([kind], (f"{kind}#{number}" for number in itertools.count(2)))
    _name_tree(model, next(name for name in candidates if name not in taken))


def _named_call(self: Module, /, *args: Any, **kwargs: Any) -> Any:
    if id(self) not in _names:
        _name_model(self)
    name = _names.get(id(self), (type(self).__name__,))[0]
    try:
        with _spans.Span(_spans.MODULE, name):
            return _plain_call(self, *args, **kwargs)
    finally:
        # After each call, because `to`, a conversion of the layout and a lazy module give a weight new memory.
        _assign_weights(self, name)


def watch_calls() -> None:
    global _watchers, _plain_call
    with _lock:
        _watchers += 1
        if _watchers == 1:
            _plain_call = Module.__call__
            Module.__call__ = functools.wraps(_plain_call)(_named_call)  # type: ignore[method-assign]


def unwatch_calls() -> None:
    global _watchers
    with _lock:
        _watchers -= 1
        if _watchers == 0:
            Module.__call__ = _plain_call  # type: ignore[method-assign]
            _names.clear()


def find_existing() -> list[Any]:
    """All modules and optimizers. It asks for types, as `isinstance` would wake lazy proxies."""
    kinds: list[type] = [Module, Optimizer]
    for kind in kinds:
        kinds += type.__subclasses__(kind)
    wanted = set(map(id, kinds))
    return [found for found in gc.get_objects() if id(type(found)) in wanted]


def assign_existing(existing: list[Any]) -> None:
    """Tells a new profile what the memory that is older than it is for."""
    modules = [found for found in existing if isinstance(found, Module) and "_modules" in vars(found)]
    children = {id(child) for module in modules for child in module._modules.values()}
    _names.clear()
    for module in modules:
        if id(module) not in children:
            _name_model(module)
    for found in existing:
        if isinstance(found, Optimizer):
            _assign_state(found)


def profiled_step(step: Callable[..., Any], optimizer: Optimizer, /, *args: Any, **kwargs: Any) -> Any:
    stepping.add(id(optimizer))
    try:
        with _spans.Span(_spans.OPTIMIZER, f"Optimizer.step#{type(optimizer).__name__}.step"):
            return step(optimizer, *args, **kwargs)
    finally:
        stepping.discard(id(optimizer))
        if _watchers:
            _assign_state(optimizer)
