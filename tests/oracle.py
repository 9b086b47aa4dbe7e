"""Moves values between NumPy, Rushlight and PyTorch, and compares Rushlight's results with PyTorch's."""

import contextlib

import numpy as np
import torch

import rushlight

TOLERANCE = {"float64": 1e-9, "float32": 1e-4, "float16": 4e-3, "bfloat16": 3e-2}


def dtype_name(tensor):
    return str(tensor.dtype).split(".")[1]


def to_numpy(tensor):
    """The values, from a copy, so that reading them does not convert a hidden layout."""
    copy = tensor.detach().clone()
    return (copy.float() if dtype_name(tensor) == "bfloat16" else copy).numpy()


def to_framework(framework, array, dtype=None):
    """A tensor of `framework`, which is the module rushlight or torch, with a copy of the array."""
    tensor = framework.from_numpy(np.array(array, order="C")).clone()
    return tensor if dtype is None else tensor.to(getattr(framework, dtype))


def assert_matches(ours, theirs, tolerance=None, label="result"):
    """Compares nested results: structure, dtypes, shapes and values. Integers and bools must be equal."""
    if isinstance(theirs, torch.Tensor):
        assert isinstance(ours, rushlight.Tensor), label
        assert (dtype_name(ours), tuple(ours.shape)) == (dtype_name(theirs), tuple(theirs.shape)), label
        if theirs.is_floating_point():
            bound = TOLERANCE[dtype_name(theirs)] if tolerance is None else tolerance
            got, want = to_numpy(ours).astype(np.float64), to_numpy(theirs).astype(np.float64)
            np.testing.assert_allclose(got, want, rtol=bound, atol=bound, err_msg=label)
        else:
            np.testing.assert_array_equal(to_numpy(ours), to_numpy(theirs), err_msg=label)
    elif isinstance(theirs, tuple | list):
        assert len(ours) == len(theirs), label
        for index, (got, want) in enumerate(zip(ours, theirs, strict=True)):
            assert_matches(got, want, tolerance, f"{label}[{index}]")
    else:
        assert ours == theirs, label


@contextlib.contextmanager
def engine(name, threads):
    """Makes one implementation compute convolutions and products, on this many threads."""
    previous = rushlight.get_num_threads()
    rushlight._C._force_engine(name)
    rushlight.set_num_threads(threads)
    try:
        yield
    finally:
        rushlight._C._force_engine("automatic")
        rushlight.set_num_threads(previous)
