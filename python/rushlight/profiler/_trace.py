"""Chrome's Trace Event format, in JSON. Categories and arguments have PyTorch's names."""

from __future__ import annotations

import gzip
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, TYPE_CHECKING, Any

from rushlight import _spans
from rushlight.profiler._events import FunctionEvent

if TYPE_CHECKING:
    from rushlight.profiler._memory import MemoryProfile

Path = str | os.PathLike[str]
Entry = dict[str, Any]

_CATEGORIES = {
    _spans.COMMUNICATION: "communication",
    _spans.BACKGROUND: "communication",
    _spans.LOADER: "user_annotation",
    _spans.OPTIMIZER: "user_annotation",
    _spans.USER: "user_annotation",
    _spans.MODULE: "python_function",
    _spans.KERNEL: "kernel",
}
# A GPU is drawn as a process. Linux has no process ids from here on.
_FIRST_GPU = 2**22


def text_file(path: Path) -> IO[str]:
    """Opens a file for writing, through gzip if its name says so."""
    if os.fspath(path).endswith(".gz"):
        return gzip.open(path, "wt", compresslevel=3, encoding="utf-8")
    return open(path, "w", encoding="utf-8")


def _arguments(event: FunctionEvent) -> Entry:
    arguments: Entry = {"External id": event.id}
    if event.sequence_nr >= 0:
        arguments["Sequence number"] = event.sequence_nr
    if event._shapes:
        arguments |= {"Input Dims": event.input_shapes, "Input type": event.input_dtypes}
    if event.module:
        arguments["Module"] = event.module
    if event.stack:
        arguments["Call stack"] = ";".join(event.stack)
    if event.total_flops:
        arguments["GFLOP/s"] = round(event.gflops_per_second, 3)
    if event.total_bytes:
        arguments["GB/s"] = round(event.gigabytes_per_second, 3)
    return arguments


def _slices(events: Iterable[FunctionEvent], process: int) -> Iterator[Entry]:
    starts: dict[int, tuple[int, int, float]] = {}
    arrows: list[tuple[str, int, int]] = []
    for event in events:
        is_kernel = event._kind == _spans.KERNEL
        pid, (start, end) = _FIRST_GPU + event.device_index if is_kernel else process, event.time_range
        starts[event.id] = pid, event.thread, start
        category = _CATEGORIES.get(event._kind, "cpu_op")
        entry = {"name": event.trace_name, "cat": category, "pid": pid, "tid": event.thread}
        if event.is_async:
            # Slices of one thread must nest, and these overlap.
            yield entry | {"ph": "b", "id": event.id, "ts": start, "args": _arguments(event)}
            yield entry | {"ph": "e", "id": event.id, "ts": end}
        else:
            yield entry | {"ph": "X", "ts": start, "dur": round(end - start, 3), "args": _arguments(event)}
        if is_kernel and event._parent_id is not None:
            arrows.append(("ac2g", event._parent_id, event.id))
        elif event._forward_id is not None and not event.name.startswith("autograd::engine"):
            arrows.append(("fwdbwd", event._forward_id, event.id))

    for name, source, target in arrows:
        if source in starts:
            for phase, (pid, tid, time) in (("s", starts[source]), ("f", starts[target])):
                yield {
                    "name": name,
                    "cat": name,
                    "ph": phase,
                    "bp": "e",
                    "id": target,
                    "pid": pid,
                    "tid": tid,
                    "ts": time,
                }
    tracks = sorted({start[:2] for start in starts.values()})
    for pid in sorted({process, *(pid for pid, _ in tracks)}):
        name = "Rushlight" if pid == process else f"GPU {pid - _FIRST_GPU}"
        yield {"name": "process_name", "ph": "M", "pid": pid, "tid": 0, "args": {"name": name}}
    for pid, tid in tracks:
        name = f"{'thread' if pid == process else 'stream'} {tid}"
        yield {"name": "thread_name", "ph": "M", "pid": pid, "tid": tid, "args": {"name": name}}


def _counters(memories: Iterable[MemoryProfile], process: int) -> Iterator[Entry]:
    for memory in memories:
        name = f"memory of {memory.device}"
        for sample in memory.timeline:
            yield {"name": name, "ph": "C", "pid": process, "ts": sample.time, "args": {"bytes": sample.total}}


def write(
    path: Path,
    events: Iterable[FunctionEvent],
    memories: Iterable[MemoryProfile] = (),
    metadata: Mapping[str, object] = {},
) -> None:
    """It holds one event at a time."""
    encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
    with text_file(path) as file:
        file.write(encode({"schemaVersion": 1, "displayTimeUnit": "ms", **metadata})[:-1])
        separator = ',"traceEvents":[\n'
        for entries in (_slices(events, os.getpid()), _counters(memories, os.getpid())):
            for entry in entries:
                file.write(separator + encode(entry))
                separator = ",\n"
        file.write("\n]}\n")
