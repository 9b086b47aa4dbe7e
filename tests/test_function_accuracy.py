"""Functions against a wider type (PyTorch's float64, NumPy's long double, mpmath), in units in the last place."""

import mpmath
import numpy as np
import pytest
import torch
from both import run_script
from oracle import to_framework, to_numpy

import rushlight

VECTOR = ("exp", "exp2", "expm1", "log", "log2", "log1p", "tanh", "sigmoid", "erf", "erfc", "erfinv", "sin", "cos")
ULPS = {
    **dict.fromkeys(VECTOR, 4),
    **dict.fromkeys(("log10", "rsqrt", "sinh", "cosh", "asinh", "acosh", "atanh"), 3),
    **dict.fromkeys(("tan", "asin", "acos", "atan"), 1.5),
    "erfc": 6,
    "lgamma": 0.51,
    "sqrt": 0.5,
    **dict.fromkeys(("floor", "ceil", "trunc", "round"), 0),
}
DOUBLE_ULPS = {
    **dict.fromkeys(("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sin", "cos", "tan"), 1),
    **dict.fromkeys(("asin", "acos", "atan", "tanh"), 1),
    **dict.fromkeys(("sinh", "cosh", "asinh", "acosh", "atanh"), 2),
}
# Without a fused multiply-add, float64 is the C library's, which is less accurate in places.
SLACK = 1.5 if rushlight.backends.cpu.get_cpu_capability() == "DEFAULT" else 0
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
    cap = {"RUSHLIGHT_MAX_ISA": request.param} if request.param else {}
    run_script(EVALUATE, folder / "x.npy", folder / "y.npz", *ULPS, **cap)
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


@pytest.fixture(scope="module")
def double_points():
    rng = np.random.default_rng(5)
    magnitudes = [
        rng.integers(0, 0x7FF << 52, 10_000).view(np.float64),
        2.0 ** rng.uniform(-60, 35, 20_000),
        *(rng.uniform(0, top, 15_000) for top in (1, 4, 40, 1100)),
        1 + np.arange(-300, 300) * 2.0**-53,
        np.arange(0, 2**30, 250_001) * (np.pi / 2),
        2.0 ** np.arange(-1074, 1024),
        [709.78, 709.79, 745.1, 745.2, np.finfo(np.float64).max, np.inf, np.nan],
    ]
    positive = np.concatenate(magnitudes)
    return np.concatenate([positive, -positive])


@pytest.mark.parametrize("name", DOUBLE_ULPS)
def test_float64_is_good_to_the_last_place(name, double_points):
    with np.errstate(all="ignore"):
        exact = getattr(np, name.replace("a", "arc", name[0] == "a"))(double_points.astype(np.longdouble))
    got = to_numpy(getattr(rushlight, name)(to_framework(rushlight, double_points)))
    assert_within_ulps(got, exact, DOUBLE_ULPS[name] + SLACK, double_points)


@pytest.mark.parametrize(("name", "low", "high"), [("erf", -6.5, 6.5), ("erfc", -7, 28), ("erfinv", -0.99, 0.99)])
def test_the_error_functions_of_float64(name, low, high):
    x = np.random.default_rng(6).uniform(low, high, 600) * np.tile([1, 1, 0.2, 1e-3], 150)
    with mpmath.workdps(25):
        exact = np.array([str(getattr(mpmath, name)(value)) for value in x], np.longdouble)
    assert_within_ulps(to_numpy(getattr(rushlight, name)(to_framework(rushlight, x))), exact, 2 + SLACK, x)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("name", "oracle", "ulps"), [("atan2", np.arctan2, 1.5), ("fmod", np.fmod, 0)])
