"""Describes this installation and the machine under it."""

from __future__ import annotations

import platform
from pathlib import Path

import rushlight
from rushlight import _C

PACKAGE = Path(rushlight.__file__).parent


def processor() -> str:
    lines = Path("/proc/cpuinfo").read_text().split("\n\n")[0].splitlines()
    fields = {name.strip(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
    # Virtual machines give one name to several generations, and Arm gives none; the numbers tell them apart.
    numbers = [
        f"{name} {fields[name]}" for name in ("cpu family", "model", "CPU implementer", "CPU part") if name in fields
    ]
    name = fields.get("model name", platform.machine())
    return f"{name} ({', '.join(numbers)})" if numbers else name


def describe() -> dict[str, str]:
    return {
        "Rushlight": rushlight.__version__,
        "Location": str(PACKAGE),
        "Python": platform.python_version(),
        "System": platform.platform(),
        "Processor": processor(),
        "Instruction set": _C._instruction_set(),
        "Threads": str(rushlight.get_num_threads()),
        "oneDNN": _C._onednn_version() or "not in this build",
        "LAPACK": _C._lapack_version() or "not in this build",
        "CUDA": rushlight.version.cuda or "not in this build",
    }


def conditions(threads: int) -> dict[str, str]:
    """What a report says of where it was measured. Reports are passed on, so it has no path."""
    return {name: value for name, value in describe().items() if name != "Location"} | {"Threads": str(threads)}
