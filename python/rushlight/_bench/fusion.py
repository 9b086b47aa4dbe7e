"""Compiled chains of pointwise operators and reductions, against the same code in eager mode."""

from __future__ import annotations

import contextlib

from rushlight._bench import machine
from rushlight._bench.report import Report, Row
from rushlight._bench.sides import OURS, Side, turns

EAGER = "eager mode"
ROWS = 16384
CALLS = 3

SETUP = """
import numpy
random = numpy.random.default_rng(0)
x, y, z = (lib.from_numpy(random.standard_normal((rows, 1024), dtype="float32")).clone() for _ in range(3))
row, column = y[0].clone(), z[:, :1].clone()
f64, bf16 = x[: rows // 2].double(), x.bfloat16()
tables = [lib.randn(10_000, 32) for _ in range(26)]
ids = lib.randint(10_000, (rows, len(tables)))
F = lib.nn.functional
prepare = lib.compile if compiles else lambda function: function
"""

# Each has eight operators.
CHAINS = {
    "arithmetic on one tensor": "-(((x * 2 + 1).relu() - 0.5).abs() * 3) + 4",
    "arithmetic on three tensors": "(((x * y + z).relu() - x).abs() * y + 1) * z",
    "a polynomial in float64": "(((f64 * 0.1 + 0.2) * f64 + 0.3) * f64 + 0.4) * f64 + 0.5",
    "GELU, spelled out": "0.5 * x * (1 + (0.7979 * (x + 0.044715 * x**3)).tanh())",
    "with sigmoid and tanh": "(((x * y + 1).sigmoid() * x - y).tanh() * 2).relu()",
    "with broadcasts": "((x - column) / column * row + row).clamp(-1, 1) * y + z - 1",
    "with a root and a quotient": "x - 0.1 * y / ((z * z * 0.5 + 0.1).sqrt() + 1e-8)",
    "with a mask": "lib.where(x * 2 > y, x + 1, -(y * z)).abs() - 1",
}
DETAILS = {
    "two operators": "x * y + z",
    "eight operators in bfloat16": "-(((bf16 * 2 + 1).relu() - 0.5).abs() * 3) + 4",
    "mean squared error": "((x - y) ** 2).mean()",
    "sums of rows": "(x - column).exp().sum(1)",
    "sums of columns": "(x * y).sum(0)",
    "26 embeddings, joined": "lib.cat([F.embedding(ids[:, i], table) for i, table in enumerate(tables)], 1)",
}


def measure_expression(sides: list[Side], name: str, expression: str, rounds: int) -> Row:
    for side in sides:
        side.call("evaluate", f"globals().update(run=prepare(lambda: {expression}))")
    seconds: dict[str, list[float]] = {side.name: [] for side in sides}
    for side in turns(sides, rounds):
        seconds[side.name].append(side.call("time_best_call", "run()", CALLS))
    return Row(name, {side: min(samples) for side, samples in seconds.items()}, {EAGER: 3.0} if name in CHAINS else {})


def measure(rounds: int, threads: int, peer_python: str) -> Report:
    """Both sides are Rushlight's, so `peer_python` is not run."""
    conditions = machine.conditions(threads)
    with contextlib.ExitStack() as stack:
        sides = [stack.enter_context(Side(name, threads)) for name in (OURS, EAGER)]
        for side in sides:
            conditions[OURS] = side.call("load", "rushlight")
            side.call("define", SETUP, {"rows": ROWS, "compiles": side.name == OURS})
        rows = [measure_expression(sides, *entry, rounds) for entry in (CHAINS | DETAILS).items()]
    method = (
        f"Expressions on {ROWS}x1024 elements, compiled and not. The marked rows are chains of eight pointwise "
        f"operators. Times are the best of {rounds} rounds of {CALLS} calls."
    )
    return Report("fusion", method, conditions, rows)
