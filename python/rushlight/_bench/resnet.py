"""A training step of ResNet-50, against PyTorch as written and PyTorch tuned."""

from __future__ import annotations

import contextlib
import ctypes.util
import math
import statistics
import sys
from pathlib import Path

from rushlight._bench import machine
from rushlight._bench.report import Report, Row
from rushlight._bench.sides import OURS, BenchmarkError, Side, require_peer, turns

PLAIN, TUNED = "PyTorch", "tuned PyTorch"
BARS = {PLAIN: 1.5, TUNED: 1.1}
MODEL_SOURCE = machine.PACKAGE / "vision/models/resnet.py"
# The first step makes the primitives and the momentum; the second is the first to use them.
WARM_UP_STEPS = 2
# Small batches take several steps a turn, so that few of them start on caches that another side has filled.
IMAGES_PER_TURN = 8
LOSS_TOLERANCE = 1e-3


def find_tcmalloc(prefixes: list[str]) -> Path:
    names = ("tcmalloc", "tcmalloc_minimal")
    beside = [path for prefix in prefixes for name in names for path in sorted(Path(prefix).glob(f"lib/lib{name}.so*"))]
    if found := next(iter(beside), None) or next(filter(None, map(ctypes.util.find_library, names)), None):
        return Path(found)
    raise BenchmarkError(
        "tuned PyTorch preloads tcmalloc, which was not found. Install conda-forge's gperftools or Debian's "
        "libtcmalloc-minimal4, or pass --tcmalloc with the library's path."
    )


def check_preloaded(tuned: Side, tcmalloc: Path) -> None:
    # The loader only warns of a library that it can't preload.
    if not tuned.call("uses_tcmalloc"):
        raise BenchmarkError(f"{tcmalloc} could not be preloaded as tcmalloc, so PyTorch would not be tuned.")


def check_losses(losses: dict[str, float], batch: int) -> None:
    if not all(math.isclose(loss, losses[PLAIN], rel_tol=LOSS_TOLERANCE) for loss in losses.values()):
        raise BenchmarkError(f"from the same weights at batch {batch}, the sides' first losses differ: {losses}.")


def measure_batch(batch: int, rounds: int, threads: int, peer_python: str, tcmalloc: Path) -> tuple[Row, str]:
    """The row, and PyTorch's version. The processes are new, so their peak memory is this batch's alone."""
    with contextlib.ExitStack() as stack:
        ours = stack.enter_context(Side(OURS, threads))
        plain = stack.enter_context(Side(PLAIN, threads, peer_python))
        tuned = stack.enter_context(Side(TUNED, threads, peer_python, settings={"LD_PRELOAD": str(tcmalloc)}))
        sides = [ours, plain, tuned]
        check_preloaded(tuned, tcmalloc)
        versions = {side: side.call("load", "rushlight" if side is ours else "torch") for side in sides}
        for side in sides:
            side.call("prepare_training", str(MODEL_SOURCE), batch, threads, side is tuned)
        check_losses({side.name: side.call("train", WARM_UP_STEPS)["losses"][0] for side in sides}, batch)

        seconds: dict[str, list[float]] = {side.name: [] for side in sides}
        for side in turns(sides, rounds):
            seconds[side.name] += side.call("train", max(1, IMAGES_PER_TURN // batch))["seconds"]
        medians = {name: statistics.median(samples) for name, samples in seconds.items()}
        peaks = {side.name: side.call("peak_bytes") for side in sides}
        return Row(f"batch {batch}", medians, BARS, peaks), versions[plain]


def measure(rounds: int, threads: int, peer_python: str, batches: list[int], tcmalloc: Path | None) -> Report:
    prefixes = require_peer(peer_python)
    tcmalloc = tcmalloc.absolute() if tcmalloc else find_tcmalloc(prefixes)
    conditions = machine.conditions(threads)
    rows = []
    for batch in dict.fromkeys(batches):
        print(f"Measuring batch {batch}", file=sys.stderr, flush=True)
        row, conditions["PyTorch"] = measure_batch(batch, rounds, threads, peer_python, tcmalloc)
        rows.append(row)
    method = (
        "One float32 training step of ResNet-50 on 3x224x224 images: forward, cross-entropy, backward, SGD with "
        "momentum, clearing the gradients. Tuned PyTorch has `channels_last`, and tcmalloc preloaded. "
        f"Times are medians over {rounds} rounds in which the sides take turns."
    )
    return Report("resnet50", method, conditions, rows)
