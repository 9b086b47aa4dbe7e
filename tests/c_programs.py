"""Compiles C against the library of the installation under test."""

import os
import re
import shlex
import subprocess
from pathlib import Path

from installation import PREFIX

INCLUDE = Path(__file__).parents[1] / "include"
HEADER = re.sub(r"/\*.*?\*/", "", (INCLUDE / "rushlight/c_api.h").read_text(), flags=re.DOTALL)
CODES = {name: int(value) for name, value in re.findall(r"RL_(\w+) = (\d+)", HEADER)}
LIBRARY = next(PREFIX.glob("*/librushlight.so"), PREFIX / "librushlight.so")


def compile_c(output, *arguments):
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    linking = [f"-L{LIBRARY.parent}", "-lrushlight", f"-Wl,-rpath,{LIBRARY.parent}"]
    flags = shlex.split(f"{os.environ.get('CFLAGS', '')} {os.environ.get('LDFLAGS', '')}")
    command = [os.environ.get("CC", "gcc"), *strict, *flags, f"-I{INCLUDE}", "-o", output, *arguments, *linking]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return output
