"""Measures cases on Rushlight and on its peer, which take turns in processes of their own."""

from __future__ import annotations

import contextlib
import functools
import signal
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from rushlight._autoprof.agreement import compare_digests
from rushlight._autoprof.case import Case
from rushlight._autoprof.rows import Point, Row
from rushlight._autoprof.trial import LONG_CALL_SECONDS
from rushlight._bench.sides import OURS, BenchmarkError, Side, turns

# How long a side runs in each turn. A large streaming call takes up to a millisecond, and several to fill the cache.
TURN_SECONDS = {"small": 1e-3, "medium": 2e-3, "large": 6e-3}
# A call that takes this long is timed by the run whose results are compared, unless the row is doubtful.
SLOW_CALL_SECONDS = 0.2

SETUP = """
import importlib.util, sys
spec = importlib.util.spec_from_file_location("autoprof", path)
sys.modules["autoprof"] = importlib.util.module_from_spec(spec)
from autoprof.trial import Session
session = Session(lib, timeout)
"""


class Failure(Exception):
    """An operator raised, or ended its process."""


class Library(contextlib.ExitStack):
    """A side whose process is replaced when an operator ends it."""

    def __init__(
        self, name: str, threads: int, timeout: float, python: str | None = None, settings: Mapping[str, str] = {}
    ) -> None:
        super().__init__()
        self.name, self.timeout = name, timeout
        self._start = functools.partial(Side, name, threads, python, settings)
        self._side: Side | None = None

    def side(self) -> Side:
        if self._side is None:
            side = self.enter_context(self._start())
            self.version: str = side.call("load", "rushlight" if self.name == OURS else "torch")
            side.call("define", SETUP, {"path": str(Path(__file__).with_name("__init__.py")), "timeout": self.timeout})
            self._side = side
        return self._side

    def ask(self, method: str, *arguments: object) -> Any:
        """Calls a method of trial.py's `Session`."""
        side = self.side()
        try:
            answer = side.call("evaluate", f"session.answer(*{[method, *arguments]!r})")
        except BenchmarkError:
            status = side.exit_status()
            self.close()
            self._side = None
            if status == -signal.SIGALRM:
                raise Failure(f"gave no answer in {self.timeout:g} s") from None
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            raise Failure(f"ended its process ({cause})") from None
        if "error" in answer:
            raise Failure(answer["error"])
        return answer["value"]


class Survey:
    def __init__(
        self, ours: Library, peer: Library | None, rounds: int, kernel_time: bool, is_doubtful: Callable[[Row], bool]
    ) -> None:
        """A row that `is_doubtful` gets further rounds."""
        self.ours, self.peer = ours, peer
        self.rounds, self.kernel_time, self.is_doubtful = rounds, kernel_time, is_doubtful

    def measure(self, case: Case, point: Point) -> Row | None:
        """The row, which says so if the operator failed. None if the case has no such layout or pass."""
        row = Row(case.operator, case.arguments, point)
        try:
            prepared = self.ours.ask("prepare", list(case), *point)
            if prepared is None:
                return None
            row.inputs = " ".join("x".join(map(str, shape)) or "1" for shape in prepared["shapes"])
            first_runs = {self.ours: prepared} | self._agreeing_peer(case, row, prepared["results"])
            libraries = list(first_runs)
            for library, run in first_runs.items():
                if run["seconds"] > SLOW_CALL_SECONDS:
                    row.seconds[library.name] = run["seconds"]
            self._time([library for library in libraries if library.name not in row.seconds], row, self.rounds)
            if self.is_doubtful(row):
                self._time(libraries, row, 2 * self.rounds)
            for library in libraries if self.kernel_time else ():
                if seconds := self._ask(library, row, "kernel_seconds", row.seconds.get(library.name)):
                    row.kernel_seconds[library.name] = seconds
        except Failure as failure:
            return Row(case.operator, case.arguments, point, row.inputs, failed=True, note=str(failure))
        return row

    def _ask(self, library: Library, row: Row, method: str, *arguments: object) -> Any:
        """A failure of the peer is only noted, and it is asked no more about this row."""
        if library is self.ours:
            return library.ask(method, *arguments)
        try:
            return None if row.note else library.ask(method, *arguments)
        except Failure as failure:
            row.note = f"the peer: {failure}"
            return None

    def _agreeing_peer(self, case: Case, row: Row, results: list[dict[str, Any]]) -> dict[Library, Any]:
        if self.peer is None or case.counterpart == ():
            return {}
        prepared = self._ask(self.peer, row, "prepare", list(case), *row.point)
        if prepared is None:
            return {}
        if difference := compare_digests(results, prepared["results"], case.agreement):
            raise Failure(f"disagrees with the peer: {difference}")
        return {self.peer: prepared}

    def _time(self, libraries: list[Library], row: Row, rounds: int) -> None:
        timed = set()
        for library in turns(libraries, rounds):
            best = row.seconds.get(library.name)
            # The noise of a turn is small beside a long call.
            if library.name in timed and best and best > LONG_CALL_SECONDS:
                continue
            timed.add(library.name)
            if seconds := self._ask(library, row, "seconds", TURN_SECONDS[row.point.size]):
                row.seconds[library.name] = min(seconds, best or seconds)
