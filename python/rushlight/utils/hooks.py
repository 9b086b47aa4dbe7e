"""The handle that registering a hook returns."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Sequence
from typing import Any, Self

__all__ = ["RemovableHandle"]

_ids = itertools.count()


class RemovableHandle:
    """Removes the entry `id` from a dict of hooks, and from any dicts of extra facts about them.

    It does not keep the dicts alive, so they must allow weak references, as an OrderedDict does.
    """

    def __init__(
        self, hooks_dict: dict[int, Any], *, extra_dict: dict[int, Any] | Sequence[dict[int, Any]] | None = None
    ) -> None:
        extras = [extra_dict] if isinstance(extra_dict, dict) else extra_dict or []
        self.id = next(_ids)
        self._dicts = [weakref.ref(hooks) for hooks in (hooks_dict, *extras)]

    def remove(self) -> None:
        """Removes the hook. Doing so again has no effect."""
        for hooks in self._live_dicts():
            hooks.pop(self.id, None)

    def _live_dicts(self) -> list[dict[int, Any]]:
        return [hooks for reference in self._dicts if (hooks := reference()) is not None]

    def __getstate__(self) -> tuple[int, list[dict[int, Any]]]:
        return self.id, self._live_dicts()

    def __setstate__(self, state: tuple[int, list[dict[int, Any]]]) -> None:
        global _ids
        self.id, dicts = state
        self._dicts = [weakref.ref(hooks) for hooks in dicts]
        # The handle may come from another process, and a new hook must not take its place.
        _ids = itertools.count(max(next(_ids), self.id + 1))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()
