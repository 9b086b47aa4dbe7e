"""Compiles C against the library that the tests' own `rushlight` has loaded."""

import os
import subprocess
from pathlib import Path

import rushlight  # noqa: F401

INCLUDE = Path(__file__).parents[1] / "include"
MAPPED = (line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines())
LIBRARY = Path(next(path for path in MAPPED if path.endswith("/librushlight.so")))


def compile_c(output, *arguments):
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    linking = [f"-L{LIBRARY.parent}", "-lrushlight", f"-Wl,-rpath,{LIBRARY.parent}"]
    command = [os.environ.get("CC", "gcc"), *strict, f"-I{INCLUDE}", "-o", output, *arguments, *linking]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return output
