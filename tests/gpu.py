"""What the tests of the CUDA back end share."""

import contextlib

import numpy as np
import pytest

import rushlight

backend = rushlight._C._cuda

simulated_only = pytest.mark.skipif(not backend.is_simulated(), reason="it counts on work running as late as it may")
two_devices = pytest.mark.skipif(rushlight.cuda.device_count() < 2, reason="it needs two GPUs")


def sample(*shape, seed=0, dtype=rushlight.float32):
    return rushlight.from_numpy(np.random.default_rng(seed).standard_normal(shape)).to(dtype)


def assert_close(got, want, tolerance=1e-4):
    got, want = (tensor.detach().to("cpu", rushlight.float64, copy=True).numpy() for tensor in (got, want))
    assert got.shape == want.shape
    np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance)


@contextlib.contextmanager
def never_through_the_cpu():
    before = dict(backend.cpu_detours())
    yield
    assert [name for name, count in backend.cpu_detours() if count != before.get(name)] == []


@contextlib.contextmanager
def deterministic_algorithms(mode=True):
    rushlight.use_deterministic_algorithms(mode)
    try:
        yield
    finally:
        rushlight.use_deterministic_algorithms(False)
