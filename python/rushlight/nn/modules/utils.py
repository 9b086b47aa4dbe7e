"""What libraries import from here: the expansion of a layer's size arguments, and the renaming of a state dict."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

__all__ = ["consume_prefix_in_state_dict_if_present"]

_Sizes = int | Sequence[int]


def _ntuple(n: int) -> Callable[[Any], tuple[Any, ...]]:
    return lambda value: tuple(value) if isinstance(value, Iterable) else (value,) * n


_single = _ntuple(1)
_pair = _ntuple(2)
_triple = _ntuple(3)
_quadruple = _ntuple(4)


def consume_prefix_in_state_dict_if_present(state_dict: dict[str, Any], prefix: str) -> None:
    """Strips `prefix` from the keys that have it, in place. With "module.", a wrapper's state fits its module."""
    state_dict.update(
        {key.removeprefix(prefix): state_dict.pop(key) for key in list(state_dict) if key.startswith(prefix)}
    )
    # Its keys name modules, and so end without a dot. The wrapped module's entry replaces the wrapper's.
    metadata = getattr(state_dict, "_metadata", {})
    inner = [key for key in metadata if key and f"{key}.".startswith(prefix)]
    metadata.update({key[len(prefix) :]: metadata.pop(key) for key in inner})
