"""`rushlight profile`: runs a program in this process, under a profile that ends however the program does."""

from __future__ import annotations

import atexit
import builtins
import contextlib
import functools
import importlib.machinery
import os
import runpy
import shlex
import signal
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rushlight import _alias, _spans
from rushlight.profiler import _report, _table
from rushlight.profiler._memory import MemoryProfile
from rushlight.profiler._recording import Options, Results, rank_and_size
from rushlight.profiler._units import format_bytes, format_time


class Plan(NamedTuple):
    """What is profiled, and where the results go."""

    title: str
    #: The files' paths, without their endings.
    stem: str
    options: Options
    rows: int

    def for_rank(self, rank: int) -> Plan:
        """Only the first rank prints its table."""
        rows = self.rows if rank == 0 else 0
        return Plan(f"{self.title} (rank {rank})", f"{self.stem}.rank{rank}", self.options, rows)


@contextlib.contextmanager
def _replacing(path: str) -> Iterator[str]:
    """A launcher may kill this process as it writes, which must not leave half a file under the real name."""
    draft = f"{path}.part"
    # A program may clear the folder of its results as it starts.
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    try:
        yield draft
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)


def _say(text: str) -> None:
    # The program may have replaced or closed its own stream, or left its last line unfinished.
    with contextlib.suppress(OSError, ValueError, AttributeError):
        sys.stdout.flush()
    encoded = text.encode(sys.getfilesystemencoding(), "backslashreplace")
    with contextlib.suppress(OSError):
        os.write(sys.__stdout__.fileno() if sys.__stdout__ and not sys.__stdout__.closed else 2, encoded)


class Run(Results):
    """The profile of one process."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan.options)
        self.plan = plan
        self.outcome = "finished"
        self._process = os.getpid()
        # A scheduler ends a job with this signal, and so does a launcher when another rank has failed.
        if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, self._terminate)
            os.register_at_fork(after_in_child=self._restore_signal)
        _spans.around_rank = lambda function: functools.partial(_run_rank, plan, function)
        self._start_recording()

    def _restore_signal(self) -> None:
        if signal.getsignal(signal.SIGTERM) == self._terminate:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def _terminate(self, number: int, frame: object) -> None:
        if self._running is None:
            # The files are being written, and the process ends after that anyway.
            return
        self.outcome = "was terminated"
        self.finish()
        self._restore_signal()
        signal.raise_signal(number)

    @contextlib.contextmanager
    def noting_outcome(self) -> Iterator[None]:
        try:
            yield
        except SystemExit as error:
            if error.code not in (None, 0):
                self.outcome = f"exited with {error.code}"
            raise
        except BaseException as error:
            self.outcome = (
                "was interrupted" if isinstance(error, KeyboardInterrupt) else f"raised {type(error).__name__}"
            )
            raise

    def finish(self) -> None:
        """Writes the results, once, and not in a forked child."""
        if self._running is None or os.getpid() != self._process:
            return
        self._stop_recording()
        totals, memories = self._totals(), self._memories()
        if not totals and self.outcome.startswith("raised"):
            # A syntax error or a wrong name must not cost the files of an earlier run.
            return
        notes = list(self._notes(memories))
        report, trace = f"{self.plan.stem}.profile.html", f"{self.plan.stem}.trace.json"
        averages, text = totals.key_averages(), "\n"
        if self.plan.rows and averages:
            text += _table.brief(averages, self.plan.rows)
            text += f"Time from start to end: {format_time(self._elapsed())}\n"
            text += "".join(f"Peak memory of {memory.device}: {format_bytes(memory.peak)}\n" for memory in memories)
        _say(text + "".join(f"{note}\n" for note in notes))
        page = _report.full_page(self.plan.title, self._facts(memories), notes, totals, self._step_ends(), memories)
        try:
            with _replacing(report) as draft:
                Path(draft).write_text(page, encoding="utf-8", errors="backslashreplace")
            with _replacing(trace) as draft:
                self._write_trace(draft)
        except OSError as error:
            print(f"rushlight: error: the profile could not be written: {error}", file=sys.stderr)
        else:
            _say(f"Report: {report}\nTrace: {trace}\n")

    def _elapsed(self) -> float:
        recorder = self._recordings()[0].recorder
        return (recorder.end() - recorder.start()) / 1000

    def _facts(self, memories: Sequence[MemoryProfile]) -> dict[str, str]:
        recorder, totals = self._recordings()[0].recorder, self._totals()
        return {
            "The program": self.outcome,
            "From start to end": format_time(self._elapsed()),
            "Within events": format_time(totals.self_cpu_time_total),
            **{f"Peak memory of {memory.device}": format_bytes(memory.peak) for memory in memories},
            "Events": f"{recorder.event_count() + recorder.dropped_events():,}",
            "Layout conversions": f"{sum(row.count for row in totals if row._kind == _spans.CONVERSION):,}",
        }

    def _notes(self, memories: Sequence[MemoryProfile]) -> Iterator[str]:
        if dropped := self._dropped_events():
            yield (
                f"The trace and the plot of steps have the first {self._options.most_events:,} events, and lack the "
                f"other {dropped:,}; --max-events sets that limit. The tables and the peak cover the whole run."
            )
        if self._recordings()[0].recorder.has_dropped_texts():
            yield "There were too many different names, shapes or stacks, so the later ones are not told apart."
        for memory in memories:
            if memory.changes_per_sample > 1:
                yield f"The timeline of {memory.device} keeps the highest of every {memory.changes_per_sample} changes."

    def _step_ends(self) -> list[float]:
        """Those of the first kind of optimizer that steps."""
        recorder = self._recordings()[0].recorder
        records = map(recorder.event, recorder.indices_of(_spans.OPTIMIZER))
        steps = [(key[2], end / 1000) for key, _, _, _, _, end, *_ in records if key[2].endswith(".step")]
        return [end for name, end in steps if name == steps[0][0]]


def _run_rank(plan: Plan, function: Callable[..., object], rank: int, *arguments: object) -> None:
    """What `multiprocessing.spawn` runs in place of a profiled program's function."""
    run = Run(plan.for_rank(rank))
    try:
        with run.noting_outcome():
            function(rank, *arguments)
    finally:
        run.finish()


