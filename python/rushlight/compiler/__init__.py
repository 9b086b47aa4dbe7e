"""`rushlight.compile`, and what steers and shows it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, overload

from rushlight import _C
from rushlight.compiler._options import check_options, list_backends
from rushlight.compiler._viewing import CompiledGraph, graphs
from rushlight.compiler._wrappers import CompiledModule, Plans, compile_function, reset
from rushlight.nn.modules.module import Module

__all__ = [
    "CompiledGraph",
    "allow_in_graph",
    "assume_constant_result",
    "compile",
    "cudagraph_mark_step_begin",
    "disable",
    "graphs",
    "is_compiling",
    "is_dynamo_compiling",
    "is_exporting",
    "list_backends",
    "reset",
    "set_stance",
]

Function = TypeVar("Function", bound=Callable[..., Any])


@overload
def compile(model: Module, **settings: Any) -> CompiledModule: ...
@overload
def compile(model: Function, **settings: Any) -> Function: ...
@overload
def compile(model: None = None, **settings: Any) -> Callable[[Function], Function]: ...
def compile(  # type: ignore[misc]
    model: Callable[..., Any] | None = None,
    *,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    backend: str | Callable[..., Any] = "inductor",
    mode: str | None = None,
    options: dict[str, Any] | None = None,
    disable: bool = False,
) -> Any:
    """A module or function that gives the same results and gradients, with its kernels optimised together.

    Its Python code runs on every call, so branches, state and side effects behave as they do without this. Reading a
    computed value, as `item()` or `if` does, splits the graph there; with `fullgraph` it raises instead. Without a
    model, this is a decorator.
    """
    check_options(dynamic, backend, mode, options)

    def wrap(target: Callable[..., Any]) -> Any:
        if not callable(target):
            raise TypeError(f"compile expects a module or a function, but got {type(target).__name__}")
        if disable:
            return target
        plans = Plans(fullgraph, is_eager=backend in ("eager", "aot_eager"))
        return CompiledModule(target, plans) if isinstance(target, Module) else compile_function(target, plans)

    return wrap if model is None else wrap(model)


def disable(fn: Callable[..., Any] | None = None, recursive: bool = True, *, reason: str | None = None) -> Any:
    """Makes a function, and all that it calls, run eagerly within a compiled one.

    `recursive=False` permits compiling what it calls, which changes no result and is not done. `reason` is for readers.
    """
    if fn is None:
        return disable
    if isinstance(fn, Module):
        return CompiledModule(fn, Plans(False, is_eager=True))
    if isinstance(fn, type):
        fn.__call__ = disable(fn.__call__) if "__call__" in dir(fn) else fn.__call__  # type: ignore[method-assign]
        return fn

    @functools.wraps(fn)
    def eager(*args: Any, **kwargs: Any) -> Any:
        return _C._call_eagerly(fn, args, kwargs)

    return eager


class set_stance:
    """With "force_eager", compiled functions on every thread run eagerly, until the stance is "default" again.

    As a context manager or a decorator, it holds only within.
    """

    def __init__(self, stance: str = "default") -> None:
        if stance not in ("default", "force_eager"):
            raise NotImplementedError(f"there is no stance {stance!r}: expected 'default' or 'force_eager'")
        self._stance = stance
        self._before, Plans.are_suspended = Plans.are_suspended, stance == "force_eager"

    def __enter__(self) -> None:
        Plans.are_suspended = self._stance == "force_eager"

    def __exit__(self, *error: object) -> None:
        Plans.are_suspended = self._before

    def __call__(self, fn: Callable[..., Any]) -> Callable[..., Any]:
        self.__exit__()

        @functools.wraps(fn)
        def in_stance(*args: Any, **kwargs: Any) -> Any:
            with set_stance(self._stance):
                return fn(*args, **kwargs)

        return in_stance


def is_compiling() -> bool:
    """Always false. Programs ask so as to avoid Python that a tracer would freeze, and compiled code runs all of it."""
    return False


def is_dynamo_compiling() -> bool:
    """Always false, as `is_compiling` is."""
    return False


def is_exporting() -> bool:
    """Always false: there is no `export` of PyTorch's kind."""
    return False


def allow_in_graph(fn: Function) -> Function:
    """Returns its argument, since any function may be called from a compiled one."""
    return fn


def assume_constant_result(fn: Function) -> Function:
    """Returns its argument, since nothing needs to be assumed."""
    return fn


def cudagraph_mark_step_begin() -> None:
    """Does nothing, since a later call never overwrites the results of an earlier one."""
