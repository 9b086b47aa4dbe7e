"""Starting and ending child processes, so that the parent never hangs and no child outlives it."""

from __future__ import annotations

import os
import pickle
import signal
import time
from collections.abc import Callable, Sequence
from multiprocessing import reduction
from multiprocessing.process import BaseProcess
from typing import Any, NamedTuple

from rushlight import _C
from rushlight.multiprocessing import reductions

# How often a waiting parent asks whether its children live. Their pipes usually tell it at once, but not if a child's
# own child holds them open.
POLL_SECONDS = 0.5


class Brood(NamedTuple):
    """The children of one call of `spawn`, as one of them sees it."""

    number: int
    #: In shared memory: whether each one's function has ended.
    has_ended: _C.Tensor


# What `init_process_group` and its exit handler need to know in a child of `spawn`.
brood: Brood | None = None
has_failed = False


def _forget_brood() -> None:
    global brood
    brood = None


os.register_at_fork(after_in_child=_forget_brood)


class Parcel:
    """Carries a child's arguments in a file in memory, unless the child is forked.

    Python writes arguments to a pipe, and waits forever if they are large and the child dies before it has read them.
    With a parcel, children also start side by side, and can report what they fail to unpickle.
    """

    def __init__(self, contents: object) -> None:
        self._contents = contents
        self._descriptor: int | None = None

    def __getstate__(self) -> object:
        self._descriptor = _C._make_shared_file(0)
        with open(self._descriptor, "wb", closefd=False) as file:
            reduction.ForkingPickler(file, pickle.HIGHEST_PROTOCOL).dump(self._contents)
        return reduction.DupFd(self._descriptor)

    def __setstate__(self, handle: Any) -> None:
        self._descriptor = handle.detach()

    def open(self) -> Any:
        if self._descriptor is None:
            return self._contents
        with open(self._descriptor, "rb") as file:
            file.seek(0)
            return pickle.load(file)

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)


def _run(parent: int, main: Callable[[Any, Parcel], None], link: object, parcel: Parcel) -> None:
    _C._end_with_process(parent)
    main(link, parcel)


def start(context: Any, main: Callable[[Any, Parcel], None], link: Any, contents: object, daemon: bool) -> BaseProcess:
    """Runs `main(link, parcel)` in a new process. `link` is the child's end of a pipe or socket, and is closed here."""
    parcel = Parcel(contents)
    process: BaseProcess = context.Process(target=_run, args=(os.getpid(), main, link, parcel), daemon=daemon)
    try:
        process.start()
    finally:
        parcel.close()
        link.close()
    reductions._awaiting_start.pop(process._popen, None)  # type: ignore[attr-defined]
    return process


def wait(processes: Sequence[BaseProcess], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    for process in processes:
        process.join(max(deadline - time.monotonic(), 0))


def end(processes: Sequence[BaseProcess], grace_seconds: float) -> None:
    """Kills those that do not end by themselves in time."""
    try:
        wait(processes, grace_seconds)
    finally:
        for process in processes:
            process.kill()
        for process in processes:
            process.join()


def signal_name(exit_code: int) -> str | None:
    """None if the process was not ended by a signal."""
    if exit_code >= 0:
        return None
    try:
        return signal.Signals(-exit_code).name
    except ValueError:
        return str(-exit_code)
