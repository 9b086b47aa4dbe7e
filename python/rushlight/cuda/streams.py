"""Queues of work on a GPU, and points in them."""

from __future__ import annotations

from typing import Any, Self

from rushlight import _C
from rushlight._gpu import DeviceLike, devices_in_use, index_of, usable
from rushlight.cuda._devices import current_device, set_device

__all__ = ["Event", "ExternalStream", "Stream"]


class Stream:
    """A queue of work that may run beside that of other streams. A lower `priority` is more urgent.

    Within `with stream:`, it and its device are current.
    """

    def __init__(self, device: DeviceLike = None, priority: int = 0) -> None:
        self._adopt(usable().Stream.from_pool(index_of(device), priority))

    def _adopt(self, queue: Any) -> Self:
        self._queue = queue
        self._entered: list[StreamContext] = []
        return self

    @property
    def device(self) -> _C.device:
        return _C.device("cuda", self.device_index)

    @property
    def device_index(self) -> int:
        return int(self._queue.device)

    @property
    def cuda_stream(self) -> int:
        """The driver's handle, for other libraries."""
        return int(self._queue.handle)

    @property
    def priority(self) -> int:
        return int(self._queue.priority())

    def query(self) -> bool:
        """Whether all of its work is done."""
        return bool(self._queue.is_idle())

    def synchronize(self) -> None:
        """Waits for all of its work."""
        self._queue.synchronize()

    def record_event(self, event: Event | None = None) -> Event:
        """Marks the work so far with `event`, or with a new one, and returns that."""
        event = Event() if event is None else event
        event.record(self)
        return event

    def wait_event(self, event: Event) -> None:
        """Later work on this stream waits for the event. The host does not."""
        event.wait(self)

    def wait_stream(self, stream: Stream) -> None:
        """Later work on this stream waits for all that `stream` has been given so far. The host does not."""
        self._queue.wait_for(stream._queue)

    def __enter__(self) -> Self:
        self._entered.append(StreamContext(self))
        self._entered[-1].__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._entered.pop().__exit__()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and (self.device, self.cuda_stream) == (other.device, other.cuda_stream)

    def __hash__(self) -> int:
        return hash((self.device_index, self.cuda_stream))

    def __repr__(self) -> str:
        return f"<rushlight.cuda.Stream device={self.device} cuda_stream={self.cuda_stream:#x}>"


class ExternalStream(Stream):
    """A stream that another library made, and must keep for as long as it is used here."""

    def __init__(self, stream_ptr: int, device: DeviceLike = None) -> None:
        self._adopt(usable().Stream(index_of(device), stream_ptr))


class Event:
    """A point in a stream's work. With `blocking`, a thread that waits for it gives up its core."""

    def __init__(self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False) -> None:
        if interprocess:
            raise NotImplementedError("events cannot be shared between processes")
        self._event = usable().Event(bool(enable_timing), bool(blocking))

    @property
    def device(self) -> _C.device | None:
        """None until it is recorded."""
        return _C.device("cuda", self._event.device) if self._event.device >= 0 else None

    @property
    def cuda_event(self) -> int:
        """The driver's handle, or 0 until it is recorded."""
        return int(self._event.handle)

    def record(self, stream: Stream | None = None) -> None:
        """Marks the work that a stream, by default the current one, has been given so far."""
        self._event.record((stream or current_stream())._queue)

    def wait(self, stream: Stream | None = None) -> None:
        """Later work on a stream, by default the current one, waits for the marked work."""
        self._event.block((stream or current_stream())._queue)

    def query(self) -> bool:
        """Whether the marked work is done."""
        return bool(self._event.is_done())

    def synchronize(self) -> None:
        """Waits for the marked work."""
        self._event.synchronize()

    def elapsed_time(self, end_event: Event) -> float:
        """In milliseconds. Both events must have `enable_timing`, and be done."""
        return float(self._event.milliseconds_until(end_event._event))


def current_stream(device: DeviceLike = None) -> Stream:
    """The stream on which this thread's operators run on that GPU."""
    return Stream.__new__(Stream)._adopt(usable().current_stream(index_of(device)))


def default_stream(device: DeviceLike = None) -> Stream:
    """The stream that is current until another is chosen."""
    return Stream.__new__(Stream)._adopt(usable().Stream(index_of(device), 0))


def set_stream(stream: Stream | None) -> None:
    """Makes a stream and its device current on this thread. None changes nothing."""
    if stream is not None:
        set_device(stream.device_index)
        usable().set_stream(stream._queue)


def is_current_stream_capturing() -> bool:
    """Whether work is being recorded in a CUDA graph, rather than run."""
    return bool(devices_in_use()) and bool(current_stream()._queue.is_capturing())


class StreamContext:
    """A block within which a stream and its device are current. With None it does nothing."""

    def __init__(self, stream: Stream | None) -> None:
        self.stream = stream
        self._outer: list[tuple[int, Stream]] = []

    def __enter__(self) -> None:
        if self.stream is not None:
            self._outer.append((current_device(), current_stream(self.stream.device)))
            set_stream(self.stream)

    def __exit__(self, *exception: object) -> None:
        if self.stream is not None:
            device, outer = self._outer.pop()
            set_stream(outer)
            set_device(device)


def stream(stream: Stream | None) -> StreamContext:
    """A block within which this stream and its device are current."""
    return StreamContext(stream)
