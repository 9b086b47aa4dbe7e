"""`Dim`, with which `onnx.export`'s `dynamic_shapes` names axes. The rest of `torch.export` is not offered."""

from __future__ import annotations

import enum


class _Hint(enum.Enum):
    AUTO = enum.auto()
    STATIC = enum.auto()
    DYNAMIC = enum.auto()


class Dim:
    """A dynamic axis. `min` and `max` are the sizes that the caller will keep to, so the example must lie within them.

    `Dim.DYNAMIC` and `Dim.AUTO` stand for a dynamic axis without a name, and `Dim.STATIC` for a fixed one.
    """

    AUTO, STATIC, DYNAMIC = _Hint.AUTO, _Hint.STATIC, _Hint.DYNAMIC

    def __init__(self, name: str, *, min: int | None = None, max: int | None = None) -> None:
        self.__name__, self.min, self.max = name, min or 0, max

    def __repr__(self) -> str:
        return f"Dim({self.__name__!r}, min={self.min}, max={self.max})"


def dims(*names: str, min: int | None = None, max: int | None = None) -> tuple[Dim, ...]:
    """A `Dim` for each name."""
    return tuple(Dim(name, min=min, max=max) for name in names)
