"""The time that `import rushlight` takes, against `import torch`."""

from __future__ import annotations

import statistics
import subprocess
import sys
import tempfile

from rushlight._bench import machine
from rushlight._bench.report import Report, Row
from rushlight._bench.sides import OURS, BenchmarkError, environment, require_peer, turns

PEER = "PyTorch"
BARS = {PEER: 10.0}
# A worker won't do: the standard modules that it has loaded already would come free.
PROGRAM = (
    "import time; start = time.perf_counter(); import {} as lib; print(time.perf_counter() - start, lib.__version__)"
)


def time_import(python: str, module: str, threads: int, bytecode: str) -> tuple[float, str]:
    """The seconds and the version. Bytecode is kept in the given folder, so no side is timed while it compiles."""
    variables = environment(threads, ours=module == "rushlight")
    variables |= {"PYTHONPYCACHEPREFIX": bytecode, "PYTHONDONTWRITEBYTECODE": ""}
    result = subprocess.run([python, "-P", "-c", PROGRAM.format(module)], env=variables, capture_output=True, text=True)
    if result.returncode != 0:
        raise BenchmarkError(f"{python} could not import {module}:\n{result.stderr}")
    seconds, version = result.stdout.split()[-2:]
    return float(seconds), version


def measure(rounds: int, threads: int, peer_python: str) -> Report:
    require_peer(peer_python)
    conditions = machine.conditions(threads)
    sides = [(OURS, sys.executable, "rushlight"), (PEER, peer_python, "torch")]
    seconds: dict[str, list[float]] = {OURS: [], PEER: []}
    with tempfile.TemporaryDirectory() as bytecode:
        # The extra round compiles the bytecode and fills the file cache.
        for name, python, module in turns(sides, rounds + 1):
            elapsed, conditions[name] = time_import(python, module, threads, bytecode)
            seconds[name].append(elapsed)
    row = Row("import", {name: statistics.median(samples[1:]) for name, samples in seconds.items()}, BARS)
    method = f"Importing the package in a new process. Times are medians over {rounds} rounds."
    return Report("import", method, conditions, [row])
