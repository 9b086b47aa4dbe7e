"""Works out which processes belong together, checks that against what the program says, and joins them."""

from __future__ import annotations

import ctypes
import multiprocessing
import os
import time
from collections.abc import Callable
from urllib.parse import parse_qs, urlparse

from rushlight import _C, _rank
from rushlight.distributed import _installation, _siblings
from rushlight.distributed._errors import DistStoreError
from rushlight.multiprocessing import _children

_HOW_TO_LAUNCH = "Start them with `rushlight run --nproc {size} SCRIPT` (and --hosts for several machines), or mpiexec."

# MPI can only be started once, so the job outlasts `destroy_process_group`.
_joined: tuple[int, _C._MpiGroup] | None = None


def _claim(name: str, given: int, init_method: str | None) -> int | None:
    """The rank or the world size, according to the argument, the address or the variable."""
    if not isinstance(given, int):
        raise TypeError(f"init_process_group: {name} must be an integer, but got {given!r}")
    if given != -1:
        return given
    text = parse_qs(urlparse(init_method or "").query).get(name, [os.environ.get(name.upper())])[0]
    if text is not None and not text.strip().isdecimal():
        raise ValueError(f"init_process_group: {name.upper()} must be a whole number, but is {text!r}")
    return None if text is None else int(text)


def _check_claims(rank: int | None, size: int | None, true_rank: int, true_size: int) -> None:
    if rank not in (None, true_rank) or size not in (None, true_size):
        raise ValueError(
            f"init_process_group: the arguments or variables say rank={rank} and world_size={size}, but MPI has made "
            f"this process rank {true_rank} of {true_size}. Leave them out, or take them from RANK and WORLD_SIZE."
        )


def _patience(seconds: float, size: int = 1) -> Callable[[], None]:
    """A function that raises once it is no use to wait for the other ranks."""
    deadline = time.monotonic() + seconds

    def check() -> None:
        if time.monotonic() >= deadline:
            raise DistStoreError(f"init_process_group: timed out after {seconds:g} s, as not every rank has called it")
        if _children.brood is not None:
            ended = _children.brood.has_ended.tolist()
            if ended.count(False) < size:
                raise DistStoreError(f"init_process_group: process {ended.index(True)} of spawn ended without joining")

    return check


def _start(library: ctypes.CDLL, check: Callable[[], None]) -> _C._MpiGroup:
    while True:
        job: _C._MpiGroup | None = _C._join_mpi_job(library._handle, _siblings.POLL_SECONDS)
        if job is not None:
            return job
        check()


def _join_launched(place: _rank.Place | None, seconds: float) -> _C._MpiGroup:
    family = place.launcher if place and place.launcher != _rank.SLURM else None
    library = _installation.load_library(family, _installation.launching_program())
    _rank.report_use_of_mpi()
    job = _start(library, _patience(seconds))
    # Another MPI's library does not fail, but takes each process for a job of its own.
    if job.size() == 1 if place is None else (job.rank(), job.size()) != (place.rank, place.size):
        raise RuntimeError(
            f"init_process_group: {library._name} does not understand the launcher, and takes this process for rank "
            f"{job.rank()} of {job.size()}. Use the mpiexec of the same MPI, or name the right library in "
            "RUSHLIGHT_MPI_LIBRARY. Under Slurm, use `srun --mpi=pmix` for Open MPI and `--mpi=pmi2` for MPICH."
        )
    return job


def _join_siblings(parent: int | None, rank: int, size: int, init_method: str | None, seconds: float) -> _C._MpiGroup:
    brood = _children.brood
    if brood is not None and size > len(brood.has_ended):
        raise RuntimeError(
            f"init_process_group: world_size is {size}, but spawn started {len(brood.has_ended)} here, and MPI cannot "
            f"join them with others. {_HOW_TO_LAUNCH.format(size=size)}"
        )
    meeting = (init_method or "env://").partition("?")[0]
    port = os.environ.get("MASTER_PORT") if meeting == "env://" else None
    check = _patience(seconds, size)
    job = _start(_siblings.become_rank(f"{parent} {meeting} {port}", rank, size, check), check)
    _check_claims(rank, size, job.rank(), job.size())
    _rank.publish(_rank.Place("multiprocessing", rank, size, rank, size))
    _rank.share_cores(size)
    return job


def join_in_place_of_program(place: _rank.Place) -> None:
    try:
        _start(_installation.load_library(place.launcher, _installation.launching_program()), lambda: None)
    except RuntimeError:
        # Without a library no other rank can be waiting either.
        pass


def join(init_method: str | None, given_rank: int, given_size: int, seconds: float) -> _C._MpiGroup:
    """All ranks. Nothing is sent to the address in `init_method`: MPI has its own way to meet."""
    global _joined
    if init_method is not None and urlparse(init_method).scheme not in ("env", "tcp", "file"):
        raise RuntimeError(f"init_method must start with env://, tcp:// or file://, but got {init_method!r}")
    parent, place, brood = multiprocessing.parent_process(), _rank.find_place(), _children.brood
    if parent and place:
        # That is the parent's place. Its variables must not pass for this process's own.
        if brood and (os.environ.get("RANK"), os.environ.get("WORLD_SIZE")) == (str(place.rank), str(place.size)):
            del os.environ["RANK"], os.environ["WORLD_SIZE"]
        place = None
    rank, size = _claim("rank", given_rank, init_method), _claim("world_size", given_size, init_method)
    if _joined is not None and _joined[0] == os.getpid():
        _check_claims(rank, size, _joined[1].rank(), _joined[1].size())
        return _joined[1]

    if brood:
        rank, size = brood.number if rank is None else rank, len(brood.has_ended) if size is None else size
    if place:
        _check_claims(rank, size, place.rank, place.size)
    if size is not None and not 0 <= (rank or 0) < size:
        raise ValueError(f"init_process_group: there is no rank {rank or 0} in a world of {size}")

    # A launcher that is not known here still sets one of these.
    is_launched = not parent and not {"PMI_RANK", "PMI_ID", "PMIX_RANK"}.isdisjoint(os.environ)
    if place.size > 1 if place else is_launched:
        job = _join_launched(place, seconds)
        _check_claims(rank, size, job.rank(), job.size())
    elif size in (None, 1) and not rank:
        if brood:
            _rank.publish(_rank.Place("multiprocessing", 0, 1, 0, 1))
        alone: _C._MpiGroup = _C._job_of_one()
        return alone
    elif rank is None or size is None:
        raise ValueError(f"init_process_group: needs both rank and world_size, but got {rank} and {size}")
    elif parent:
        job = _join_siblings(parent.pid, rank, size, init_method, seconds)
    else:
        raise RuntimeError(
            f"init_process_group: this process is to be rank {rank} of {size}, but MPI cannot join processes that "
            f"torchrun or a shell has started. {_HOW_TO_LAUNCH.format(size=size)}"
        )
    _joined = os.getpid(), job
    return job
