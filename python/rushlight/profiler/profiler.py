"""The profiler, and the schedules that switch it on and off over the steps of a loop."""

from __future__ import annotations

import enum
import json
import os
import time
import warnings
from collections.abc import Callable, Iterable
from typing import Self

import rushlight
from rushlight import _C, _spans
from rushlight.profiler._events import STEP_PREFIX
from rushlight.profiler._recording import Options, Results, warn_without_gpu
from rushlight.profiler._trace import Path

__all__ = [
    "ProfilerAction",
    "ProfilerActivity",
    "kineto_available",
    "profile",
    "schedule",
    "supported_activities",
    "tensorboard_trace_handler",
]


class ProfilerActivity(enum.Enum):
    """What to time. There is never any work on an XPU."""

    CPU = 0
    XPU = 1
    CUDA = 2


class ProfilerAction(enum.Enum):
    """What a schedule says of a step. The recorder needs no warming, so it is off during WARMUP."""

    NONE = 0
    WARMUP = 1
    RECORD = 2
    RECORD_AND_SAVE = 3


_RECORDING = (ProfilerAction.RECORD, ProfilerAction.RECORD_AND_SAVE)


def supported_activities() -> set[ProfilerActivity]:
    """The CPU, and CUDA if there is a GPU."""
    return {ProfilerActivity.CPU, ProfilerActivity.CUDA} if rushlight.cuda.is_available() else {ProfilerActivity.CPU}


def kineto_available() -> bool:
    """True. Programs ask this to learn whether `profile` can be used."""
    return True


def schedule(
    *, wait: int, warmup: int, active: int, repeat: int = 0, skip_first: int = 0, skip_first_wait: int = 0
) -> Callable[[int], ProfilerAction]:
    """After `skip_first` steps come cycles of `wait`, `warmup` and `active` steps: `repeat` of them, or with 0 no end.

    If `skip_first_wait` is not 0, the first cycle does not wait.

    >>> plan = torch.profiler.schedule(wait=1, warmup=1, active=2, repeat=1)
    >>> [plan(step).name for step in range(5)]
    ['NONE', 'WARMUP', 'RECORD', 'RECORD_AND_SAVE', 'NONE']
    """
    if active < 1 or min(wait, warmup, repeat, skip_first) < 0:
        raise AssertionError(
            "a schedule needs at least one active step and no negative number, but got "
            f"{wait=}, {warmup=}, {active=}, {repeat=} and {skip_first=}"
        )

    def action_at(step: int) -> ProfilerAction:
        if step < 0:
            raise AssertionError(f"a step cannot be negative, but got {step}")
        cycle, place = divmod(step - skip_first + (wait if skip_first_wait else 0), wait + warmup + active)
        if step < skip_first or 0 < repeat <= cycle or place < wait:
            return ProfilerAction.NONE
        if place < wait + warmup:
            return ProfilerAction.WARMUP
        return ProfilerAction.RECORD if place < wait + warmup + active - 1 else ProfilerAction.RECORD_AND_SAVE

    return action_at


def tensorboard_trace_handler(
    dir_name: Path, worker_name: str | None = None, use_gzip: bool = False
) -> Callable[[profile], None]:
    """An `on_trace_ready` that writes each cycle's trace into a folder, under a name that TensorBoard looks for."""

    def write_trace(finished: profile) -> None:
        os.makedirs(dir_name, exist_ok=True)
        worker = worker_name or f"{os.uname().nodename}_{os.getpid()}"
        name = f"{worker}.{time.time_ns()}.pt.trace.json{'.gz' if use_gzip else ''}"
        finished.export_chrome_trace(os.path.join(dir_name, name))

    return write_trace


def _checked(activities: Iterable[ProfilerActivity]) -> set[ProfilerActivity]:
    given = list(activities)
    if not all(isinstance(activity, ProfilerActivity) for activity in given):
        raise TypeError(f"activities must be members of ProfilerActivity, but got {given}")
    return set(given)


