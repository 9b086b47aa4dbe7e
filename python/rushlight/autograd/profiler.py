"""PyTorch's older profiler, which has no schedules. It records what `rushlight.profiler.profile` does."""

from __future__ import annotations

from typing import Any, Self

from rushlight.profiler._event_list import EventList
from rushlight.profiler._events import FunctionEvent
from rushlight.profiler._ranges import record_function
from rushlight.profiler._recording import Options, Results, warn_without_gpu

__all__ = ["EventList", "FunctionEvent", "profile", "record_function"]


class profile(Results):
    """Records a block, unless it is not `enabled`. `use_device="cuda"` also times kernels on GPUs.

    `use_cuda` is an older way to say that. `use_kineto` chooses between PyTorch's recorders; here there is one.
    """

    def __init__(
        self,
        enabled: bool = True,
        *,
        use_cuda: bool = False,
        use_device: str | None = None,
        record_shapes: bool = False,
        with_flops: bool = False,
        profile_memory: bool = False,
        with_stack: bool = False,
        with_modules: bool = False,
        use_kineto: bool = False,
        use_cpu: bool = True,
        acc_events: bool = False,
    ) -> None:
        if use_device not in (None, "cpu", "cuda"):
            raise ValueError(f"use_device must be None, 'cpu' or 'cuda', but got {use_device!r}")
        use_gpu = use_cuda or use_device == "cuda"
        if use_gpu and enabled:
            warn_without_gpu()
        super().__init__(Options(use_cpu, use_gpu, record_shapes, profile_memory, with_stack, with_flops, with_modules))
        self.enabled = enabled
        self.acc_events = acc_events

    def __enter__(self) -> Self | None:
        if not self.enabled:
            return None
        self._start_recording()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop_recording(keeps_earlier=self.acc_events)

    def __str__(self) -> str:
        return self.table() if self._finished else "<unfinished profile>"

    def table(self, *args: Any, **kwargs: Any) -> str:
        """`EventList.table` of the events."""
        return self.events().table(*args, **kwargs)
