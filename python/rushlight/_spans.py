"""How the package's Python tells a running profile what it does. This loads at import; the profiler does not."""

from __future__ import annotations

from collections.abc import Callable

from rushlight import _C

# As src/core/observer.h numbers them.
OPERATOR, BACKWARD, GRAPH, CONVERSION, COMMUNICATION, LOADER, OPTIMIZER, MODULE, USER, BACKGROUND, KERNEL = range(11)

#: Under `rushlight profile`, this wraps the function that `multiprocessing.spawn` runs, to profile each rank.
around_rank: Callable[[Callable[..., object]], Callable[..., object]] | None = None


class Span:
    """A named stretch of this thread's time. Code that runs often asks `_C._is_profiling()` before it makes one."""

    __slots__ = ("kind", "name", "ticket")

    def __init__(self, kind: int, name: str) -> None:
        self.kind = kind
        self.name = name

    def __enter__(self) -> None:
        self.ticket = _C._begin_span(self.kind, self.name)

    def __exit__(self, *exception: object) -> None:
        _C._end_span(self.ticket)
