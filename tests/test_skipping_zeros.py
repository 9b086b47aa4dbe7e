"""Products and convolutions in which many elements of one factor are zero, as after a ReLU."""

import numpy as np
import pytest
import torch
from oracle import engine, to_framework, to_numpy

import rushlight


def _factor(values, is_transposed):
    return (
        to_framework(rushlight, values.T.copy(), "float32").T
        if is_transposed
        else to_framework(rushlight, values, "float32")
    )


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize("sparse", [0, 1])
def test_zeros_change_no_bit_and_hide_no_nan(sparse, threads):
    rng = np.random.default_rng([sparse, threads])
    for _ in range(12):
        m, n = int(rng.integers(70, 420)), int(rng.choice([16 * rng.integers(5, 26), rng.integers(70, 420)]))
        k = (1 << 22) // (m * n) + int(rng.integers(1, 600))
        factors = [rng.standard_normal(shape).astype("float32") for shape in ((m, k), (k, n))]
        factors[sparse] *= rng.random(factors[sparse].shape) < rng.choice([0, 0.1, 0.5])
        factors[1 - sparse].flat[rng.integers(factors[1 - sparse].size)] = rng.choice([1, np.inf, np.nan])
        forms = rng.random(2) < 0.5

        def multiply(a, b):
            with engine("direct", threads):
                return to_numpy(_factor(a, forms[0]) @ _factor(b, forms[1]))

        got = multiply(*factors)
        with np.errstate(invalid="ignore"):
            want = factors[0].astype("float64") @ factors[1].astype("float64")
        np.testing.assert_allclose(got, want, atol=1e-5 * k**0.5)
        # With a dense factor but for one line, that line meets tiles.
        dense = list(factors)
        dense[sparse] = np.ones_like(factors[sparse])
        line = (slice(None),) * sparse + (7,)
        dense[sparse][line] = factors[sparse][line]
        np.testing.assert_array_equal(got[line], multiply(*dense)[line])


@pytest.mark.parametrize("threads", [1, 3])
def test_convolutions_between_relus_match_pytorch(threads):
    rng = np.random.default_rng(threads)
    for _ in range(12):
        size, stride, groups = (int(rng.choice(choices)) for choices in ([1, 1, 3], [1, 2], [1, 1, 2]))
        inputs, outputs = (groups * int(rng.choice([64, 72, 96, 130, 208])) for _ in range(2))
        shapes = ((3, inputs, *rng.integers(12, 26, 2)), (outputs, inputs // groups, size, size), (outputs,))
        arrays = [rng.standard_normal(shape) for shape in shapes]
        grad = None

        def run(m, dtype):
            nonlocal grad
            x, w, b = (to_framework(m, array, dtype).requires_grad_() for array in arrays)
            y = m.nn.functional.conv2d(x.relu(), w, b, stride, size // 2, 1, groups)
            grad = rng.standard_normal(tuple(y.shape)).clip(0) if grad is None else grad
            return y, *m.autograd.grad(y, (x, w), to_framework(m, grad, dtype))

        with engine("direct", threads):
            found = run(rushlight, "float32")
        for got, want in zip(found, run(torch, "float64"), strict=True):
            np.testing.assert_allclose(to_numpy(got), to_numpy(want), atol=3e-6 * float(want.detach().abs().max()))
