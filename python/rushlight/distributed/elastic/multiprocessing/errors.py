"""How a rank's exception reaches the user."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

__all__ = ["record"]

_Main = TypeVar("_Main", bound=Callable[..., Any])


def record(fn: _Main) -> _Main:
    """Returns `fn`. torchrun needs this decorator to report a rank's exception, and here every rank reports its own."""
    return fn
