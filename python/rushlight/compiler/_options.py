"""The settings of `torch.compile` that have a meaning here."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

_BACKENDS = ("aot_eager", "eager", "inductor")
# Each asks for more effort or less overhead, and every call already gets all of the passes.
_MODES = (None, "default", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")


def list_backends(exclude_tags: Sequence[str] | None = ("debug", "experimental")) -> list[str]:
    """The names that `backend` takes. "inductor" is Rushlight's compiler; the others, for debugging, run eagerly."""
    return ["inductor"] if "debug" in (exclude_tags or ()) else list(_BACKENDS)


def check_options(dynamic: bool | None, backend: object, mode: str | None, options: dict[str, Any] | None) -> None:
    if dynamic not in (None, True, False):
        raise TypeError(f"dynamic must be True, False or None, but got {dynamic!r}")
    if backend not in _BACKENDS:
        raise NotImplementedError(f"there is no backend {backend!r}: expected one of {', '.join(_BACKENDS)}")
    if mode not in _MODES:
        raise RuntimeError(f"there is no mode {mode!r}: expected one of {', '.join(map(str, _MODES))}")
    if options:
        raise NotImplementedError(f"compile takes no options, but got {', '.join(map(repr, options))}")