def test_functions_of_two_arguments(name, oracle, ulps, dtype, points, double_points):
    rng = np.random.default_rng(7)
    values = points if dtype == "float32" else double_points
    edges = np.array([0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan, np.finfo(dtype).max, np.finfo(dtype).tiny], dtype)
    divisors = rng.uniform(0, 3, 20_000).astype(dtype)
    multiples = divisors * rng.integers(1, 1000, 20_000).astype(dtype)
    a = np.concatenate([values, np.repeat(edges, len(edges)), multiples])
    b = np.concatenate([rng.permutation(values), np.tile(edges, len(edges)), divisors])
    with np.errstate(all="ignore"):
        exact = oracle(a.astype(np.longdouble), b)
    got = to_numpy(getattr(rushlight, name)(to_framework(rushlight, a), to_framework(rushlight, b)))
    assert_within_ulps(got, exact, ulps, a)


def test_a_float64_power_is_good_to_the_last_place(double_points):
    rng = np.random.default_rng(8)
    bases = np.abs(double_points[np.isfinite(double_points) & (np.abs(double_points) != 1) & (double_points != 0)])
    exponents = rng.uniform(-1080, 1030, len(bases)) / np.log2(bases)
    got = to_numpy(to_framework(rushlight, bases) ** to_framework(rushlight, exponents))
    assert_within_ulps(got, bases.astype(np.longdouble) ** exponents, 1.5, bases)
    whole = rushlight.arange(23, dtype=rushlight.float64)
    assert ((-10) ** whole).tolist() == [(-10) ** k for k in range(23)]
    assert (10**whole).log10().tolist() == whole.tolist()


@pytest.mark.parametrize("name", ["erfinv", "sigmoid"])
def test_float64_is_within_a_few_ulps(name):
    rng = np.random.default_rng(1)
    x = np.concatenate([rng.uniform(-1, 1, 5000), 1 - 2.0 ** -np.arange(54), 10.0 ** -np.arange(300), [-600.0, 1.0]])
    got = to_numpy(getattr(rushlight, name)(to_framework(rushlight, x)))
    assert_within_ulps(got, getattr(torch, name)(to_framework(torch, x)).numpy(), 6, x)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", sorted({*VECTOR, *DOUBLE_ULPS}))
def test_a_result_does_not_depend_on_its_neighbours(name, dtype, points):
    points = points.astype(dtype)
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
    whole = rushlight.arange(-1074, 1024, dtype=rushlight.float64)
    assert whole.exp2().tolist() == [2.0**k for k in range(-1074, 1024)]
    assert whole.exp2().log2().tolist() == whole.tolist()
    assert (10 ** rushlight.arange(11.0)).log10().tolist() == list(range(11))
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


@pytest.mark.parametrize(("dtype", "lowest"), [("float32", -80), ("float64", -700)])
@pytest.mark.parametrize("name", ["silu", "mish", "softplus"])
def test_activations_and_their_gradients_keep_their_digits(name, dtype, lowest):
    x = np.concatenate([np.linspace(lowest, 90, 3001), np.linspace(-5, 5, 2001), [1e30]]).astype(dtype)
    results = []
    for library, own_dtype in ((rushlight, dtype), (torch, "float64")):
        tensor = to_framework(library, x, own_dtype).requires_grad_()
        result = getattr(library.nn.functional, name)(tensor)
        result.sum().backward()
        results.append((result.detach().numpy(), tensor.grad.numpy()))
    unit = np.finfo(dtype).eps
    np.testing.assert_allclose(results[0][0], results[1][0], rtol=6 * unit)
    # The gradients cross zero near -1.2.
    assert (np.abs(results[0][1] - results[1][1]) <= 16 * unit * (np.abs(results[1][1]) + (np.abs(x + 1) < 1))).all()


def test_gelu_keeps_its_digits_in_the_negative_tail():
    x = np.linspace(-12.4, 12.4, 20_001).astype(np.float32)
    exact = x * torch.special.erfc(to_framework(torch, -x, "float64") / 2**0.5).numpy() / 2
    got = to_numpy(rushlight.nn.functional.gelu(to_framework(rushlight, x)))
    # Rounding the square costs a relative error that grows with it.
    assert (np.abs(got - exact) <= np.abs(exact) * (8 + x * x / 2) * 2.0**-24).all()
