"""Training on ranks that have different numbers of batches."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from typing import Any

from rushlight import _C, distributed

__all__ = ["Join", "JoinHook", "Joinable"]


class JoinHook:
    """What a `Joinable` does on a rank that has run out of batches."""

    def main_hook(self) -> None:
        """Answers the collectives of one step of the ranks that go on."""

    def post_hook(self, is_last_joiner: bool) -> None:
        """Runs on every rank once all have finished."""


class Joinable(abc.ABC):
    """Something that runs collectives in each step. It calls `Join.notify_join_context(self)` before them."""

    _join: Join | None = None

    @abc.abstractmethod
    def join_hook(self, **kwargs: Any) -> JoinHook:
        """`kwargs` are those of the `Join`, and may be meant for another participant."""

    @property
    @abc.abstractmethod
    def join_device(self) -> _C.device: ...

    @property
    @abc.abstractmethod
    def join_process_group(self) -> Any: ...


class Join:
    """A context around the training loop. A rank that leaves the loop early stays here to answer the others.

    `joinables` are in the order in which a step uses them. Only their collectives are answered. If a step has others,
    such as those of `SyncBatchNorm`, pass `throw_on_early_termination`: every rank then raises once one has run out.
    """

    def __init__(
        self,
        joinables: Sequence[Joinable],
        enable: bool = True,
        throw_on_early_termination: bool = False,
        **kwargs: Any,
    ) -> None:
        self._joinables, self._is_enabled, self._throws = list(joinables), enable, throw_on_early_termination
        if not self._joinables:
            raise ValueError("Join needs at least one joinable")
        self._group = self._joinables[0].join_process_group
        if any(joinable.join_process_group != self._group for joinable in self._joinables):
            raise ValueError("all joinables must use the same process group")
        self._hooks = [joinable.join_hook(**kwargs) for joinable in self._joinables]

    def __enter__(self) -> None:
        for joinable in self._joinables:
            joinable._join = self if self._is_enabled else None

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        for joinable in self._joinables:
            joinable._join = None
        if kind is not None or not self._is_enabled:
            return
        is_last_joiner = True
        while self._count_training_ranks(is_training=False)[0]:
            is_last_joiner = False
            for hook in self._hooks:
                hook.main_hook()
        for hook in self._hooks:
            hook.post_hook(is_last_joiner)

    def _count_training_ranks(self, is_training: bool) -> tuple[int, Any]:
        flag = _C.ops.full((1,), float(is_training), dtype=_C.float32, device=self._joinables[0].join_device)
        work = distributed.all_reduce(flag, group=self._group, async_op=True)
        assert work is not None
        work.wait()
        count, size = int(flag), distributed.get_world_size(self._group)
        if self._throws and 0 < count < size:
            raise RuntimeError(f"{size - count} of {size} ranks have exhausted their inputs, so all are stopping")
        return count, work

    @staticmethod
    def notify_join_context(joinable: Joinable) -> Any:
        """Tells the ranks that have finished that this one takes another step.

        The first joinable gets a `Work`, whose result is the number of ranks that do. Others get None.
        """
        join = joinable._join
        if join is None or joinable is not join._joinables[0]:
            return None
        return join._count_training_ranks(is_training=True)[1]
