"""Loads the extension, with the setting that its OpenMP runtime only reads at that moment."""

import importlib
import os

# An idle OpenMP thread spins this many times, about a tenth of a millisecond, before it sleeps. That spans the gap
# between two operators. libgomp's own default is a hundred times longer, and all of it is lost, once for each
# operator, whenever another process holds one of the cores.
_SPIN_COUNT = "3000"


def _load() -> None:
    is_ours = os.environ.keys().isdisjoint(("GOMP_SPINCOUNT", "OMP_WAIT_POLICY"))
    if is_ours:
        os.environ["GOMP_SPINCOUNT"] = _SPIN_COUNT
    try:
        importlib.import_module("rushlight._C")
    finally:
        if is_ours:
            del os.environ["GOMP_SPINCOUNT"]


_load()
