"""Times training steps that are written once, for both Rushlight and PyTorch."""

from __future__ import annotations

import contextlib
import math
import statistics
from dataclasses import dataclass
from typing import Any

from rushlight._bench import machine
from rushlight._bench.large import KEEP_FREED_MEMORY
from rushlight._bench.report import Report, Row
from rushlight._bench.resnet import LOSS_TOLERANCE
from rushlight._bench.sides import OURS, BenchmarkError, Side, require_peer, turns
from rushlight._bench.small import PYTORCH

BARS = {PYTORCH: 1.0}


# A model's source goes between these two. It defines `model`, `optimizer`, `loss_of(outputs, targets)`, and `batches`,
# which are pairs of inputs and targets. Several targets keep the loss from reaching zero, and the gradients from
# filling with denormals.
_BEFORE = """
import itertools, numpy
random = numpy.random.default_rng(0)
loss_of = lib.nn.functional.cross_entropy
"""
_AFTER = """
forward = lib.compile(model, dynamic=False) if compiles else model
stream = itertools.cycle(batches)

def step():
    inputs, targets = next(stream)
    if is_mixed:
        with lib.autocast("cpu", dtype=lib.bfloat16):
            loss = loss_of(forward(inputs), targets)
    else:
        loss = loss_of(forward(inputs), targets)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    return loss.item()
"""


def setup_for(model_source: str) -> str:
    return _BEFORE + model_source + _AFTER


@dataclass
class Step:
    name: str
    # Source that defines `step()`, which returns the loss. It knows these names, and those that the worker adds.
    setup: str
    names: dict[str, Any]
    calls: int = 3
    tolerance: float = LOSS_TOLERANCE

    def define(self, side: Side, *, compiles: bool = False, channels_last: bool = False) -> None:
        choices = {"is_mixed": False, "compiles": compiles, "channels_last": channels_last}
        side.call("define", self.setup, choices | self.names)


def measure_step(sides: list[Side], step: Step, rounds: int) -> Row:
    for side in sides:
        step.define(side)
    # The second loss also depends on the gradients.
    losses = {side.name: side.call("evaluate", "step() + step()") for side in sides}
    if not math.isclose(losses[OURS], losses[PYTORCH], rel_tol=step.tolerance):
        raise BenchmarkError(f"from the same weights for the {step.name}, the sides' first losses differ: {losses}.")
    seconds: dict[str, list[float]] = {side.name: [] for side in sides}
    for side in turns(sides, rounds):
        seconds[side.name].append(side.call("time_best_call", "step()", step.calls))
    return Row(step.name, {side: statistics.median(samples) for side, samples in seconds.items()}, BARS)


def measure(benchmark: str, what: str, steps: list[Step], rounds: int, threads: int, peer_python: str) -> Report:
    """`what` is the report's sentence on what a step does."""
    require_peer(peer_python)
    conditions = machine.conditions(threads)
    with contextlib.ExitStack() as stack:
        sides = [
            stack.enter_context(Side(OURS, threads)),
            stack.enter_context(Side(PYTORCH, threads, peer_python, settings=KEEP_FREED_MEMORY)),
        ]
        for side, module in zip(sides, ("rushlight", "torch"), strict=True):
            conditions[side.name] = side.call("load", module)
        rows = [measure_step(sides, step, rounds) for step in steps]
    method = (
        f"{what} Times are medians over {rounds} rounds of each turn's best step. PyTorch's malloc is set to keep "
        "freed memory, as Rushlight does."
    )
    return Report(benchmark, method, conditions, rows)
