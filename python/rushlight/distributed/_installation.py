"""Finds the user's MPI. A library only works with an mpiexec of its own family, so one is found by way of the other."""

from __future__ import annotations

import ctypes
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from rushlight._rank import MPICH, OPEN_MPI

_ADVICE = "Install MPICH or Open MPI, as with `apt install mpich` or `conda install -c conda-forge mpich`"
_LIBRARIES = {MPICH: ("libmpi.so.12", "libmpich.so.12"), OPEN_MPI: ("libmpi.so.40",)}
# The programs that are the parents of ranks.
_DAEMONS = ("hydra_pmi_proxy", "mpirun", "mpiexec", "orterun", "orted", "prte", "prterun", "prted")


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
    process = os.getppid()
    try:
        while process > 1:
            program = Path(f"/proc/{process}/exe").readlink()
            if program.name in _DAEMONS:
                return program
            process = int(Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[1])
    except OSError:
        pass
    return None


def _candidates(family: str | None, launcher: Path | None) -> Iterator[str]:
    if chosen := os.environ.get("RUSHLIGHT_MPI_LIBRARY"):
        yield chosen
        return
    # Slurm's PMIx serves Open MPI, and its PMI serves MPICH.
    either = [OPEN_MPI, MPICH] if "PMIX_RANK" in os.environ else [MPICH, OPEN_MPI]
    names = [name for each in ([family] if family else either) for name in _LIBRARIES[each]]
    programs = [launcher] if launcher else []
    programs += [Path(located[0])] if (located := locate_mpiexec()) else []
    for prefix in [*(program.parent.parent for program in programs), Path(sys.prefix)]:
        # The system's own libraries lie where only the dynamic loader knows.
        if prefix == Path("/usr"):
            yield from names
        paths = (prefix / folder / name for folder in ("lib", "lib64") for name in names)
        yield from (str(path) for path in paths if path.exists())
    yield from names


def load_library(family: str | None, launcher: Path | None) -> ctypes.CDLL:
    """`family` and `launcher` are those of the mpiexec that started the job, as far as they are known."""
    reasons = []
    for name in dict.fromkeys(_candidates(family, launcher)):
        try:
            library = ctypes.CDLL(name)
        except OSError as error:
            reasons.append(f"\n  {error}")
            continue
        found = OPEN_MPI if hasattr(library, "ompi_mpi_comm_world") else MPICH
        if not hasattr(library, "MPI_Init_thread"):
            reasons.append(f"\n  {name} is no MPI library")
        elif hasattr(library, "MPI_Abi_get_version") and "mpi_abi" in name:
            reasons.append(f"\n  {name} has the standard ABI of MPI 5, rather than MPICH's or Open MPI's own")
        elif family in (None, found):
            return library
        else:
            reasons.append(f"\n  {name} belongs to {found}, but the mpiexec of {family} started the ranks")
    raise RuntimeError(
        f"distributed training needs the library of {family or 'an MPI'}, and none could be loaded. {_ADVICE}, or name "
        f"the library in RUSHLIGHT_MPI_LIBRARY.{''.join(reasons)}"
    )
