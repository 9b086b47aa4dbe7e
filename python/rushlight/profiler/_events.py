"""A profile's events, and sums of them. Times are in microseconds, and memory is in bytes."""

from __future__ import annotations

import enum
import functools
import json
import os
from typing import Any, NamedTuple, Self

from rushlight import _spans
from rushlight.profiler._units import format_time

# As src/profiler/profile.h orders them.
PHASES = ("forward", "backward", "optimizer", "loader", "communication")
_MEASURES = (
    "count",
    "cpu_time_total",
    "self_cpu_time_total",
    "kernel_time_total",
    "device_time_total",
    "self_device_time_total",
    "cpu_memory_usage",
    "self_cpu_memory_usage",
    "device_memory_usage",
    "self_device_memory_usage",
    "total_flops",
    "total_bytes",
    "flops",
)
_PREFIXES = {_spans.MODULE: "nn.Module: ", _spans.KERNEL: "cuda::"}
_OWN_FOLDER = os.path.dirname(__file__) + os.sep
STEP_PREFIX = "ProfilerStep#"

Key = tuple[int, int, str, str, str, str]


class DeviceType(enum.Enum):
    """Where an event took place."""

    CPU = 0
    CUDA = 1


class Interval(NamedTuple):
    """Microseconds from the start of the profile."""

    start: float
    end: float

    def elapsed_us(self) -> float:
        return self.end - self.start


class Kernel(NamedTuple):
    name: str
    device: int
    duration: float


@functools.lru_cache(maxsize=4096)
def _frames(stack: str) -> tuple[str, ...]:
    return tuple(line for line in stack.splitlines() if not line.startswith(_OWN_FOLDER))


def _older_name(name: str) -> property:
    return property(lambda self: getattr(self, name), doc=f"An older name of `{name}`.")


def _as_text(name: str) -> property:
    return property(lambda self: format_time(getattr(self, name)), doc=f"`{name}` with a unit.")


class Measured:
    """What one event and a sum of them have alike. A measure includes the events within, unless it says `self`."""

    count: int
    cpu_time_total: float
    self_cpu_time_total: float
    #: The part of `cpu_time_total` that was spent inside kernels.
    kernel_time_total: float
    device_time_total: float
    self_device_time_total: float
    #: Allocated less freed.
    cpu_memory_usage: int
    self_cpu_memory_usage: int
    device_memory_usage: int
    self_device_memory_usage: int
    total_flops: int
    #: The size of the kernels' arguments and results.
    total_bytes: int
    #: As `total_flops`, but only for an operator that no other operator called, so a sum counts nothing twice.
    flops: int
    #: An operator has one name, whatever its arguments.
    overload_name = ""

    def __init__(self, key: Key, measures: tuple[float, ...]) -> None:
        self._kind, phase, name, self._shapes, stack, self.module = key
        self.phase = PHASES[phase]
        if self._kind == _spans.KERNEL:
            name = name.removeprefix("aten::").removeprefix("compiled::")
        #: As `name`, but a step of a schedule has its number.
        self.trace_name = _PREFIXES.get(self._kind, "") + name
        self.key = self.name = "ProfilerStep*" if name.startswith(STEP_PREFIX) else self.trace_name
        self.stack = list(_frames(stack))
        self.__dict__.update(zip(_MEASURES, measures, strict=True))

    @property
    def input_shapes(self) -> list[Any]:
        """A shape for each argument, which is empty unless that is a tensor. It needs `record_shapes`."""
        return list(json.loads(self._shapes or "[]"))

    @property
    def device_type(self) -> DeviceType:
        return DeviceType.CUDA if self._kind == _spans.KERNEL else DeviceType.CPU

    @property
    def is_user_annotation(self) -> bool:
        return self._kind in (_spans.USER, _spans.OPTIMIZER, _spans.LOADER)

    @property
    def is_python_function(self) -> bool:
        """True for the call of a module."""
        return self._kind == _spans.MODULE

    @property
    def is_async(self) -> bool:
        """Whether it went on beside the program, and so has no time of its own."""
        return self._kind == _spans.BACKGROUND

    @property
    def cpu_time(self) -> float:
        """The average of a call."""
        return self.cpu_time_total / max(self.count, 1)

    @property
    def device_time(self) -> float:
        """The average of a call."""
        return self.device_time_total / max(self.count, 1)

    @property
    def gflops_per_second(self) -> float:
        """Over the time on a GPU if there is any, and otherwise the time on the CPU."""
        return self._giga_per_second(self.total_flops)

    @property
    def gigabytes_per_second(self) -> float:
        """Over the time on a GPU if there is any, and otherwise the time on the CPU."""
        return self._giga_per_second(self.total_bytes)

    def _giga_per_second(self, amount: float) -> float:
        time = self.device_time_total or self.cpu_time_total
        return amount / time / 1e3 if time else 0.0

    cuda_time = _older_name("device_time")
    cuda_time_total = _older_name("device_time_total")
    self_cuda_time_total = _older_name("self_device_time_total")
    cuda_memory_usage = _older_name("device_memory_usage")
    self_cuda_memory_usage = _older_name("self_device_memory_usage")
    cpu_time_str = _as_text("cpu_time")
    cpu_time_total_str = _as_text("cpu_time_total")
    self_cpu_time_total_str = _as_text("self_cpu_time_total")
    device_time_str = _as_text("device_time")
    device_time_total_str = _as_text("device_time_total")
    self_device_time_total_str = _as_text("self_device_time_total")

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__} key={self.key} count={self.count} cpu_time_total={self.cpu_time_total_str} "
            f"self_cpu_time_total={self.self_cpu_time_total_str} device_time_total={self.device_time_total_str}>"
        )