def _run_script(path: str) -> None:
    """Unlike runpy, this leaves the script as `__main__` for the threads and exit handlers that outlive it."""
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    loader = importlib.machinery.SourceFileLoader("__main__", path)
    vars(main).update(__file__=path, __loader__=loader, __builtins__=builtins)
    exec(compile(loader.get_data(path), path, "exec", dont_inherit=True), vars(main))


def _hide_own_frames() -> None:
    """Makes the traceback of an uncaught exception start in the program, as it would without the profiler."""
    hook = sys.excepthook

    def show(kind: type[BaseException], error: BaseException, traceback: types.TracebackType | None) -> Any:
        own = traceback
        while own is not None:
            if own.tb_frame.f_globals is globals():
                traceback = own.tb_next
            own = own.tb_next
        return hook(kind, error.with_traceback(traceback), traceback)

    sys.excepthook = show


def run(program: Sequence[str], is_module: bool, folder: Path, options: Options, rows: int) -> None:
    """`program` is a script or a module, and its arguments. Its exceptions pass through."""
    name = program[0]
    if not sys.flags.safe_path:
        sys.path[0] = os.getcwd() if is_module else os.path.dirname(os.path.realpath(name))
    _alias.alias_torch()
    stem = folder.absolute() / (name if is_module else Path(name).stem)
    plan = Plan(f"Profile of {shlex.join(program)}", str(stem), options, rows)
    if (place := rank_and_size()) is not None:
        plan = plan.for_rank(place[0])
    sys.argv = list(program)
    _hide_own_frames()
    profiled = Run(plan)
    # Exit handlers run after the program's threads have ended, and the newest first.
    atexit.register(profiled.finish)
    try:
        with profiled.noting_outcome():
            if is_module:
                runpy.run_module(name, run_name="__main__", alter_sys=True)
            else:
                _run_script(os.path.abspath(name))
    except (Exception, KeyboardInterrupt):
        # A rank that has raised only gets a few seconds for its exit handlers.
        profiled.finish()
        raise
