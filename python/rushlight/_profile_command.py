"""The options of `rushlight profile`. They are apart from the profiler, which other commands need not load."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable
from pathlib import Path


def add_options(parser: argparse.ArgumentParser, positive: Callable[[str], int]) -> None:
    add = parser.add_argument
    add("--output", type=Path, default=Path(), metavar="FOLDER", help="for the report and the trace (default: here)")
    add("--rows", type=positive, default=15, metavar="N", help="rows of the table to print (default: %(default)s)")
    add(
        "--max-events",
        type=positive,
        default=200_000,
        metavar="N",
        help="events to keep for the trace; the tables count all (default: %(default)s)",
    )
    add("--stacks", action="store_true", help="put each operator's Python stack in the trace")
    add("--no-memory", action="store_true", help="leave out the memory profile")
    add("--nproc", type=positive, metavar="N", help="start N ranks, as `rushlight run` does, with files for each")
    add("-m", dest="is_module", action="store_true", help="the program is a module's name")
    add("program", nargs=argparse.REMAINDER, metavar="SCRIPT", help="the program, and then its own arguments")


def prepare(options: argparse.Namespace) -> None:
    """Raises for whatever would otherwise only show once the program has run."""
    if options.program[:1] == ["--"]:
        del options.program[0]
    if not options.program:
        raise ValueError("profile needs a script, or -m and a module")
    if not options.is_module and not os.path.isfile(options.program[0]):
        raise ValueError(f"there is no script {options.program[0]}")
    options.output.mkdir(parents=True, exist_ok=True)
    if not os.access(options.output, os.W_OK | os.X_OK):
        raise ValueError(f"the folder {options.output} cannot be written")
    if options.nproc:
        from rushlight.distributed import _launch

        switches = {"--stacks": options.stacks, "--no-memory": options.no_memory, "-m": options.is_module}
        command = ["-m", "rushlight", "profile", f"--output={options.output}", f"--rows={options.rows}"]
        command += [f"--max-events={options.max_events}", *filter(switches.__getitem__, switches), *options.program]
        _launch.run(argparse.Namespace(nproc=options.nproc, hosts=None, mpiexec=None), command)


def run(options: argparse.Namespace) -> int:
    try:
        prepare(options)
    except (RuntimeError, ValueError, OSError) as error:
        print(f"rushlight: error: {error}", file=sys.stderr)
        return 2
    from rushlight.profiler import _command, _recording

    recorded = _recording.Options(
        record_shapes=True,
        profile_memory=not options.no_memory,
        with_stack=options.stacks,
        with_flops=True,
        with_modules=True,
        most_events=min(options.max_events, sys.maxsize),
    )
    _command.run(options.program, options.is_module, options.output, recorded, options.rows)
    return 0
