"""`rushlight run --nproc N`."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from rushlight import _alias, _rank
from rushlight.distributed import _installation

_SUPERVISE = "from rushlight.distributed._supervisor import main; main()"


def _hosts(text: str | None, default_count: int) -> dict[str, int]:
    hosts: dict[str, int] = {}
    for entry in ("localhost" if text is None else text).split(","):
        name, has_count, count = entry.strip().partition(":")
        if not name or name.startswith("-") or name in hosts or (has_count and not (count.isdecimal() and int(count))):
            raise ValueError(f"--hosts takes different names, as in a,b or a:4,b:2, but got {text!r}")
        hosts[name] = int(count) if has_count else default_count
    return hosts


def run(options: argparse.Namespace, arguments: Sequence[str]) -> NoReturn:
    """Becomes mpiexec, so that no process of ours stands between it and the user's signals."""
    hosts = _hosts(options.hosts, options.nproc or 1)
    mpiexec = _installation.find_mpiexec(options.mpiexec)
    for name in (*_rank.VARIABLES, _rank.OWNER):
        os.environ.pop(name, None)
    if options.hosts:
        os.environ.setdefault("MASTER_ADDR", next(iter(hosts)))
    _alias.pass_to_children()
    os.execv(mpiexec.program, [*mpiexec.command(hosts), sys.executable, "-c", _SUPERVISE, *arguments])
