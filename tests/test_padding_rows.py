"""Padding on enough rows that threads share them, and on rows wide enough to be copied one by one."""

import numpy as np
import pytest
import torch

import rushlight

pytestmark = pytest.mark.parametrize("mode", ["reflect", "replicate", "circular"])


def assert_pads_alike(x, amounts, mode, view=lambda x: x):
    ours, theirs = (m.nn.functional.pad(view(m.from_numpy(x)), amounts, mode) for m in (rushlight, torch))
    np.testing.assert_array_equal(ours.numpy(), theirs.numpy(), strict=True)


@pytest.mark.parametrize("shape", [(3, 23, 50, 60), (70, 3, 20, 21), (45, 40, 40), (2, 3, 200, 200), (0, 3, 20, 21)])
def test_padding_many_rows(mode, shape):
    x = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    transposed = (lambda x: x.transpose(-1, -2), lambda x: x.transpose(0, 1)[1:] if len(x) else x)
    for view in (lambda x: x, lambda x: x[1:], lambda x: x[:, 1:], *transposed):
        assert_pads_alike(x, (2, 1, -1, 3), mode, view)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "float64", "complex128"])
def test_random_amounts_in_one_to_three_dimensions(mode, dtype):
    random = np.random.default_rng(0)
    for dims in (1, 2, 3) * 8:
        shape = (*random.integers(1, 5, random.integers(1, 3)), *random.integers(8, 20, dims - 1), 45)
        amounts = random.integers(-2, 4, 2 * dims).tolist()
        assert_pads_alike(random.integers(0, 250, shape).astype(dtype), amounts, mode)
