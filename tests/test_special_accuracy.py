"""float64 special functions against mpmath at 40 digits, on both sides of each change of method."""

import mpmath
import numpy as np
import pytest
from oracle import to_framework, to_numpy

import rushlight
from rushlight import special

SIZES = [1e-300, 1e-10, 2e-9, 1e-3, 0.3, 0.9, 2.1, 4.7, 9.9, 10.1, 19.9, 20.1, 24.9, 25.1, 90.2, 700.3]
BOTH = [*SIZES, *(-x for x in SIZES)]
HUGE = [1e5 + 0.5, 1e12, 1e300]


def scaled(function, order, sign):
    return lambda x: function(order, x) * mpmath.exp(sign * abs(x))


FUNCTIONS = {
    "digamma": (mpmath.digamma, SIZES + HUGE + [-1e-10, -0.3, -4.7, -700.3]),
    "erfcx": (lambda x: mpmath.erfc(x) * mpmath.exp(x * x), [x for x in BOTH if x > -26] + HUGE[:2]),
    "log_ndtr": (lambda x: mpmath.log1p(-mpmath.ncdf(-x)) if x > 0 else mpmath.log(mpmath.ncdf(x)), [*BOTH, -1e12]),
    "i0": (lambda x: mpmath.besseli(0, x), [*BOTH, 713.0]),
    "i1": (lambda x: mpmath.besseli(1, x), BOTH),
    "i0e": (scaled(mpmath.besseli, 0, -1), BOTH + HUGE[:2]),
    "i1e": (scaled(mpmath.besseli, 1, -1), BOTH + HUGE[:2]),
    "modified_bessel_k0": (lambda x: mpmath.besselk(0, x), SIZES),
    "scaled_modified_bessel_k0": (scaled(mpmath.besselk, 0, 1), SIZES + HUGE[:2]),
    "scaled_modified_bessel_k1": (scaled(mpmath.besselk, 1, 1), SIZES + HUGE[:2]),
    "bessel_j0": (lambda x: mpmath.besselj(0, x), BOTH),
    "bessel_y1": (lambda x: mpmath.bessely(1, x), SIZES),
    "airy_ai": (mpmath.airyai, [x for x in BOTH if abs(x) < 99]),
}


@pytest.fixture(autouse=True)
def many_digits():
    with mpmath.workdps(40):
        yield


def assert_close(name, exact, *arguments, tolerance=1e-12):
    columns = [column.ravel() for column in np.broadcast_arrays(*(np.array(x, np.float64) for x in arguments))]
    got = to_numpy(getattr(special, name)(*(to_framework(rushlight, column) for column in columns)))
    want = [float(exact(*map(mpmath.mpf, point))) for point in zip(*columns, strict=True)]
    np.testing.assert_allclose(got, want, rtol=tolerance, atol=1e-305)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_of_one_number(name):
    assert_close(name, *FUNCTIONS[name], tolerance=1e-10 if name == "airy_ai" else 1e-12)


# Dense enough to meet every polynomial, in an order that mixes them within vectors. Those that cross zero are held to
# an absolute error.
RANGES = {
    **{f"bessel_j{n}": (lambda x, n=n: mpmath.besselj(n, x), -12, 12, 2e-15) for n in (0, 1)},
    **{f"bessel_y{n}": (lambda x, n=n: mpmath.bessely(n, x), 0, 12, 2e-15) for n in (0, 1)},
    **{f"i{n}e": (scaled(mpmath.besseli, n, -1), -20, 20, 0) for n in (0, 1)},
    **{f"modified_bessel_k{n}": (lambda x, n=n: mpmath.besselk(n, x), 0, 5, 0) for n in (0, 1)},
    "airy_ai": (mpmath.airyai, -9, 6, 4e-15),
    "erfcx": (FUNCTIONS["erfcx"][0], -5, 40, 0),
    "ndtr": (mpmath.ncdf, -35, 8, 0),
    "log_ndtr": (FUNCTIONS["log_ndtr"][0], -9, 9, 0),
    "digamma": (mpmath.digamma, -40, 15, 1e-13),
}


