"""Runs a test on Rushlight and on PyTorch, so that PyTorch vouches for what the test expects."""

import math
import os
import sys
import textwrap

import pytest
import torch
from processes import run_python, succeeded

import rushlight

on_both = pytest.mark.parametrize("fw", [rushlight, torch], ids=["rushlight", "torch"])


def leaf(fw, *values):
    return fw.tensor(values, dtype=fw.float64, requires_grad=True)


def in_hidden_layout(values):
    """A copy of a Rushlight tensor whose memory is channels-last, if the shape makes that another order."""
    hidden = rushlight._C.ops._empty_channels_last(values.shape, dtype=values.dtype).copy_(values)
    images, channels, *positions = values.shape
    assert rushlight._C._has_hidden_layout(hidden) == (images > 0 and channels > 1 and math.prod(positions) > 1)
    return hidden


def run_script(source, *arguments, **variables):
    """Runs Python source in a new process that has this one's imports within reach, and returns what it printed.

    `variables` are added to its environment, which leaves out this process's settings for OpenMP.
    """
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("OMP_", "GOMP_"))}
    environment = inherited | {"PYTHONPATH": os.pathsep.join(sys.path)} | variables
    return succeeded(run_python("-c", textwrap.dedent(source), *arguments, env=environment, timeout=300))
