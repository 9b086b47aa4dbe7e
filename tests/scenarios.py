"""Tests that run one program on Rushlight and on PyTorch, and compare everything that it yields."""

import inspect
import warnings

import numpy as np
import torch
from oracle import assert_matches, to_framework

import rushlight


def _plain(value):
    if isinstance(value, dict):
        return [(key, _plain(item)) for key, item in value.items()]
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value]
    if isinstance(value, torch.Tensor | rushlight.Tensor):
        return value.detach().clone()
    return value.replace("rushlight.", "torch.") if isinstance(value, str) else value


def scenario(program):
    """Makes a test of a generator function whose first argument is the framework. The others are the test's."""

    def test(**arguments):
        ours = [_plain(value) for value in program(rushlight, **arguments)]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            theirs = [_plain(value) for value in program(torch, **arguments)]
        assert theirs
        assert_matches(ours, theirs, label="yield")

    test.__signature__ = inspect.Signature(list(inspect.signature(program).parameters.values())[1:])
    return test


def raised(function, *args, **kwargs):
    """The name of the exception that the call must raise."""
    try:
        function(*args, **kwargs)
    except Exception as error:
        return type(error).__name__
    raise AssertionError("nothing was raised")


def sample(framework, *shape, seed=0, dtype="float32"):
    return to_framework(framework, np.random.default_rng(seed).normal(size=shape), dtype)


def with_fixed_weights(framework, module):
    """Gives the parameters values that are the same in both frameworks."""
    for seed, parameter in enumerate(module.parameters()):
        spread = max(1, int(np.prod(parameter.shape[1:]))) ** -0.5
        parameter.detach().copy_(sample(framework, *parameter.shape, seed=seed, dtype="float64") * spread)
    return module
