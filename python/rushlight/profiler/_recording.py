"""One stretch of recording, and the results of one or more."""

from __future__ import annotations

import json
import os
import time
import warnings
import weakref
from collections.abc import Iterator
from typing import NamedTuple

import rushlight
from rushlight import _C, _spans
from rushlight.profiler import _memory, _models, _trace
from rushlight.profiler._event_list import EventList
from rushlight.profiler._events import FunctionEvent, FunctionEventAvg, Measured, link
from rushlight.profiler._memory import MemoryProfile
from rushlight.profiler._trace import Path

# The recorder takes about 220 bytes for each.
MOST_EVENTS = 2_000_000


class Options(NamedTuple):
    use_cpu: bool = True
    use_gpu: bool = True
    record_shapes: bool = False
    profile_memory: bool = False
    with_stack: bool = False
    with_flops: bool = False
    with_modules: bool = False
    most_events: int = MOST_EVENTS


class Recording:
    """It runs from its making until `stop`, or its end."""

    def __init__(self, options: Options) -> None:
        shows_modules = options.with_modules or options.with_stack
        existing = _models.find_existing() if options.profile_memory else None
        self._unwatch = None
        if shows_modules or options.profile_memory:
            _models.watch_calls()
            self._unwatch = weakref.finalize(self, _models.unwatch_calls)
            self._unwatch.atexit = False
        self.epoch = time.time_ns()
        self.recorder = _C._Recorder(
            device=options.use_gpu,
            shapes=options.record_shapes,
            stacks=options.with_stack,
            memory=options.profile_memory,
            modules=shows_modules,
            most_events=options.most_events,
        )
        if existing is not None:
            _models.assign_existing(existing)

    def stop(self) -> None:
        self.recorder.stop()
        if self._unwatch is not None:
            self._unwatch()


