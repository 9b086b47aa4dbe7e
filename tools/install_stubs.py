"""Writes the type stubs beside an installed extension: install_stubs.py EXTENSION."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

TOOLS = Path(__file__).resolve().parent
LIBRARIES = "_libs"


def write_stubs(extension: Path) -> None:
    """The generator imports the package. While a wheel is built its two halves lie apart, so they are joined first."""
    with tempfile.TemporaryDirectory() as scratch:
        package = Path(scratch, "rushlight")
        shutil.copytree(TOOLS.parent / "python/rushlight", package, ignore=shutil.ignore_patterns("*.so", LIBRARIES))
        for name in (extension.name, LIBRARIES):
            (package / name).symlink_to(extension.with_name(name).absolute())
        command = (sys.executable, TOOLS / "generate_stubs.py", extension.with_name("_C"))
        search_path = os.pathsep.join(filter(None, [scratch, os.environ.get("PYTHONPATH")]))
        subprocess.run(command, check=True, env=os.environ | {"PYTHONPATH": search_path})


if __name__ == "__main__":
    write_stubs(Path(sys.argv[1]))
