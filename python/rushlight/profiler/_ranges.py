"""The stretches of a program that its author names."""

from __future__ import annotations

import contextlib
from typing import Self

from rushlight import _C, _spans


class record_function(contextlib.ContextDecorator):
    """Gives a block or a function its own row in each profile that is running. Without one it does nothing.

    `args` is kept as an attribute, and is no part of the row's name.
    """

    def __init__(self, name: str, args: str | None = None) -> None:
        if not isinstance(name, str):
            raise TypeError(f"record_function: the name must be a string, but got {type(name).__name__}")
        self.name = name
        self.args = args
        self._tickets: list[int] = []

    def _recreate_cm(self) -> record_function:
        # A decorated function may run on several threads at once.
        return record_function(self.name, self.args)

    def __enter__(self) -> Self:
        self._tickets.append(_C._begin_span(_spans.USER, self.name))
        return self

    def __exit__(self, *exception: object) -> None:
        _C._end_span(self._tickets.pop())
