"""The options of `rushlight autoprof`, and the course of a run."""

from __future__ import annotations

import argparse
import contextlib
import itertools
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import rushlight
from rushlight._autoprof import rows, summary
from rushlight._autoprof.case import LAYOUTS, PASSES, SIZES, Case
from rushlight._autoprof.rows import PEER, Point, Row
from rushlight._bench import machine, resnet, sides
from rushlight._bench.sides import OURS, BenchmarkError


def add_options(
    parser: argparse.ArgumentParser, positive: Callable[[str], int], fraction: Callable[[str], float]
) -> None:
    add = parser.add_argument
    usual = " (default: %(default)s)"
    add("operators", nargs="*", metavar="OPERATOR", help="a name such as sum or F.relu, or a pattern (default: all)")
    add("--list", action="store_true", help="show the cases, and measure nothing")
    add("--sizes", nargs="+", choices=SIZES, default=SIZES, help="about 16, 65 thousand and 4 million elements")
    add("--passes", nargs="+", choices=PASSES, default=PASSES, help="default: both")
    add(
        "--layouts", nargs="+", choices=LAYOUTS, default=LAYOUTS[:1], help="of the first argument (default: contiguous)"
    )
    add("--threads", nargs="+", type=positive, metavar="N", help="thread counts (default: 1 and all)")
    add("--no-kernel-time", action="store_true", help="time only end to end, which is quicker")
    add("--rounds", type=positive, default=2, metavar="N", help="turns that each side gets" + usual)
    add("--timeout", type=positive, default=60, metavar="SECONDS", help="when an operator counts as hung" + usual)
    add("--peer-python", metavar="PATH", help="a Python that has PyTorch (default: this one, if it has)")
    add(
        "--tcmalloc", type=Path, metavar="PATH", help="the library for the peer to preload (default: any that is found)"
    )
    add("--csv", type=Path, metavar="FILE", help="write the measurements here")
    add("--markdown", type=Path, metavar="FILE", help="write the report here")
    add("--compare", type=Path, metavar="FILE", help="exit with 1 on a regression from this earlier CSV file")
    add("--tolerance", type=fraction, default=0.25, metavar="FRACTION", help="the loss of speed that is one" + usual)


def _peer(options: argparse.Namespace) -> tuple[str | None, Path | None]:
    """The peer's Python and the tcmalloc to preload, where there are any."""
    python = options.peer_python or sys.executable
    if not (options.peer_python or options.tcmalloc) and sides.survey(python)["missing"]:
        return None, None
    prefixes = sides.require_peer(python)
    with contextlib.suppress(BenchmarkError):
        return python, options.tcmalloc.absolute() if options.tcmalloc else resnet.find_tcmalloc(prefixes)
    return python, None


def _measure(
    options: argparse.Namespace, cases: list[Case], is_doubtful: Callable[[Row], bool], conditions: dict[str, str]
) -> Iterator[Row]:
    from rushlight._autoprof.survey import Library, Survey

    threads = list(dict.fromkeys(options.threads or (1, rushlight.get_num_threads())))
    conditions |= machine.conditions(max(threads)) | {"Peer": "none, as this Python has no PyTorch"}
    python, tcmalloc = _peer(options)
    with contextlib.ExitStack() as stack:
        ours, peer = stack.enter_context(Library(OURS, max(threads), options.timeout)), None
        if python:
            # At any lower level, PyTorch's profiler announces each start and stop.
            settings = {"KINETO_LOG_LEVEL": "6"} | ({"LD_PRELOAD": str(tcmalloc)} if tcmalloc else {})
            peer = stack.enter_context(Library(PEER, max(threads), options.timeout, python, settings))
            side = peer.side()
            if tcmalloc:
                resnet.check_preloaded(side, tcmalloc)
            conditions["Peer"] = (
                f"PyTorch {peer.version} {'with' if tcmalloc else 'without'} tcmalloc; "
                "scikit-learn for metrics, and torchvision for vision.ops"
            )
        survey = Survey(ours, peer, options.rounds, not options.no_kernel_time, is_doubtful)
        # Sizes are outermost, because the cases of a size share their inputs.
        for size in dict.fromkeys(options.sizes):
            print(f"Measuring {len(cases)} cases on {size} inputs", file=sys.stderr, flush=True)
            axes = dict.fromkeys(options.layouts), dict.fromkeys(options.passes), threads
            points = [Point(size, *rest) for rest in itertools.product(*axes)]
            for number, case in enumerate(cases, 1):
                if sys.stderr.isatty():
                    print(f"{number} {case.operator}\x1b[K", end="\r", file=sys.stderr, flush=True)
                yield from filter(None, (survey.measure(case, point) for point in points))


def _check_paths(options: argparse.Namespace) -> None:
    """A wrong path should show before the minutes of measuring, not after them."""
    for path in filter(None, (options.csv, options.markdown)):
        if options.compare and path.resolve() == options.compare.resolve():
            raise BenchmarkError(f"this run would overwrite {path}, the file to compare with. Copy that elsewhere.")
        existed = os.path.lexists(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.open("a").close()
        if not existed:
            path.unlink()


def run(options: argparse.Namespace) -> int:
    """The status is 1 if an operator failed or regressed. After Ctrl-C, what was measured is still reported."""
    from rushlight._autoprof import discovery

    cases = discovery.select(options.operators)
    for name in () if options.operators else discovery.without_cases():
        print(f"rushlight: {name} is left out, as it is not pointwise and the table has no case", file=sys.stderr)
    if options.list:
        print(*cases, sep="\n")
        return 0
    _check_paths(options)
    earlier = {row.key: row for row in rows.load(options.compare)} if options.compare else {}

    def regression(row: Row) -> tuple[str, str] | None:
        return summary.regression(earlier[row.key], row, options.tolerance) if row.key in earlier else None

    measured: list[Row] = []
    conditions: dict[str, str] = {}
    try:
        measured.extend(
            _measure(options, cases, lambda row: bool(regression(row)) or summary.is_under_bar(row), conditions)
        )
    except KeyboardInterrupt:
        conditions["Interrupted"] = f"after {len(measured)} measurements"
    text = summary.to_markdown(measured, conditions)
    regressions = [(row, figures) for row in measured if (figures := regression(row))]
    compared = sum(row.key in earlier for row in measured)
    if options.compare:
        text += "\n" + summary.regressions_to_markdown(regressions, compared)
    if options.csv and measured:
        rows.save(summary.by_ratio(measured), options.csv)
    if options.markdown and measured:
        options.markdown.write_text(text, encoding="utf-8")
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "replace").decode(encoding), end="")
    if "Interrupted" in conditions:
        raise KeyboardInterrupt
    if not measured:
        raise BenchmarkError("these operators have none of the passes and layouts that were asked for.")
    if options.compare and not compared:
        raise BenchmarkError(f"{options.compare} has none of this run's rows, so nothing was compared.")
    return int(bool(regressions) or any(row.failed for row in measured))