class Results:
    """What PyTorch's two profilers offer alike, once they have stopped."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._running: Recording | None = None
        self._finished: list[Recording] = []
        self._events: EventList | None = None
        self._metadata: dict[str, object] = {}

    def _start_recording(self) -> None:
        if self._running is not None:
            raise RuntimeError("this profile is already running")
        self._running = Recording(self._options)

    def _stop_recording(self, keeps_earlier: bool = False) -> None:
        if self._running is None:
            return
        recording, self._running = self._running, None
        recording.stop()
        self._finished = [*self._finished, recording] if keeps_earlier else [recording]
        self._events = None

    def _recordings(self) -> list[Recording]:
        if not self._finished:
            if self._running is not None:
                raise RuntimeError("the profile has no results yet: it is still running")
            raise AssertionError("the profile has no results: it has not run, or its schedule never came to record")
        return self._finished

    def _is_wanted(self, event: Measured) -> bool:
        return self._options.use_cpu or event._kind == _spans.KERNEL

    def _listed(self, events: list[FunctionEvent] | list[Measured]) -> EventList:
        options = self._options
        return EventList(events, profile_memory=options.profile_memory, with_flops=options.with_flops)

    def _offset_of(self, recording: Recording) -> int:
        return recording.recorder.start() - self._recordings()[0].recorder.start()

    def _each_event(self) -> Iterator[FunctionEvent]:
        first_id = 0
        for recording in self._recordings():
            recorder, offset = recording.recorder, self._offset_of(recording)
            events = (FunctionEvent(recorder.event(i), offset, first_id) for i in range(recorder.event_count()))
            yield from filter(self._is_wanted, events)
            first_id += recorder.event_count()

    def _totals(self) -> EventList:
        """The recorder's own sums, which are whole even if events were dropped."""
        rows = (Measured(*row) for recording in self._recordings() for row in recording.recorder.totals())
        return self._listed([row for row in rows if self._is_wanted(row)])

    def _memories(self) -> list[MemoryProfile]:
        return [
            MemoryProfile(record, self._offset_of(recording) / 1000)
            for recording in self._recordings()
            for record in recording.recorder.memory()
        ]

    def _dropped_events(self) -> int:
        return sum(recording.recorder.dropped_events() for recording in self._recordings())

    def _warn_of_dropped_events(self) -> None:
        if dropped := self._dropped_events():
            warnings.warn(
                f"the profile kept its first {self._options.most_events} events, and dropped {dropped}. "
                "key_averages() counts them all; a schedule records fewer.",
                stacklevel=3,
            )

    def events(self) -> EventList:
        """Each event, in the order of their starts."""
        if self._events is None:
            self._warn_of_dropped_events()
            events = list(self._each_event())
            link(events)
            self._events = self._listed(events)
        return self._events

    @property
    def function_events(self) -> EventList:
        """As `events()`."""
        return self.events()

    @property
    def self_cpu_time_total(self) -> float:
        """The microseconds of all events, each moment counted once for each thread."""
        return self._totals().self_cpu_time_total

    def key_averages(
        self,
        group_by_input_shape: bool = False,
        group_by_stack_n: int = 0,
        group_by_overload_name: bool = False,
        *,
        group_by_module: bool = False,
        include_python_functions: bool = False,
    ) -> EventList:
        """A row for each name, and if asked for each set of shapes, each `group_by_stack_n` frames and each module.

        The calls of modules have rows only with `include_python_functions`. No operator has named overloads.
        """
        return self._totals().key_averages(
            group_by_input_shape,
            group_by_stack_n,
            group_by_overload_name,
            group_by_module=group_by_module,
            include_python_functions=include_python_functions,
        )

    def total_average(self) -> FunctionEventAvg:
        """The sum of all events."""
        return self._totals().total_average()

    def memory(self, device: _C.device | str | None = None) -> MemoryProfile:
        """The memory of a device: by default the first GPU that had any, or else the CPU. It needs `profile_memory`.

        Of accumulated cycles, it describes the one with the highest peak.
        """
        if not self._options.profile_memory:
            raise ValueError("the memory was not recorded: make the profile with profile_memory=True")
        memories = self._memories()
        names = sorted({memory.device for memory in memories}, key=lambda name: (name == "cpu", len(name), name))
        wanted = _C.device(device if device is not None else names[0])
        if wanted.type == "cuda" and wanted.index is None and names != ["cpu"]:
            wanted = _C.device(names[0])
        found = [memory for memory in memories if memory.device == ("cpu" if wanted.type == "cpu" else str(wanted))]
        if not found:
            raise ValueError(f"the profile saw no memory of {wanted}, only of {', '.join(names)}")
        return max(found, key=lambda memory: memory.peak)

    def export_chrome_trace(self, path: Path) -> None:
        """Writes the events in Chrome's Trace Event format, compressed if the name ends in `.gz`."""
        self._warn_of_dropped_events()
        self._write_trace(path)

    def _write_trace(self, path: Path) -> None:
        metadata: dict[str, object] = {"baseTimeNanoseconds": self._recordings()[0].epoch}
        if dropped := self._dropped_events():
            metadata["droppedEvents"] = dropped
        if (place := rank_and_size()) is not None:
            metadata["distributedInfo"] = dict(zip(("rank", "world_size"), place, strict=True))
        _trace.write(path, self._each_event(), self._memories(), metadata | self._metadata)

    def export_stacks(self, path: Path, metric: str = "self_cpu_time_total") -> None:
        """Writes a line for each stack, with its whole microseconds, as flame graphs take them."""
        if not self._options.with_stack:
            raise AssertionError("export_stacks needs a profile that was made with with_stack=True")
        self._totals().export_stacks(path, metric)

    def export_memory_timeline(self, path: Path, device: _C.device | str | None = None) -> None:
        """Writes `memory(device)`'s timeline, in the form that the name's end says.

        `.html` is a page with a plot. `.raw.json.gz` lists (nanoseconds, action, bytes, role) for each change. Any
        other name gets JSON: a list of microseconds, and for each a list of 0 and the bytes of each role.
        """
        memory, epoch, name = self.memory(device), self._recordings()[0].epoch, os.fspath(path)
        if name.endswith(".html"):
            from rushlight.profiler import _report

            contents = _report.memory_page(memory)
        elif name.endswith((".raw.json", ".raw.json.gz")):
            contents = json.dumps(list(_memory.raw_changes(memory, epoch)))
        else:
            times = [epoch // 1000 + round(sample.time) for sample in memory.timeline]
            contents = json.dumps([times, [[0, *sample.by_role] for sample in memory.timeline]])
        with _trace.text_file(path) as file:
            file.write(contents)


def rank_and_size() -> tuple[int, int] | None:
    """This process's place in a job of several, by the variables that launchers set."""
    rank, size = os.environ.get("RANK", ""), os.environ.get("WORLD_SIZE", "")
    return (int(rank), int(size)) if rank.isdecimal() and size.isdecimal() and int(size) > 1 else None


def warn_without_gpu() -> None:
    if not rushlight.cuda.is_available():
        warnings.warn("CUDA is not available, so the profile will have no GPU kernels", stacklevel=3)
