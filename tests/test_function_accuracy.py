"""float32 functions against PyTorch's float64, in units in the last place, over every magnitude."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from oracle import to_framework, to_numpy

import rushlight

VECTOR = ("exp", "exp2", "expm1", "log", "log2", "log1p", "tanh", "sigmoid", "erf", "erfc", "erfinv", "sin", "cos")
ULPS = {
    **dict.fromkeys(VECTOR, 4),
    **dict.fromkeys(("log10", "rsqrt", "tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh"), 3),
    "erfc": 6,
    "sqrt": 0.5,
    **dict.fromkeys(("floor", "ceil", "trunc", "round"), 0),
}
EVALUATE = """
import sys, numpy, rushlight
x = rushlight.from_numpy(numpy.load(sys.argv[1]))
numpy.savez(sys.argv[2], **{name: getattr(x, name)().numpy() for name in sys.argv[3:]})
"""


@pytest.fixture(scope="module")
def points():
    rng = np.random.default_rng(0)
    magnitudes = [
        rng.integers(0, 0x7F800000, 40_000, dtype=np.uint32).view(np.float32),
        *(rng.uniform(0, top, 15_000) for top in (1, 4, 12, 160, 7000)),
        1 + np.arange(-300, 300) * 2.0**-24,
        np.arange(4200) * (np.pi / 2),
        2.0 ** np.arange(-149, 128),
        [88.72283, 88.72284, 103.97, 0.5, 1.5, 2.5, np.finfo(np.float32).max, np.inf, np.nan],
    ]
    positive = np.concatenate(magnitudes).astype(np.float32)
    return np.concatenate([positive, -positive])


@pytest.fixture(scope="module", params=[None, "DEFAULT"], ids=["best", "baseline"])
def results(request, points, tmp_path_factory):
    """From another process, as the instruction set is chosen at import."""
    folder = tmp_path_factory.mktemp("functions")
    np.save(folder / "x.npy", points)
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    env |= {"RUSHLIGHT_MAX_ISA": request.param} if request.param else {}
    subprocess.run([sys.executable, "-c", EVALUATE, folder / "x.npy", folder / "y.npz", *ULPS], env=env, check=True)
    return dict(np.load(folder / "y.npz"))


def assert_within_ulps(got, exact, ulps, points):
    with np.errstate(over="ignore"):
        rounded = exact.astype(got.dtype)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(got[~finite], rounded[~finite])
    np.testing.assert_array_equal(np.signbit(got[exact == 0]), np.signbit(exact[exact == 0]))
    unit = np.spacing(np.minimum(np.abs(rounded[finite]), np.finfo(got.dtype).max / 1.5)).astype(np.float64)
    errors = np.abs(got[finite] - exact[finite]) / unit
    assert errors.max() <= ulps, f"{errors.max():.1f} units at {points[finite][errors.argmax()]!r}"


@pytest.mark.parametrize("name", ULPS)
def test_float32_is_within_a_few_ulps(name, points, results):
    exact = getattr(torch, name)(to_framework(torch, points, "float64")).numpy()
    assert_within_ulps(results[name], exact, ULPS[name], points)


@pytest.mark.parametrize("name", ["erfinv", "sigmoid"])
def test_float64_is_within_a_few_ulps(name):
    rng = np.random.default_rng(1)
    x = np.concatenate([rng.uniform(-1, 1, 5000), 1 - 2.0 ** -np.arange(54), 10.0 ** -np.arange(300), [-600.0, 1.0]])
    got = to_numpy(getattr(rushlight, name)(to_framework(rushlight, x)))
    assert_within_ulps(got, getattr(torch, name)(to_framework(torch, x)).numpy(), 6, x)


@pytest.mark.parametrize("name", VECTOR)
def test_a_result_does_not_depend_on_its_neighbours(name, points):
    order = np.random.default_rng(2).permutation(len(points))
    function = getattr(rushlight, name)
    whole, shuffled = (to_numpy(function(to_framework(rushlight, x))) for x in (points, points[order]))
    np.testing.assert_array_equal(whole[order], shuffled)


def test_a_power_has_the_same_bits_for_a_number_and_among_other_exponents():
    rng = np.random.default_rng(3)
    choices = [2, 3, 0.5, -0.5, -1, -2, 1, 0, 1.7]
    base, exponents = to_framework(rushlight, rng.uniform(0, 9, 999), "float32"), rng.choice(choices, 999)
    mixed = to_numpy(base ** to_framework(rushlight, exponents, "float32"))
    for exponent in choices:
        np.testing.assert_array_equal(mixed[exponents == exponent], to_numpy(base**exponent)[exponents == exponent])


def test_exact_cases_are_exact():
    whole = np.arange(-149, 128, dtype=np.float32)
    powers = (2.0 ** whole.astype(np.float64)).astype(np.float32)
    np.testing.assert_array_equal(to_numpy(to_framework(rushlight, whole).exp2()), powers)
    np.testing.assert_array_equal(to_numpy(to_framework(rushlight, powers).log2()), whole)
    zero = rushlight.zeros(())
    assert [zero.exp().item(), zero.cos().item(), zero.erfc().item(), zero.sigmoid().item()] == [1, 1, 1, 0.5]


def test_a_float32_power_is_rounded_almost_correctly(points):
    rng = np.random.default_rng(4)
    bases = np.abs(points[np.isfinite(points) & (np.abs(points) != 1) & (points != 0)])
    # Exponents that spread the results over all of float32's range, and past it.
    exponents = (rng.uniform(-155, 130, len(bases)) / np.log2(bases.astype(np.float64))).astype(np.float32)
    got = to_numpy(to_framework(rushlight, bases) ** to_framework(rushlight, exponents))
    assert_within_ulps(got, bases.astype(np.float64) ** exponents, 1, bases)
    assert (10 ** rushlight.arange(11.0)).tolist() == [10**k for k in range(11)]


def test_gelu_keeps_its_digits_in_the_negative_tail():
    x = np.linspace(-12.4, 12.4, 20_001).astype(np.float32)
    exact = x * torch.special.erfc(to_framework(torch, -x, "float64") / 2**0.5).numpy() / 2
    got = to_numpy(rushlight.nn.functional.gelu(to_framework(rushlight, x)))
    # Rounding the square costs a relative error that grows with it.
    assert (np.abs(got - exact) <= np.abs(exact) * (8 + x * x / 2) * 2.0**-24).all()
