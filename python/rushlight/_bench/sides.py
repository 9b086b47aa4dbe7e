"""Runs the sides of a benchmark in separate processes, of which only one is ever awake."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from rushlight._bench.machine import PACKAGE

OURS = "Rushlight"
T = TypeVar("T")


class BenchmarkError(Exception):
    """Something that the user can mend, which is shown without a traceback."""


def environment(threads: int, ours: bool) -> dict[str, str]:
    """The variables of a side's process. With those of our side, it imports this very copy of Rushlight."""
    # An allocator that the user's shell preloads would tune the sides that are meant to be plain.
    variables = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    if ours:
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, [str(PACKAGE.parent), variables.get("PYTHONPATH")]))
    return variables | dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(threads))


class Side:
    """A worker process that is suspended between calls, since idle OpenMP threads spin and would slow the next side."""

    def __init__(
        self, name: str, threads: int, peer_python: str | None = None, settings: Mapping[str, str] | None = None
    ) -> None:
        """`settings` are environment variables for this side alone."""
        self.name = name
        variables = environment(threads, ours=peer_python is None) | dict(settings or {})
        python = peer_python or sys.executable
        try:
            # In a group of its own it is spared Ctrl-C, and the kernel ends it if we die while it is suspended.
            self._process = subprocess.Popen(
                [python, "-P", str(Path(__file__).with_name("worker.py"))],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=variables,
                bufsize=0,
                process_group=0,
            )
        except OSError as error:
            raise BenchmarkError(f"cannot run {python} for the side '{name}': {error.strerror}.") from None

    def __enter__(self) -> Side:
        return self

    def __exit__(self, *exception: object) -> None:
        with self._process:
            self._process.kill()

    def exit_status(self) -> int:
        """Waits for the worker's end. A negative status is the signal that ended it."""
        return self._process.wait()

    def call(self, method: str, *arguments: object) -> Any:
        """Wakes the worker to run one of the methods in worker.py, and returns the result."""
        process = self._process
        assert process.stdin and process.stdout
        process.send_signal(signal.SIGCONT)
        with contextlib.suppress(BrokenPipeError):
            process.stdin.write(json.dumps([method, *arguments]).encode() + b"\n")
        try:
            answer = json.loads(process.stdout.readline())
        except ValueError:
            raise BenchmarkError(f"the side '{self.name}' failed in {method}; its own message is above.") from None
        process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        return answer


def survey(peer_python: str, *further: str) -> dict[str, list[str]]:
    """Which of torch, numpy and the `further` modules the peer's Python is `missing`, and its `prefixes`."""
    with Side("PyTorch", 1, peer_python) as side:
        return dict(side.call("survey", *further))


def require_peer(peer_python: str, *further: str) -> list[str]:
    """Returns the prefixes of the peer's Python, or raises if it can't run PyTorch's side."""
    found = survey(peer_python, *further)
    if found["missing"]:
        raise BenchmarkError(
            f"this benchmark compares with PyTorch, but {peer_python} has no {' and no '.join(found['missing'])}. "
            "Install what is missing, or pass --peer-python with a Python that has it."
        )
    return found["prefixes"]


def turns(sides: Sequence[T], rounds: int) -> Iterator[T]:
    """Each side once in each round. The order rotates, so that none always runs first."""
    for first in range(rounds):
        for offset in range(len(sides)):
            yield sides[(first + offset) % len(sides)]