@pytest.mark.parametrize("name", RANGES)
def test_the_last_digits_over_a_range(name):
    exact, low, high, floor = RANGES[name]
    x = np.random.default_rng(0).uniform(low, high, 67)
    got = to_numpy(getattr(special, name)(to_framework(rushlight, x)))
    with mpmath.workdps(20):
        np.testing.assert_allclose(got, [float(exact(mpmath.mpf(point))) for point in x], rtol=1e-14, atol=floor)
    alone = [getattr(special, name)(to_framework(rushlight, np.full(16, point)))[0].item() for point in x]
    np.testing.assert_array_equal(got, alone)


@pytest.mark.parametrize("order", [1, 2, 3, 7, 8])
def test_polygamma(order):
    x = np.array([1e-20, 0.3, 1, 4.7, 10.9, 11.1, 16.9, 17.1, 90.2, 1e12, -1e-3, -0.3, -7.25, -31.9, -32.1])
    got = to_numpy(special.polygamma(order, to_framework(rushlight, x)))
    np.testing.assert_allclose(got, [float(mpmath.psi(order, point)) for point in x], rtol=1e-13)


def test_ndtri_inverts_the_distribution_function():
    levels = np.array(
        [5e-324, 1e-300, 1e-20, 1e-3, 0.0059, 0.0061, 0.2, 0.2499, 0.25, 0.5 - 1e-12, 0.6, 0.76, 1 - 1e-15]
    )
    for level, x in zip(levels, to_numpy(special.ndtri(to_framework(rushlight, levels))), strict=True):
        assert abs((mpmath.ncdf(x) - mpmath.mpf(level)) / mpmath.npdf(x) / x) < 1e-14


def test_zeta():
    assert_close("zeta", mpmath.zeta, [[1 + 1e-9], [1.5], [2], [7.3]], [1e-20, 0.3, 1, 9.5, 12.5])
    assert_close("zeta", lambda s, q: mpmath.psi(s - 1, q) / mpmath.gamma(s), [[2], [40]], [0.3, 45, 55, 1e5])
    assert_close("zeta", mpmath.zeta, [[2], [3], [6]], [-1e-20, -0.3, -7.25])


@pytest.mark.parametrize("shape", [1e-12, 0.01, 0.9, 1, 3.5, 9.9, 10.1, 300, 9.9e4, 1.1e5])
def test_incomplete_gamma_functions_keep_the_digits_of_both_tails(shape):
    def lower(a, x):
        return mpmath.exp(a * mpmath.log(x) - x - mpmath.loggamma(a + 1)) * mpmath.hyp1f1(1, a + 1, x, maxterms=10**6)

    points = [shape + z * max(shape, 1) ** 0.5 for z in (-9, -2, -0.3, 0, 0.1, 0.99, 1.01, 4, 9)]
    points = [x for x in points if x > 0]
    assert_close("gammainc", lower, shape, points)
    assert_close("gammaincc", lambda a, x: 1 - lower(a, x), shape, points)


def test_every_function_ends_on_any_input():
    sizes = np.array([0, 5e-324, 1e-160, 1e-9, 0.5, 1, 1e3, 1e5, 1e15 + 0.5, 1e17, 1e160, 1.7e308, np.inf, np.nan])
    x = to_framework(rushlight, np.concatenate([sizes, -sizes]))
    is_nan = to_numpy(x.isnan())
    for name in (*FUNCTIONS, "ndtri"):
        assert np.isnan(to_numpy(getattr(special, name)(x))[is_nan]).all(), name
    assert not (special.zeta(x[:, None], x.abs()) < 0).any()
    lower, upper = special.gammainc(x[:, None], x), special.gammaincc(x[:, None], x)
    is_inside = to_numpy(x.isfinite() & (x > 0))
    np.testing.assert_allclose(to_numpy(lower + upper)[is_inside][:, is_inside], 1, rtol=1e-12)
    with pytest.raises(RuntimeError, match="degree must be at most"):
        special.legendre_polynomial_p(rushlight.tensor(0.5), 10**12)
