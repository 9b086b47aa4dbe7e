"""The static checks, and the formatters that satisfy some of them."""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path

import layers
import workspace
from workspace import BIN, PYTHON, ROOT


def cpp_sources() -> list[Path]:
    return [
        path
        for folder in ("src", "programs", "include", "tests", "benchmarks", "examples")
        for path in layers.sources(ROOT / folder)
    ]


def check() -> None:
    """Runs every check, the quick ones first, and exits with the names of those that failed."""
    checks: dict[str, list[str | Path]] = {
        "layers": [PYTHON, "tools/layers.py"],
        "clang-format": [BIN / "clang-format", "--dry-run", "--Werror", *cpp_sources()],
        "ruff format": [BIN / "ruff", "format", "--check"],
        "ruff check": [BIN / "ruff", "check"],
        "mypy": [BIN / "mypy"],
        "clang-tidy": [PYTHON, "tools/tidy.py"],
    }
    failed = []
    for name, command in checks.items():
        workspace.announce(name)
        if subprocess.run(command, cwd=ROOT, env=workspace.tool_environment()).returncode != 0:
            failed.append(name)
    if failed:
        sys.exit(f"error: these checks failed: {', '.join(failed)}. `./dev format` mends formatting.")
    workspace.announce("All checks passed")


def reformat() -> None:
    workspace.run(BIN / "clang-format", "-i", *cpp_sources())
    workspace.run(BIN / "ruff", "check", "--select", "I", "--fix", "--quiet")
    workspace.run(BIN / "ruff", "format")
