"""The installation that C and C++ programs are tested against.

It is the imported package, unless `./dev test-arm` or `./dev test-sanitizers` names another. They choose the compiler
through the variables that CMake knows.
"""

import os
import shlex
from pathlib import Path

import pytest

import rushlight

IS_IMPORTED = "RUSHLIGHT_TEST_PREFIX" not in os.environ
PREFIX = Path(os.environ.get("RUSHLIGHT_TEST_PREFIX") or Path(rushlight.__file__).parent)
# What starts a command for another processor.
EMULATOR = shlex.split(os.environ.get("RUSHLIGHT_TEST_EMULATOR", ""))

IS_SANITIZED = "RUSHLIGHT_SANITIZED" in os.environ
# The variables of a program that must need none. A sanitizer has its own.
BARE = dict(os.environ) if IS_SANITIZED else {}
needs_usual_build = pytest.mark.skipif(
    IS_SANITIZED, reason="the sanitizers' build has no caching allocator, no oneDNN and one instruction set"
)
