"""CUDA graphs: a GPU's work, recorded once and then launched as a whole."""

from __future__ import annotations

import contextlib
import functools

from rushlight._gpu import usable
from rushlight.cuda._devices import current_device, synchronize
from rushlight.cuda.streams import Stream, StreamContext

__all__ = ["CUDAGraph", "graph", "graph_pool_handle"]

_ERROR_MODES = ("global", "thread_local", "relaxed")


def graph_pool_handle() -> tuple[int, int]:
    """Names a new pool of memory, which graphs that never run at the same time may share."""
    return 0, usable().Graph.new_pool()


class CUDAGraph:
    """A replay reads and writes the very tensors that the capture did. So fill those with `copy_`, and keep them."""

    def __init__(self) -> None:
        self._graph = usable().Graph()

    def capture_begin(self, pool: tuple[int, int] | None = None, capture_error_mode: str = "global") -> None:
        """Records the current stream's work from here on. In every mode, other threads go on undisturbed."""
        if capture_error_mode not in _ERROR_MODES:
            raise RuntimeError(f"capture_error_mode must be one of {_ERROR_MODES}, but got {capture_error_mode!r}")
        self._graph.begin_capture((pool or graph_pool_handle())[1])

    def capture_end(self) -> None:
        self._graph.end_capture()

    def replay(self) -> None:
        """Launches the recorded work on the current stream. Random operators draw new numbers each time."""
        self._graph.replay()

    def reset(self) -> None:
        """Drops the recorded work."""
        self._graph.reset()

    def pool(self) -> tuple[int, int]:
        """The pool of its memory, for another graph to share."""
        if self._graph.pool() == 0:
            raise RuntimeError("the graph has no pool, as it has not been captured")
        return 0, self._graph.pool()


@functools.cache
def _capture_stream(device: int) -> Stream:
    """One for all graphs, as blocks of a shared pool are only reused on their own stream."""
    return Stream(device)


class graph:
    """A block whose work is recorded in `cuda_graph`, rather than run."""

    def __init__(
        self,
        cuda_graph: CUDAGraph,
        pool: tuple[int, int] | None = None,
        stream: Stream | None = None,
        capture_error_mode: str = "global",
    ) -> None:
        self.cuda_graph, self.pool, self.capture_error_mode = cuda_graph, pool, capture_error_mode
        self.capture_stream = stream or _capture_stream(current_device())

    def __enter__(self) -> None:
        synchronize()
        with contextlib.ExitStack() as stack:
            stack.enter_context(StreamContext(self.capture_stream))
            self.cuda_graph.capture_begin(self.pool, self.capture_error_mode)
            self._on_stream = stack.pop_all()

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        with self._on_stream:
            if kind is None:
                self.cuda_graph.capture_end()
            else:
                self.cuda_graph.reset()
