"""Whether a training step's time and memory grow faster than its work, at ten times the batch or the sequence."""

from __future__ import annotations

import contextlib
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass

from rushlight._bench import classifiers, gpt, machine, recurrent
from rushlight._bench.report import Report, Row
from rushlight._bench.sides import OURS, Side, turns
from rushlight._bench.steps import Step

FACTOR = 10
PROPORTIONAL = "proportion"
# The smaller step finds more of its tensors in the cache, and the allocator rounds sizes up.
SPEED_BAR, MEMORY_BAR = 0.8, 1.05
TURN_SECONDS = 0.1


@dataclass
class Growth:
    name: str
    # Makes the step for a size.
    step: Callable[[int], Step]
    size: int


def growths() -> list[Growth]:
    return [
        Growth("ConvNet, batch", classifiers.convnet, 8),
        Growth("MLP, batch", lambda size: classifiers.mlp((256, 512, 512, 10), size), 512),
        Growth("LSTM, batch", lambda size: recurrent.step("LSTM", 128, size, 35), 32),
        Growth("LSTM, steps", lambda size: recurrent.step("LSTM", 128, 32, size), 35),
        Growth("GRU, steps", lambda size: recurrent.step("GRU", 128, 32, size), 35),
        Growth("GPT, batch", lambda size: gpt.step((65, 128, 128, 2, 2, size), is_mixed=False), 4),
        Growth("GPT, tokens", lambda size: gpt.step((65, size, 128, 2, 2, 2), is_mixed=False), 256),
    ]


def measure_growth(sides: list[Side], growth: Growth, rounds: int) -> Row:
    small, large = sides
    sizes = growth.size, FACTOR * growth.size
    for side, size in zip(sides, sizes, strict=True):
        growth.step(size).define(side)
        side.call("first_step")
    work = large.call("count_flops") / small.call("count_flops")
    held = {side: side.call("count_step_bytes") for side in sides}
    samples: dict[Side, list[float]] = {side: [] for side in sides}
    for side in turns(sides, rounds):
        samples[side].append(side.call("time_steps", TURN_SECONDS))
    seconds = {side: statistics.median(times) for side, times in samples.items()}
    factors = {"Work": work, "Time": seconds[large] / seconds[small], "Memory": held[large] / held[small]}
    return Row(
        f"{growth.name} from {sizes[0]} to {sizes[1]}",
        {OURS: seconds[large], PROPORTIONAL: work * seconds[small]},
        {PROPORTIONAL: SPEED_BAR},
        {OURS: held[large], PROPORTIONAL: FACTOR * held[small]},
        MEMORY_BAR,
        {name: f"{factor:.1f}x" for name, factor in factors.items()},
    )


def measure(rounds: int, threads: int, peer_python: str) -> Report:
    """Rushlight is compared with itself, so the peer is not used."""
    rows = []
    with contextlib.ExitStack() as stack:
        sides = [stack.enter_context(Side(name, threads)) for name in ("small", "large")]
        for side in sides:
            side.call("load", "rushlight")
        for growth in growths():
            print(f"Measuring {growth.name}", file=sys.stderr, flush=True)
            rows.append(measure_growth(sides, growth, rounds))
    method = (
        f"One training step of a small model at {FACTOR} times a size, against the step at that size in proportion: "
        f"its time by the growth in floating-point operations, and its memory by {FACTOR}. Memory is the most that the "
        "step takes from the allocator, beyond the model and the optimizer. Work, time and memory are also given as "
        f"multiples of the smaller step's. Times are medians over {rounds} rounds in which the sizes take turns."
    )
    return Report("scaling", method, machine.conditions(threads), rows)
