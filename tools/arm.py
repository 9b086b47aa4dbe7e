"""`./dev test-arm`: cross-compiles the C++ library, and runs the tests of the C and C++ APIs on it under qemu-user."""

from __future__ import annotations

import shutil
import subprocess
import sys
from typing import NamedTuple

import workspace
from workspace import BIN, PYTHON, ROOT


class Processor(NamedTuple):
    triple: str
    emulator: str
    # An early model, so that an instruction from a later extension ends the test.
    model: str


PROCESSORS = {
    "aarch64": Processor("aarch64-linux-gnu", "qemu-aarch64", "cortex-a53"),
    "armv7": Processor("arm-linux-gnueabihf", "qemu-arm", "cortex-a7"),
}


def choose(arguments: list[str]) -> list[str]:
    if arguments and arguments[0] not in PROCESSORS:
        sys.exit(f"error: ./dev test-arm takes {' or '.join(PROCESSORS)} first, but got {arguments[0]}.")
    names = arguments[:1] or list(PROCESSORS)
    for triple, emulator, _ in map(PROCESSORS.__getitem__, names):
        workspace.require([f"{triple}-g++", emulator], f"g++-{triple} and qemu-user")
    return names


def passes(name: str, arguments: list[str]) -> bool:
    triple, emulator, model = PROCESSORS[name]
    toolchain = ROOT / f"cmake/toolchains/{name}.cmake"
    folder = workspace.build_variant(name, {"CMAKE_TOOLCHAIN_FILE": toolchain})
    workspace.run(BIN / "cmake", "--install", folder, "--prefix", folder / "installed", quiet=True)
    variables = {
        "CC": f"{triple}-gcc",
        "CFLAGS": "-DWITHOUT_LAPACK",
        "CXXFLAGS": "-DWITHOUT_LAPACK",
        "CMAKE_TOOLCHAIN_FILE": str(toolchain),
        "RUSHLIGHT_TEST_PREFIX": str(folder / "installed"),
        "RUSHLIGHT_TEST_EMULATOR": f"{shutil.which(emulator)} -cpu {model} -L /usr/{triple}",
    }
    command = [PYTHON, "-m", "pytest", "-q", *workspace.SHARED_TESTING, *workspace.NATIVE_TESTS, *arguments]
    return subprocess.run(command, cwd=ROOT, env=workspace.tool_environment() | variables).returncode == 0


def check(names: list[str], arguments: list[str]) -> None:
    if failed := [name for name in names if not passes(name, arguments)]:
        sys.exit(f"error: the tests failed on {' and '.join(failed)}.")
