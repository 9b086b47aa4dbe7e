"""Runs one function in several processes, which fail together."""

from __future__ import annotations

import multiprocessing
import sys
import time
import traceback
from collections.abc import Callable, Iterable
from multiprocessing import connection
from multiprocessing.process import BaseProcess
from typing import Any

from rushlight import _C, _spans
from rushlight.multiprocessing import _children

__all__ = [
    "ProcessContext",
    "ProcessException",
    "ProcessExitedException",
    "ProcessRaisedException",
    "SpawnContext",
    "spawn",
    "start_processes",
]

# What a process has between SIGTERM and SIGKILL. A failure ends the job within ten seconds.
_GRACE_SECONDS = 5.0


class ProcessException(Exception):
    """A child failed. `error_index` is its number."""

    def __init__(self, msg: str, error_index: int, error_pid: int) -> None:
        super().__init__(msg)
        self.msg = msg
        self.error_index = error_index
        self.pid = self.error_pid = error_pid

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.msg, self.error_index, self.pid)


class ProcessRaisedException(ProcessException):
    """A child raised an exception, whose traceback is in the message."""


class ProcessExitedException(ProcessException):
    """A child was ended by a signal, or exited with a code other than 0."""

    def __init__(
        self, msg: str, error_index: int, error_pid: int, exit_code: int, signal_name: str | None = None
    ) -> None:
        super().__init__(msg, error_index, error_pid)
        self.exit_code = exit_code
        self.signal_name = signal_name

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.msg, self.error_index, self.pid, self.exit_code, self.signal_name)


def _main(report: connection.Connection, parcel: _children.Parcel) -> None:
    try:
        function, _children.brood, arguments = parcel.open()
        function(_children.brood.number, *arguments)
    except SystemExit as error:
        _children.has_failed = error.code not in (None, 0)
        raise
    except KeyboardInterrupt:
        # Ctrl-C reaches the parent too, and one traceback is enough.
        _children.has_failed = True
        sys.exit(130)
    except Exception:
        _children.has_failed = True
        report.send(traceback.format_exc())
        sys.exit(1)
    finally:
        if _children.brood is not None and not _children.has_failed:
            _children.brood.has_ended[_children.brood.number] = True


class ProcessContext:
    """The processes that `start_processes` started."""

    def __init__(self, processes: list[BaseProcess], reports: list[connection.Connection]) -> None:
        self.processes = processes
        self._reports = dict(enumerate(reports))
        self._running = dict(enumerate(processes))

    def pids(self) -> list[int]:
        """The id of each process."""
        return [process.pid or 0 for process in self.processes]

    def join(self, timeout: float | None = None, grace_period: float | None = None) -> bool:
        """Waits until one more process ends, and says whether all have.

        If one has failed, this gives the others `grace_period` seconds to finish, ends them, and raises.
        """
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        count = len(self._running)
        while self._running:
            sources: list[Any] = [*self._reports.values(), *(process.sentinel for process in self._running.values())]
            connection.wait(sources, min(max(deadline - time.monotonic(), 0), _children.POLL_SECONDS))
            if failure := self._find_failure():
                # The one that failed may still be printing its output.
                _children.wait([self.processes[failure.error_index]], _children.POLL_SECONDS)
                _children.wait(self.processes, grace_period or 0)
                self._end_all()
                raise failure
            if len(self._running) < count or time.monotonic() >= deadline:
                break
        return not self._running

    def _find_failure(self) -> ProcessException | None:
        # Codes first: a process that has ended has by then written its report.
        codes = {index: process.exitcode for index, process in self._running.items()}
        for index, code in codes.items():
            if name := _children.signal_name(code or 0):
                message = f"process {index} terminated with signal {name}"
                return ProcessExitedException(message, index, self.pids()[index], code or 0, name)
        for index, code in codes.items():
            if text := self._read_report(index):
                message = f"\n\n-- Process {index} terminated with the following error:\n{text}"
                return ProcessRaisedException(message, index, self.pids()[index])
            if code:
                message = f"process {index} terminated with exit code {code}"
                return ProcessExitedException(message, index, self.pids()[index], code)
            if code == 0:
                del self._running[index]
                self._reports.pop(index, None)
        return None

    def _read_report(self, index: int) -> str | None:
        if index not in self._reports or not self._reports[index].poll():
            return None
        with self._reports.pop(index) as report:
            try:
                return str(report.recv())
            except (EOFError, OSError):
                return None

    def _end_all(self) -> None:
        for process in self.processes:
            process.terminate()
        _children.end(self.processes, _GRACE_SECONDS)
        self._reports.clear()


class SpawnContext(ProcessContext):
    """The older name of `ProcessContext`."""


def start_processes(
    fn: Callable[..., object],
    args: Iterable[Any] = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> ProcessContext | None:
    """Runs `fn(i, *args)` in a new process for each `i` below `nprocs`. They end when this process does.

    With `join`, this waits for all of them; if one fails, it ends the others and raises. Otherwise it returns at once.
    """
    context, arguments = multiprocessing.get_context(start_method), tuple(args)
    if _spans.around_rank is not None:
        fn = _spans.around_rank(fn)
    group = ProcessContext([], [])
    has_ended = _C.ops.zeros(max(nprocs, 0), dtype=_C.bool, device="cpu").share_memory_()
    try:
        for index in range(nprocs):
            group._reports[index], theirs = context.Pipe(duplex=False)
            contents = fn, _children.Brood(index, has_ended), arguments
            group._running[index] = _children.start(context, _main, theirs, contents, daemon)
            group.processes.append(group._running[index])
        if not join:
            return group
        while not group.join():
            pass
    except BaseException as error:
        if isinstance(error, KeyboardInterrupt):
            # Ctrl-C has reached the children too, which may be saving their work.
            _children.wait(group.processes, _children.POLL_SECONDS)
        group._end_all()
        raise
    return None


def spawn(
    fn: Callable[..., object],
    args: Iterable[Any] = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> ProcessContext | None:
    """`start_processes`, by its better-known name."""
    return start_processes(fn, args, nprocs, join, daemon, start_method)
