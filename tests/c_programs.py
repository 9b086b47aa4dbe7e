"""Compiles C against the library of the installation under test."""

import os
import shlex
import subprocess
from pathlib import Path

from installation import PREFIX

INCLUDE = Path(__file__).parents[1] / "include"
LIBRARY = next(PREFIX.glob("*/librushlight.so"), PREFIX / "librushlight.so")


def compile_c(output, *arguments):
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    linking = [f"-L{LIBRARY.parent}", "-lrushlight", f"-Wl,-rpath,{LIBRARY.parent}"]
    flags = shlex.split(f"{os.environ.get('CFLAGS', '')} {os.environ.get('LDFLAGS', '')}")
    command = [os.environ.get("CC", "gcc"), *strict, *flags, f"-I{INCLUDE}", "-o", output, *arguments, *linking]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return output
