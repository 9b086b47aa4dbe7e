"""Moves a batch to memory that a GPU can copy while the host goes on."""

from __future__ import annotations

import copy
from collections.abc import MutableMapping
from typing import Any


def pin_memory(data: Any) -> Any:
    """Pins whatever has a `pin_memory` method, also within lists, tuples and mappings."""
    if hasattr(data, "pin_memory"):
        return data.pin_memory()
    if isinstance(data, MutableMapping):
        pinned = copy.copy(data)
        pinned.update({key: pin_memory(value) for key, value in data.items()})
        return pinned
    if isinstance(data, tuple) and hasattr(data, "_fields"):
        return type(data)(*map(pin_memory, data))
    return type(data)(map(pin_memory, data)) if type(data) in (list, tuple) else data
