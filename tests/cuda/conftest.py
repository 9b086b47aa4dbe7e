"""These tests run on the GPU, or else on two simulated ones. A build without the back end collects none."""

import os
import warnings

import pytest
import workspace

if not workspace.has_gpu():
    os.environ.setdefault("RUSHLIGHT_CUDA_SIMULATE", "2")
with warnings.catch_warnings(action="ignore"):
    import rushlight

if not rushlight.backends.cuda.is_built():
    os.environ.pop("RUSHLIGHT_CUDA_SIMULATE", None)
    collect_ignore_glob = ["*.py"]


def pytest_addoption(parser):
    parser.addoption("--share", default="0/1", help="I/N runs the I-th of N interleaved shares of the tests")
    parser.addoption("--brief", action="store_true", help="checks the table's rows as briefly as on the simulation")


def pytest_collection_modifyitems(config, items):
    index, count = map(int, config.getoption("--share", "0/1").split("/"))
    # In runs, because neighbours need the same kernels, which two processes would both compile.
    run = 8 if count < 20 else 1
    items[:] = [item for number, item in enumerate(items) if number // run % count == index]


@pytest.fixture(autouse=True)
def exact_and_settled():
    """Convolutions keep all of float32's precision, and queued work fails the test that queued it."""
    with rushlight.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield
    for device in rushlight._gpu.devices_in_use():
        rushlight.cuda.default_stream(device).synchronize()
