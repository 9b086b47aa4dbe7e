"""Makes `torch` another name of this package.

The folder `path` holds a module `torch` and its distribution metadata. Whatever has that folder first on its search
path gets the alias when it imports `torch`, and PYTHONPATH takes the folder to child processes. Nothing is installed.
The metadata is an `.egg-info` folder because the build backend leaves every inner `.dist-info` out of a wheel.
"""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "path")


def pass_to_children() -> None:
    inherited = os.environ.get("PYTHONPATH")
    others = [entry for entry in inherited.split(os.pathsep) if entry != FOLDER] if inherited else []
    os.environ["PYTHONPATH"] = os.pathsep.join([FOLDER, *others])


def run(arguments: Sequence[str]) -> NoReturn:
    """Becomes `python ARGUMENTS`, so that signals, tracebacks and the exit status are the program's own."""
    pass_to_children()
    os.execv(sys.executable, [sys.executable, *arguments])


def alias_torch() -> None:
    """Makes `import torch` give Rushlight from now on, in this process and its children. It cannot be undone.

    Call it before anything imports `torch`, as in the first cell of a notebook. A second call does nothing.
    """
    present = sys.modules.get("torch")
    if present is not None and present is not sys.modules["rushlight"]:
        raise RuntimeError(
            f"alias_torch: PyTorch is already imported, from {getattr(present, '__file__', present)}. "
            "Restart Python, and call alias_torch() before anything imports torch."
        )
    sys.path[:] = [FOLDER, *(entry for entry in sys.path if entry != FOLDER)]
    pass_to_children()
    importlib.import_module("rushlight._alias.modules").install()
