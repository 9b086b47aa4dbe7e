"""Operations on 4x4 tensors, whose cost is all overhead, against NumPy and PyTorch."""

from __future__ import annotations

import contextlib
import statistics
import sys

from rushlight._bench import machine
from rushlight._bench.report import Report, Row
from rushlight._bench.sides import OURS, Side, survey, turns

NUMPY, PYTORCH = "NumPy", "PyTorch"
MODULES = {OURS: "rushlight", NUMPY: "numpy", PYTORCH: "torch"}
BARS = {NUMPY: 1.0}
CALLS = 2000

SETUP = """
make = getattr(lib, "tensor", None) or lib.array
float32 = lib.float32
a = make([[(4 * i + j + 1) / 16 for j in range(4)] for i in range(4)], dtype=float32)
b = make([[(4 * j + i + 2) / 8 for j in range(4)] for i in range(4)], dtype=float32)
c = a + b
v = make([1.0, 2.0, 3.0, 4.0], dtype=float32)
index = make([2, 0, 3])
mask = a > 0.5
"""

# A statement for tensors, and the usual spelling for NumPy's arrays where that differs. Methods are preferred, since
# NumPy's are quicker than its functions.
OPERATIONS: dict[str, list[tuple[str, ...]]] = {
    "arithmetic": [
        ("a + b",),
        ("a - b",),
        ("a * b",),
        ("a / b",),
        ("a + v",),
        ("a * 2.0",),
        ("1.0 - a",),
        ("a ** 2",),
        ("-a",),
        ("c += b",),
        ("a > b",),
        ("abs(a)",),
        ("lib.exp(a)",),
        ("lib.sqrt(a)",),
        ("lib.tanh(a)",),
        ("lib.maximum(a, b)",),
        ("lib.where(mask, a, b)",),
    ],
    "reductions": [
        ("a.sum()",),
        ("a.sum(0)",),
        ("a.sum(1)",),
        ("a.mean()",),
        ("a.max()",),
        ("a.amax(1)", "a.max(1)"),
        ("a.argmax()",),
        ("a.argmax(1)",),
        ("a.std()", "a.std(ddof=1)"),
        ("mask.any()",),
    ],
    "products": [
        ("a @ b",),
        ("a @ v",),
        ("a.T @ b",),
        ("v.dot(v)",),
        ("lib.outer(v, v)",),
    ],
    "views": [
        ("a.T",),
        ("a.reshape(2, 8)",),
        ("a.view(16)", "a.reshape(16)"),
        ("a.flatten()", "a.ravel()"),
        ("a.transpose(0, 1)", "a.swapaxes(0, 1)"),
        ("a.permute(1, 0)", "a.transpose(1, 0)"),
        ("a.unsqueeze(0)", "a[None]"),
        ("a.squeeze()",),
    ],
    "indexing": [
        ("a[1]",),
        ("a[1, 2]",),
        ("a[1:3]",),
        ("a[:, 1]",),
        ("a[..., ::2]",),
        ("a[index]",),
        ("a[mask]",),
        ("c[1, 2] = 3.0",),
        ("c[1] = v",),
        ("a[1, 2].item()",),
    ],
    "creation": [
        ("lib.empty((4, 4))", "lib.empty((4, 4), float32)"),
        ("lib.zeros((4, 4))", "lib.zeros((4, 4), float32)"),
        ("lib.ones((4, 4))", "lib.ones((4, 4), float32)"),
        ("lib.full((4, 4), 2.0)", "lib.full((4, 4), 2.0, float32)"),
        ("lib.zeros_like(a)",),
        ("lib.arange(16)",),
        ("lib.tensor([1.0, 2.0, 3.0, 4.0])", "lib.array([1.0, 2.0, 3.0, 4.0], float32)"),
        ("a.clone()", "a.copy()"),
        ("a.to(lib.float64)", "a.astype(lib.float64)"),
        ("lib.cat([a, b])", "lib.concatenate([a, b])"),
    ],
}


def geometric_mean(name: str, rows: list[Row], bars: dict[str, float]) -> Row:
    means = {side: statistics.geometric_mean(row.seconds[side] for row in rows) for side in rows[0].seconds}
    return Row(name, means, bars)


def measure_operation(sides: list[Side], spellings: tuple[str, ...], rounds: int) -> Row:
    seconds: dict[str, list[float]] = {side.name: [] for side in sides}
    for side in turns(sides, rounds):
        statement = spellings[-1] if side.name == NUMPY else spellings[0]
        seconds[side.name].append(side.call("time_statement", SETUP, statement, CALLS))
    return Row(f"`{spellings[0].replace('lib.', '')}`", {name: min(samples) for name, samples in seconds.items()})


def measure(rounds: int, threads: int, peer_python: str) -> Report:
    conditions = machine.conditions(threads)
    with contextlib.ExitStack() as stack:
        sides = [stack.enter_context(Side(name, threads)) for name in (OURS, NUMPY)]
        if "torch" in survey(peer_python)["missing"]:
            print(f"{peer_python} has no PyTorch, so the comparison is with NumPy alone.", file=sys.stderr)
        else:
            sides.append(stack.enter_context(Side(PYTORCH, threads, peer_python)))
        for side in sides:
            conditions[side.name] = side.call("load", MODULES[side.name])
        groups = {
            group: [measure_operation(sides, spellings, rounds) for spellings in operations]
            for group, operations in OPERATIONS.items()
        }
    rows = [row for group in groups.values() for row in group]
    means = [geometric_mean(f"{group}, geometric mean", members, {}) for group, members in groups.items()]
    method = f"Operations on 4x4 float32 tensors. Times are the best of {rounds} rounds of {CALLS} calls."
    return Report("small", method, conditions, [*rows, *means, geometric_mean("all, geometric mean", rows, BARS)])
