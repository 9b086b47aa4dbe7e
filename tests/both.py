"""Runs a test on Rushlight and on PyTorch, so that PyTorch vouches for what the test expects."""

import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import torch

import rushlight

on_both = pytest.mark.parametrize("fw", [rushlight, torch], ids=["rushlight", "torch"])


def leaf(fw, *values):
    return fw.tensor(values, dtype=fw.float64, requires_grad=True)


def in_hidden_layout(values):
    """A Rushlight copy of a tensor of rank 3 or more, whose memory is channels-last."""
    hidden = rushlight._C.ops._empty_channels_last(values.shape, dtype=values.dtype).copy_(values)
    assert rushlight._C._has_hidden_layout(hidden)
    return hidden


def run_script(source):
    """Runs Python source in a new process that can import this Rushlight, and returns what it printed."""
    prelude = f"import sys; sys.path.insert(0, {str(Path(rushlight.__file__).parents[1])!r})\n"
    done = subprocess.run(
        [sys.executable, "-c", prelude + textwrap.dedent(source)], capture_output=True, text=True, timeout=60
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