class profile(Results):
    """Records the operators, backward nodes, optimizer steps and the like of all threads, from `start` to `stop`.

    With a `schedule` it records only some steps, which `step` counts, and calls `on_trace_ready(self)` after each
    cycle. A cycle's results replace the last one's unless `acc_events` is set.

    >>> with torch.profiler.profile() as recorded:
    ...     product = torch.ones(8, 16) @ torch.ones(16, 4)
    >>> [(row.count, row.flops) for row in recorded.key_averages() if row.key == "aten::matmul"]
    [(1, 1024)]
    """

    def __init__(
        self,
        *,
        activities: Iterable[ProfilerActivity] | None = None,
        schedule: Callable[[int], ProfilerAction] | None = None,
        on_trace_ready: Callable[[profile], object] | None = None,
        record_shapes: bool = False,
        profile_memory: bool = False,
        with_stack: bool = False,
        with_flops: bool = False,
        with_modules: bool = False,
        experimental_config: _C._ExperimentalConfig | None = None,
        execution_trace_observer: None = None,
        acc_events: bool = False,
    ) -> None:
        if not isinstance(experimental_config, _C._ExperimentalConfig | None):
            raise NotImplementedError("profile: the only experimental_config is _ExperimentalConfig(verbose=...)")
        if execution_trace_observer is not None:
            raise NotImplementedError("profile: execution_trace_observer is not supported")
        self.activities = supported_activities() if activities is None else _checked(activities)
        use_cpu, use_gpu = ProfilerActivity.CPU in self.activities, ProfilerActivity.CUDA in self.activities
        if not (use_cpu or use_gpu):
            raise AssertionError(f"a profile needs the activity CPU or CUDA, but got {list(self.activities)}")
        if use_gpu:
            warn_without_gpu()
        super().__init__(Options(use_cpu, use_gpu, record_shapes, profile_memory, with_stack, with_flops, with_modules))
        self.record_shapes = record_shapes
        self.profile_memory = profile_memory
        self.with_stack = with_stack
        self.with_flops = with_flops
        self.with_modules = with_modules
        self.acc_events = acc_events
        self.on_trace_ready = on_trace_ready
        self.record_steps = schedule is not None
        self.schedule = schedule or (lambda step: ProfilerAction.RECORD)
        self.step_num = 0
        self.current_action = self._action()
        self._has_started = False
        self._step_ticket = 0

    @property
    def profiler(self) -> Self | None:
        """Itself once it has recorded. Programs reach PyTorch's `function_events` and the like through this."""
        return self if self._finished or self._running else None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def start(self) -> None:
        """Starts to record, or to follow the schedule."""
        if self._has_started:
            raise RuntimeError("this profile is already running")
        self._has_started = True
        self._begin_step()

    def stop(self) -> None:
        """Ends it. A cycle that was being recorded goes to `on_trace_ready`."""
        if not self._has_started:
            raise AssertionError("this profile is not running, so it cannot be stopped")
        self._has_started = False
        self._end_step()
        self._end_cycle()
        if self.current_action is ProfilerAction.WARMUP and not self._finished:
            # As in PyTorch, a loop that is too short for its schedule has empty results.
            self._start_recording()
            self._stop_recording()

    def step(self) -> None:
        """Says that the loop's next step begins."""
        self._end_step()
        self.step_num += 1
        previous, self.current_action = self.current_action, self._action()
        if previous is ProfilerAction.RECORD_AND_SAVE or self.current_action not in _RECORDING:
            self._end_cycle()
        if self._has_started:
            self._begin_step()

    def _action(self) -> ProfilerAction:
        action = self.schedule(self.step_num)
        if not isinstance(action, ProfilerAction):
            raise TypeError(f"a schedule must return a ProfilerAction, but got {action!r} for step {self.step_num}")
        return action

    def _begin_step(self) -> None:
        if self.current_action in _RECORDING and self._running is None:
            self._start_recording()
        if self.record_steps and self._running is not None:
            self._step_ticket = _C._begin_span(_spans.USER, f"{STEP_PREFIX}{self.step_num}")

    def _end_step(self) -> None:
        _C._end_span(self._step_ticket)
        self._step_ticket = 0

    def _end_cycle(self) -> None:
        if self._running is None:
            return
        self._stop_recording(keeps_earlier=self.acc_events)
        if self.on_trace_ready is not None:
            self.on_trace_ready(self)

    def toggle_collection_dynamic(self, enable: bool, activities: Iterable[ProfilerActivity]) -> None:
        """Pauses or resumes the timing of these activities, for the rest of the cycle."""
        chosen = _checked(activities)
        if self._running is None:
            warnings.warn("toggle_collection_dynamic has no effect while the profile is not recording", stacklevel=2)
            return
        if ProfilerActivity.CPU in chosen:
            self._running.recorder.time_host(bool(enable))
        if ProfilerActivity.CUDA in chosen:
            self._running.recorder.time_device(bool(enable) and self._options.use_gpu)

    def add_metadata(self, key: str, value: str) -> None:
        """Puts a string at the top level of the trace."""
        self.add_metadata_json(key, json.dumps(value))

    def add_metadata_json(self, key: str, value: str) -> None:
        """Puts what this JSON text holds at the top level of the trace."""
        if not isinstance(key, str) or key == "traceEvents":
            raise ValueError(f"the key of metadata must be a string other than 'traceEvents', but got {key!r}")
        # Python reads NaN and Infinity, which a trace may not have.
        self._metadata[key] = json.loads(value, parse_constant=str)

    preset_metadata_json = add_metadata_json
