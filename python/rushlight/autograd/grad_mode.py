"""Turning the recording of operations on and off, for the current thread."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Generator
from typing import Any, Self, TypeVar, cast, overload

from rushlight import _C

__all__ = ["enable_grad", "inference_mode", "no_grad", "set_grad_enabled"]

_Function = TypeVar("_Function", bound=Callable[..., Any])
_State = tuple[bool, bool]  # whether gradients are enabled, and whether inference mode is

_GENERATOR_FLAG = 0x20  # inspect.CO_GENERATOR, without the cost of importing inspect


def _enter(grad_enabled: bool, inference: bool | None) -> _State:
    previous = _C.is_grad_enabled(), _C.is_inference_mode_enabled()
    _C._set_grad_enabled(grad_enabled)
    if inference is not None:
        _C._set_inference_mode(inference)
    return previous


def _is_generator_function(function: object) -> bool:
    while isinstance(function, functools.partial):
        function = function.func
    code = getattr(function, "__code__", None)
    return code is not None and bool(code.co_flags & _GENERATOR_FLAG)


class _Mode:
    """A context manager that is also a decorator. One object can be nested, and used by several threads."""

    def __init__(self, grad_enabled: bool, inference: bool | None = None) -> None:
        self._mode = grad_enabled, inference
        self._previous: dict[int, list[_State]] = {}

    def __enter__(self) -> None:
        self._previous.setdefault(threading.get_ident(), []).append(_enter(*self._mode))

    def __exit__(self, *exception: object) -> None:
        # A suspended generator may be closed by another thread than the one that ran it, whose mode must stay.
        if states := self._previous.get(threading.get_ident()):
            _enter(*states.pop())

    def __call__(self, function: _Function) -> _Function:
        @functools.wraps(function)
        def plain(*args: Any, **kwargs: Any) -> Any:
            return self._run(function, *args, **kwargs)

        @functools.wraps(function)
        def generator(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            return (yield from self._run_generator(function(*args, **kwargs)))

        return cast(_Function, generator if _is_generator_function(function) else plain)

    def _run(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        previous = _enter(*self._mode)
        try:
            return function(*args, **kwargs)
        finally:
            _enter(*previous)

    def _run_generator(self, generator: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """The mode holds while the generator runs, and not while it is suspended."""
        try:
            item = self._run(next, generator)
            while True:
                try:
                    sent = yield item
                except GeneratorExit:
                    self._run(generator.close)
                    raise
                except BaseException as error:
                    item = self._run(generator.throw, error)
                else:
                    item = self._run(generator.send, sent)
        except StopIteration as stop:
            return stop.value


class _BareMode(_Mode):
    """A mode that also decorates without parentheses."""

    @overload
    def __new__(cls, function: _Function, /) -> _Function: ...  # type: ignore[misc]
    @overload
    def __new__(cls, *args: bool, **kwargs: bool) -> Self: ...
    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        return cls()(args[0]) if args and callable(args[0]) else super().__new__(cls)


class no_grad(_BareMode):
    """Within it, operations are not recorded and their results do not require gradients."""

    def __init__(self) -> None:
        super().__init__(False)


class enable_grad(_BareMode):
    """Within it, operations are recorded, even inside `no_grad`."""

    def __init__(self) -> None:
        super().__init__(True)


class inference_mode(_BareMode):
    """As `no_grad`, or with `mode=False` as `enable_grad`. Tensors made within it are ordinary tensors."""

    def __init__(self, mode: bool = True) -> None:
        super().__init__(not mode, bool(mode))


class set_grad_enabled(_Mode):
    """Sets the mode at once. As a context manager or a decorator, it restores the earlier one afterwards."""

    def __init__(self, mode: bool) -> None:
        super().__init__(mode)
        self._before_call: _State | None = _enter(mode, None)

    def _undo_call(self) -> None:
        if self._before_call is not None:
            _enter(*self._before_call)
            self._before_call = None

    def __enter__(self) -> None:
        self._undo_call()
        super().__enter__()

    def __call__(self, function: _Function) -> _Function:
        self._undo_call()
        return super().__call__(function)
