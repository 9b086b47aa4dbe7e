"""Seeded random programs, compiled here and run eagerly in PyTorch."""

import numpy as np
import pytest
import test_view_programs
import torch
from oracle import assert_matches, to_framework

import rushlight

SHAPE = (2, 4, 3, 3)
STEPS = [
    lambda m, x, y, w: x + y,
    lambda m, x, y, w: (x * y).tanh(),
    lambda m, x, y, w: x.sub(y, alpha=0.5).relu_(),
    lambda m, x, y, w: m.where(x > 0.1, x.sigmoid(), y * 0.5),
    lambda m, x, y, w: m.nn.functional.gelu(x) - y.mean(1, keepdim=True),
    lambda m, x, y, w: x / (y.square().sum((0, 2), keepdim=True) + 1),
    lambda m, x, y, w: x.softmax(1) + y.amax(),
    lambda m, x, y, w: x.transpose(2, 3) + y[:1],
    lambda m, x, y, w: x.clone().mul_(0.5).add_(y),
    lambda m, x, y, w: m.cat([x[:, 1:], y[:, :1].sin()], 1),
    lambda m, x, y, w: m.zeros_like(x).index_add_(1, m.tensor([2, 0]), y[:, :2]) + x,
    lambda m, x, y, w: m.nn.functional.conv2d(x, w["filters"], w["bias"], padding=1).relu() + y,
    lambda m, x, y, w: (m.nn.functional.conv2d(x, w["filters"] * 0.5, padding=1) + y).tanh(),
    lambda m, x, y, w: m.nn.functional.batch_norm(x, w["mean"], w["variance"], w["bias"].exp(), w["bias"]),
    lambda m, x, y, w: (m.nn.functional.batch_norm(x, None, None, w["bias"], training=True, eps=0.1) + y).relu(),
    lambda m, x, y, w: m.nn.functional.silu(m.nn.functional.linear(x, w["matrix"], w["bias"][:3])),
    lambda m, x, y, w: x * w["bias"].cos().view(4, 1, 1) + (1 if y.sum() > 0.3 else -1),
]


def weights(m, rng, dtype, trains):
    shapes = {"filters": (4, 4, 3, 3), "bias": (4,), "matrix": (3, 3), "mean": (4,), "variance": (4,)}
    table = m.nn.ParameterDict()
    for name, shape in shapes.items():
        values = to_framework(m, rng.uniform(0.5 if name == "variance" else -0.5, 0.6, shape), dtype)
        table[name] = m.nn.Parameter(values, trains and name not in ("mean", "variance"))
    return table


def run(m, seed):
    rng = np.random.default_rng(seed)
    dtype, trains = ("float32", "float64")[seed % 2], seed % 3 > 0
    table = weights(m, rng, dtype, trains)
    # Mostly from the latest values, which gives chains, and sometimes twice the same, which gives repeats.
    steps = [(rng.integers(len(STEPS)), *np.minimum(rng.geometric(0.6, 2), n + 2)) for n in range(rng.integers(2, 12))]
    kept = rng.random(len(steps) + 2) < 0.2

    def program(*pool):
        pool = list(pool)
        for choice, x, y in steps:
            pool.append(STEPS[choice](m, pool[-x], pool[-y], table))
        return [pool[-1], *(value for value, keep in zip(pool, kept, strict=True) if keep)]

    program = rushlight.compile(program) if m is rushlight else program
    results = []
    for _ in range(2):
        inputs = [to_framework(m, rng.uniform(-1, 1, SHAPE), dtype).requires_grad_(trains) for _ in range(2)]
        results.append(outputs := program(*inputs))
        if trains:
            sum((y * to_framework(m, rng.uniform(-1, 1, SHAPE), dtype)).sum() for y in outputs).backward()
            results.append([x.grad.clone() for x in (*inputs, *table.values()) if x.grad is not None])
        table["bias"].data.add_(0.1)
    return results


@pytest.mark.parametrize("batch", range(4))
def test_programs_of_layers(batch):
    for seed in range(75 * batch, 75 * (batch + 1)):
        assert_matches(run(rushlight, seed), run(torch, seed), 1e-9 if seed % 2 else 5e-4, label=f"seed {seed}")


@pytest.mark.parametrize("batch", range(2))
def test_programs_of_views_and_writes(batch):
    program = test_view_programs.run_program
    for seed in range(100 * batch, 100 * (batch + 1)):
        assert_matches(rushlight.compile(program)(rushlight, seed), program(torch, seed), label=f"seed {seed}")
