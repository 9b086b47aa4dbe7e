"""Expands a layer's size arguments to one for each dimension. Libraries import these names from here."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

_Sizes = int | Sequence[int]


def _ntuple(n: int) -> Callable[[Any], tuple[Any, ...]]:
    return lambda value: tuple(value) if isinstance(value, Iterable) else (value,) * n


_single = _ntuple(1)
_pair = _ntuple(2)
_triple = _ntuple(3)
_quadruple = _ntuple(4)
