"""The memory of one device during a profile."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from rushlight.profiler._units import format_bytes, format_share, format_time, printable

# As src/core/observer.h orders them, which is also the order of the columns in PyTorch's timelines.
ROLES = ("parameters", "optimizer state", "inputs", "temporaries", "activations", "gradients", "backward", "other")
PARAMETER, OPTIMIZER_STATE, GRADIENT = map(ROLES.index, ("parameters", "optimizer state", "gradients"))
EARLIER, NO_OPERATOR, NO_MODULE = "(before the profile)", "(no operator)", "(no module)"
# How PyTorch's raw timelines number what happened.
_EXISTED, _CREATED, _DESTROYED = 1, 2, 4


class Sample(NamedTuple):
    """The bytes that were alive at one moment."""

    #: Microseconds from the start of the profile.
    time: float
    #: In the order of `MemoryProfile.roles`.
    by_role: tuple[int, ...]

    @property
    def total(self) -> int:
        return sum(self.by_role)


class Holding(NamedTuple):
    """The blocks that one operator allocated in one module for one purpose."""

    role: str
    module: str
    operator: str
    bytes: int
    blocks: int


class MemoryProfile:
    """The peak of a device's memory, what was alive then, and a timeline. `profile.memory()` makes it."""

    #: What memory can be for.
    roles = ROLES

    def __init__(self, record: tuple[Any, ...], offset: float = 0.0) -> None:
        index, (time, by_role), holdings, timeline, stride = record
        self.device: str = "cpu" if index < 0 else f"cuda:{index}"
        #: The most bytes that were alive at once, with those from before the profile.
        self.peak: int = sum(by_role)
        #: Microseconds from the start of the profile.
        self.peak_time: float = time + offset
        #: The largest come first, and they add up to `peak`.
        self.alive_at_peak = [
            Holding(ROLES[role], module or NO_MODULE, EARLIER if is_earlier else name or NO_OPERATOR, size, blocks)
            for role, module, name, is_earlier, size, blocks in holdings
        ]
        self.alive_at_peak.sort(key=lambda holding: (-holding.bytes, holding))
        self.timeline = [Sample(round(time + offset, 3), by_role) for time, by_role in timeline]
        #: 1 unless the run was long. Then each sample is the highest of this many changes.
        self.changes_per_sample: int = stride

    def by_role(self) -> dict[str, int]:
        """The bytes that were alive at the peak, for each purpose. The largest come first."""
        return self._grouped(lambda holding: holding.role)

    def by_operator(self) -> dict[str, int]:
        """The same for each operator that allocated them."""
        return self._grouped(lambda holding: holding.operator)

    def by_module(self, depth: int | None = None) -> dict[str, int]:
        """The same for each module. One that is more than `depth` levels below its model counts for its ancestor."""
        if depth is not None and depth < 0:
            raise ValueError(f"depth cannot be negative, but got {depth}")
        return self._grouped(lambda holding: ancestor(holding.module, depth))

    def _grouped(self, group_of: Callable[[Holding], str]) -> dict[str, int]:
        sums: collections.Counter[str] = collections.Counter()
        for holding in self.alive_at_peak:
            sums[group_of(holding)] += holding.bytes
        return dict(sums.most_common())

    def table(self, row_limit: int = 10) -> str:
        """The peak and its largest parts as text. -1 lifts the limit on the rows of each part."""
        lines = [f"Peak memory of {self.device}: {format_bytes(self.peak)}, after {format_time(self.peak_time)}"]
        for title, sums in (("role", self.by_role()), ("module", self.by_module()), ("operator", self.by_operator())):
            lines.append(f"  By {title}")
            for name, size in itertools.islice(sums.items(), row_limit if row_limit >= 0 else None):
                lines.append(f"  {format_bytes(size):>12} {format_share(size, self.peak):>8}  {printable(name)}")
        return "\n".join(lines) + "\n"

    def __repr__(self) -> str:
        return f"<MemoryProfile device={self.device} peak={format_bytes(self.peak)}>"


def ancestor(module: str, depth: int | None) -> str:
    return module if depth is None else ".".join(module.split(".")[: depth + 1])


def raw_changes(memory: MemoryProfile, epoch: int) -> Iterator[tuple[int, int, int, int]]:
    """(nanoseconds, action, bytes, role), where the profile started at `epoch` nanoseconds."""
    yield from ((-1, _EXISTED, size, role) for role, size in enumerate(memory.timeline[0].by_role) if size)
    for before, after in itertools.pairwise(memory.timeline):
        for role, (old, new) in enumerate(zip(before.by_role, after.by_role, strict=True)):
            if new != old:
                yield epoch + round(after.time * 1000), _CREATED if new > old else _DESTROYED, new - old, role
