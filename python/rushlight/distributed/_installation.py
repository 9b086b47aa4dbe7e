"""Finds the user's MPI. A library only works with an mpiexec of its own family, so one is found by way of the other."""

from __future__ import annotations

import ctypes
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from rushlight import _C
from rushlight._rank import MPICH, OPEN_MPI

_ADVICE = "Install MPICH or Open MPI, as with `apt install mpich` or `conda install -c conda-forge mpich`"


class Mpiexec(NamedTuple):
    program: Path
    options: list[str]
    family: str

    def command(self, hosts: dict[str, int]) -> list[str]:
        """What starts this many ranks on each host. They are not bound to cores, as each has threads of its own."""
        words = [str(self.program), *self.options, "-n", str(sum(hosts.values()))]
        listed = ",".join(f"{host}:{count}" for host, count in hosts.items())
        if self.family == MPICH:
            return [*words, *(["-launcher", "fork"] if list(hosts) == ["localhost"] else []), "-hosts", listed]
        # Containers run everything as root, and a test may start more ranks than there are cores.
        words += ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--host", listed]
        if list(hosts) != ["localhost"]:
            # MPICH takes the environment to other hosts by itself.
            for name in os.environ:
                if name.isidentifier() and not name.startswith(("OMPI_", "PMIX_", "PRTE_", "SSH_", "HOSTNAME")):
                    words += ["-x", name]
        return words


def locate_mpiexec(command: str | None = None) -> list[str] | None:
    """The real path and the options of the given command, or of the first mpiexec beside Python or on the path."""
    chosen = shlex.split(command or os.environ.get("RUSHLIGHT_MPIEXEC", ""))
    search = os.pathsep.join([os.path.join(sys.prefix, "bin"), os.environ.get("PATH", os.defpath)])
    found = shutil.which(chosen[0] if chosen else "mpiexec", path=search)
    return None if found is None else [os.path.realpath(found), *chosen[1:]]


def find_mpiexec(command: str | None = None) -> Mpiexec:
    located = locate_mpiexec(command)
    if located is None:
        wanted = command or os.environ.get("RUSHLIGHT_MPIEXEC") or "mpiexec"
        raise RuntimeError(f"starting ranks needs MPI, and {wanted} was not found. {_ADVICE}.")
    program, *options = located
    answer = subprocess.run([program, "--version"], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    is_open_mpi = any(sign in answer.stdout + answer.stderr for sign in ("Open MPI", "OpenRTE", "open-mpi", "PRRTE"))
    return Mpiexec(Path(program), options, OPEN_MPI if is_open_mpi else MPICH)


def launching_program() -> Path | None:
    """The nearest ancestor of this process that belongs to an MPI."""
    program = _C._launching_program()
    return Path(program) if program else None


def load_library(family: str | None, launcher: Path | None) -> ctypes.CDLL:
    """`family` and `launcher` are those of the mpiexec that started the job, as far as they are known."""
    programs = [launcher] if launcher else []
    programs += [Path(located[0])] if (located := locate_mpiexec()) else []
    prefixes = [*(str(program.parent.parent) for program in programs), sys.prefix]
    return ctypes.CDLL(_C._find_mpi_library(family or "", prefixes))
