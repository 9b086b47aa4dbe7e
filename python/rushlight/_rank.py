"""Makes a process that mpiexec or srun started look as torchrun's do. Importing Rushlight does it, and loads no MPI."""

from __future__ import annotations

import atexit
import io
import os
import sys
from types import TracebackType
from typing import NamedTuple

from rushlight import _C

VARIABLES = ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")
# Tells the rank itself from its children, who inherit the launcher's variables.
OWNER = "RUSHLIGHT_RANK_PROCESS"
# Under `rushlight run --nproc`: the id of the rank's parent, and a real-time signal, which tells it that MPI is in use.
SUPERVISOR, USES_MPI = "RUSHLIGHT_SUPERVISOR", 40
OPEN_MPI, MPICH, SLURM = "Open MPI", "MPICH", "Slurm"

# What a rank that raised gets for its exit handlers and threads, while the others wait for it.
_SECONDS_TO_EXIT = 5


class Place(NamedTuple):
    launcher: str
    rank: int
    size: int
    local_rank: int
    local_size: int


def _slurm_tasks_here() -> int:
    """Slurm writes three nodes of two tasks and one of one as "2(x3),1"."""
    counts: list[int] = []
    for entry in os.environ["SLURM_STEP_TASKS_PER_NODE"].split(","):
        count, _, repeats = entry.rstrip(")").partition("(x")
        counts += [int(count)] * int(repeats or 1)
    return counts[int(os.environ["SLURM_NODEID"])]


def _numbers(*names: str) -> list[int]:
    return [int(os.environ[name]) for name in names]


def find_place() -> Place | None:
    """Where a launcher says that this process stands. An mpiexec may run within Slurm's job, so it is asked first."""
    if "OMPI_COMM_WORLD_LOCAL_SIZE" in os.environ:
        parts = ("RANK", "SIZE", "LOCAL_RANK", "LOCAL_SIZE")
        return Place(OPEN_MPI, *_numbers(*(f"OMPI_COMM_WORLD_{part}" for part in parts)))
    if "MPI_LOCALNRANKS" in os.environ and "PMI_SIZE" in os.environ:
        return Place(MPICH, *_numbers("PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"))
    # A batch script has SLURM_PROCID too, but is no step. A task that has another RANK is some other launcher's.
    if "SLURM_STEP_NUM_TASKS" in os.environ:
        rank, size, local_rank = _numbers("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID")
        if os.environ.get("RANK", str(rank)) == str(rank) and os.environ.get("WORLD_SIZE", str(size)) == str(size):
            return Place(SLURM, rank, size, local_rank, _slurm_tasks_here())
    return None


def publish(place: Place) -> None:
    os.environ.update(zip(VARIABLES, map(str, place[1:]), strict=True))
    if place.local_size == place.size:
        os.environ.setdefault("MASTER_ADDR", "127.0.0.1")
    os.environ.setdefault("MASTER_PORT", "29500")


def share_cores(local_size: int) -> None:
    """Takes this rank's share of the machine, unless the user has chosen a number of threads."""
    _C._share_cores(local_size)
    if local_size > 1:
        os.environ.setdefault("OMP_NUM_THREADS", str(_C.get_num_threads()))


def _is_supervised() -> bool:
    return os.environ.get(SUPERVISOR) == str(os.getppid())


def report_use_of_mpi() -> None:
    if _is_supervised():
        os.kill(os.getppid(), USES_MPI)


def _report_others_use_of_mpi() -> None:
    """The program may have used mpi4py or the like, rather than `init_process_group`."""
    with open("/proc/self/maps", "rb") as mappings:
        if b"/libmpi." in mappings.read():
            report_use_of_mpi()


def _end_job_on_exception(rank: int) -> None:
    previous, process = sys.excepthook, os.getpid()

    def hook(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        previous(kind, error, traceback)
        if os.getpid() != process or sys.flags.inspect or hasattr(sys, "ps1"):
            return
        import threading

        def give_up() -> None:
            _C._abort_job(1)
            os._exit(1)

        sys.stderr.write(f"rushlight: rank {rank} raised {kind.__name__}\n")
        timer = threading.Timer(_SECONDS_TO_EXIT, give_up)
        timer.daemon = True
        timer.start()

    sys.excepthook = hook


def _adopt_launcher() -> None:
    try:
        place = find_place()
    except (KeyError, ValueError, IndexError):
        # Half a launcher's variables must not stop the import. `init_process_group` reports them.
        return
    if place is None:
        return
    process, _, earlier = os.environ.get(OWNER, "").partition(" ")
    if earlier == str(place) and process != str(os.getpid()):
        return
    os.environ[OWNER] = f"{os.getpid()} {place}"
    publish(place)
    share_cores(place.local_size)
    if place.size > 1:
        _end_job_on_exception(place.rank)
        if not _is_supervised():
            _C._abort_job_on_failure(place.rank)
        if place.launcher == OPEN_MPI:
            atexit.register(_report_others_use_of_mpi)
        # Output goes to a pipe. Whole lines appear at once, and are not lost if the rank is killed.
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(line_buffering=True, write_through=False)


_adopt_launcher()
