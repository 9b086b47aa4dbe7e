"""Training steps under bfloat16 autocast, against PyTorch.

They are small and few, because PyTorch takes seconds over each on a processor without bfloat16 instructions.
"""

from __future__ import annotations

from dataclasses import replace

from rushlight._bench import classifiers, gpt, steps
from rushlight._bench.report import Report

BATCH = 2


def measure(rounds: int, threads: int, peer_python: str) -> Report:
    models = [classifiers.resnet50(BATCH, is_mixed=True), gpt.step(gpt.SHAPES[0], is_mixed=True)]
    chosen = [replace(step, calls=1) for step in models]
    what = "One training step as in the benchmarks resnet50 and gpt, with the forward pass under bfloat16 autocast."
    return steps.measure("bfloat16", what, chosen, rounds, threads, peer_python)
