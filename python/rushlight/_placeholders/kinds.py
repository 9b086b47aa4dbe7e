"""What a placeholder can be: a hint that does nothing, or something that raises when it is used."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any, NoReturn


def _refuse(name: str) -> NoReturn:
    raise NotImplementedError(f"Rushlight does not offer torch.{name}. The name only lets libraries be imported.")


def refusing_function(name: str) -> Callable[..., NoReturn]:
    def function(*args: Any, **kwargs: Any) -> NoReturn:
        _refuse(name)

    function.__name__ = function.__qualname__ = name.rpartition(".")[2]
    return function


def refusing_class(name: str) -> type:
    """A class that serves as a base, in annotations and for `isinstance`, but of which nothing can be an instance."""
    members = {
        "__new__": refusing_function(name),
        "__class_getitem__": classmethod(lambda cls, parameters: cls),
        "__module__": f"rushlight.{name}".rpartition(".")[0],
    }
    return type(name.rpartition(".")[2], (), members)


def description(name: str) -> type:
    """A class whose instances are only ever passed to something that is refused."""
    return type(name, (), {"__init__": nothing})


class UnsupportedDType:
    """Can be compared and used as a key. Every operator refuses it, as it is no `dtype`."""

    def __init__(self, name: str, limits: tuple[float, float, float, float] | None) -> None:
        self._name = name
        if limits is not None:
            # What `finfo` reports, which libraries ask as they are imported.
            self._limits: dict[str, object] = dict(zip(("min", "max", "eps", "tiny"), limits, strict=True))
            self._limits |= {"smallest_normal": limits[3], "resolution": 1.0, "bits": 8, "dtype": name}

    def __repr__(self) -> str:
        return f"torch.{self._name}"


class CustomOperator:
    """What `library.custom_op` returns. Running its function would drop the gradient that was registered for it."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        _refuse(f"library.custom_op, which defines {self._name}")

    def register_fake(self, fn: Any, /, **options: Any) -> Any:
        return fn

    register_autograd = register_fake


def custom_op(name: str, fn: Any = None, /, **options: Any) -> Any:
    return CustomOperator(name) if fn is not None else lambda fn: CustomOperator(name)


class Library:
    """Takes kernels for the meta device, which only tracing would call, and refuses any other."""

    def __init__(self, ns: str, kind: str, dispatch_key: str = "") -> None:
        if (kind, dispatch_key) != ("IMPL", "Meta"):
            _refuse("library.Library")

    def impl(self, op_name: Any, fn: Any, dispatch_key: str = "", **options: Any) -> None:
        if dispatch_key not in ("", "Meta"):
            _refuse("library.Library")


class Annotation:
    """Takes any parameters in square brackets."""

    def __class_getitem__(cls, parameters: Any) -> type:
        return cls


def nothing(*args: Any, **kwargs: Any) -> None:
    return None


def false(*args: Any, **kwargs: Any) -> bool:
    return False


def no_context(*args: Any, **kwargs: Any) -> contextlib.nullcontext[None]:
    return contextlib.nullcontext()


def unchanged(fn: Any, *args: Any, **kwargs: Any) -> Any:
    return fn


def decorator(fn: Any = None, *args: Any, **kwargs: Any) -> Any:
    """Leaves a function as it is, whether it is written `@hint` or `@hint(options)`."""
    return fn if callable(fn) or isinstance(fn, property) else unchanged


def registration(op: Any, fn: Any = None, /, **options: Any) -> Any:
    """The same for `hint(name, function)` and `@hint(name)`."""
    return unchanged if fn is None else fn


def annotate(the_type: Any, the_value: Any) -> Any:
    return the_value


def script(obj: Any, *args: Any, **kwargs: Any) -> Any:
    """A function means the same when Python runs it. A module is scripted to be saved, which cannot be done."""
    from rushlight.nn import Module

    if isinstance(obj, Module):
        _refuse("jit.script for a module")
    return obj
