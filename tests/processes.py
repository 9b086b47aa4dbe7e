"""Runs Python in a new process that imports this very copy of Rushlight."""

import os
import subprocess
import sys
from pathlib import Path

import rushlight


def python_environment(*folders, **variables):
    """This process's variables and the given ones. Modules are looked for beside Rushlight, and then in `folders`."""
    path = os.pathsep.join(map(str, [Path(rushlight.__file__).parents[1], *folders]))
    return os.environ | {"PYTHONPATH": path} | variables


def run_python(*arguments, **options):
    """Waits for the process, whatever its exit code, and keeps its output. `options` are those of `subprocess.run`."""
    defaults = {"env": python_environment(), "capture_output": True, "text": True}
    return subprocess.run([sys.executable, *arguments], **defaults | options)


def succeeded(process):
    """What a process printed. The test fails unless its exit code is 0."""
    assert process.returncode == 0, f"exit code {process.returncode}\n{process.stdout}{process.stderr}"
    return process.stdout.strip()
