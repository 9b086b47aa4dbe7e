"""Padding on enough planes that the kernel takes them in several parts."""

import numpy as np
import pytest
import torch

import rushlight


@pytest.mark.parametrize("mode", ["reflect", "replicate", "circular"])
@pytest.mark.parametrize("shape", [(3, 23, 50, 60), (70, 3, 20, 21), (45, 40, 40), (2, 3, 200, 200)])
def test_padding_planes_a_few_at_a_time(mode, shape):
    x = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    for view in (lambda x: x, lambda x: x.transpose(-1, -2), lambda x: x.transpose(0, 1)[1:]):
        ours, theirs = (m.nn.functional.pad(view(m.from_numpy(x)), (2, 1, -1, 3), mode) for m in (rushlight, torch))
        np.testing.assert_array_equal(ours.numpy(), theirs.numpy())
