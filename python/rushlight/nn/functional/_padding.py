"""The padding functions."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight import _C
from rushlight._C import Tensor

__all__ = ["pad"]


def pad(input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Tensor:
    """Pads the last dimensions. `pad` holds the amounts before and after each, from the last one backward.

    Negative amounts crop. The modes are "constant", which adds `value` or zero; "reflect", which mirrors about the edge
    element; "replicate", which repeats it; and "circular", which wraps around.
    """
    return _C.ops.pad(input, pad, mode, value)