class FunctionEvent(Measured):
    """One call of an operator, a backward node, a named range or the like, or one kernel on a GPU."""

    def __init__(self, record: tuple[Any, ...], offset: int = 0, first_id: int = 0) -> None:
        """`record` is the recorder's. A later cycle's events move by `offset` nanoseconds, and start at `first_id`."""
        key, measures, number, parent, start, end, thread, node, forward, self._types, index = record
        super().__init__(key, measures)
        self.id: int = first_id + number
        self.time_range = Interval((start + offset) / 1000, (end + offset) / 1000)
        #: A number from 1 on; for a kernel on a GPU, its stream's.
        self.thread: int = thread
        self.device_index: int = index
        #: That of the autograd node which it made or ran, or -1.
        self.sequence_nr: int = node
        self.cpu_parent: FunctionEvent | None = None
        self.cpu_children: list[FunctionEvent] = []
        self.kernels: list[Kernel] = []
        #: For a backward node, the operator that made it.
        self.forward_event: FunctionEvent | None = None
        self._parent_id: int | None = first_id + parent if parent >= 0 else None
        self._forward_id: int | None = first_id + forward if forward >= 0 else None

    @property
    def input_dtypes(self) -> list[str]:
        return list(json.loads(self._types or "[]"))

    @property
    def fwd_thread(self) -> int:
        """The thread of `forward_event`, or 0."""
        return self.forward_event.thread if self.forward_event else 0


def link(events: list[FunctionEvent]) -> None:
    by_id: dict[int | None, FunctionEvent] = {event.id: event for event in events}
    for event in events:
        event.forward_event = by_id.get(event._forward_id)
        if (parent := by_id.get(event._parent_id)) is None:
            continue
        if event._kind == _spans.KERNEL:
            parent.kernels.append(Kernel(event.name, event.device_index, event.device_time_total))
        else:
            event.cpu_parent = parent
            parent.cpu_children.append(event)


class FunctionEventAvg(Measured):
    """The sum of some events."""

    def __init__(self) -> None:
        super().__init__((_spans.USER, 0, "", "", "", ""), (0,) * len(_MEASURES))

    def add(self, other: Measured) -> Self:
        """Adds an event or another sum. The first gives the key."""
        if not self.key:
            self.key = self.name = self.trace_name = other.key
            self._kind, self.phase = other._kind, other.phase
        for name in _MEASURES:
            self.__dict__[name] += other.__dict__[name]
        return self

    __iadd__ = add
