"""The parent of each rank of `rushlight run --nproc N`. It says how the rank failed, and sees that the job ends then.

An mpiexec names no rank that was killed, and may ignore one that exits before it has joined the others.
"""

from __future__ import annotations

import ctypes
import os
import select
import signal
import subprocess
import sys
import threading
import time
from typing import NoReturn

from rushlight import _C, _rank
from rushlight.multiprocessing import _children

# mpiexec sends these to the whole process group, and the program decides what they mean.
_PASSED_ON = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)
_PR_SET_PDEATHSIG = 1
_POLL_SECONDS = 0.5


def _end_with_launcher(launcher: int) -> None:
    while os.getppid() == launcher:
        time.sleep(_POLL_SECONDS)
    os.killpg(0, signal.SIGKILL)


def _has_finished_with_mpich() -> bool:
    """Its mpiexec hangs up after MPI_Finalize, whoever called that."""
    return bool(select.select([int(os.environ["PMI_FD"])], [], [], _POLL_SECONDS / 10)[0])


def _end_descendants() -> None:
    """mpiexec only ends the process groups of ranks that still run."""
    group = os.getpid()
    for process in map(int, filter(str.isdecimal, os.listdir("/proc"))):
        try:
            if process != group and os.getpgid(process) == group:
                os.kill(process, signal.SIGKILL)
        except OSError:
            continue


def _fail(message: str | None, status: int) -> NoReturn:
    if message:
        sys.stderr.write(f"rushlight: rank {os.environ['RANK']} on {os.uname().nodename} {message}\n")
    _end_descendants()
    _C._abort_job(status)
    os._exit(status)


def main() -> None:
    launcher, place = os.getppid(), _rank.find_place()
    if place is None:
        sys.exit("rushlight: error: this mpiexec does not tell a process its rank, as MPICH's and Open MPI's do")
    if os.getpgrp() != os.getpid():
        os.setpgid(0, 0)
    received: set[int] = set()
    for number in (*_PASSED_ON, _rank.USES_MPI):
        signal.signal(number, lambda number, frame: received.add(number))
    prctl = ctypes.CDLL(None).prctl
    program = subprocess.Popen(
        [sys.executable, *sys.argv[1:]],
        env=os.environ | {_rank.SUPERVISOR: str(os.getpid()), _rank.OWNER: ""},
        close_fds=False,
        preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
    )
    threading.Thread(target=_end_with_launcher, args=(launcher,), daemon=True).start()
    code = program.wait()
    if code < 0:
        # If mpiexec sent the signal, this rank is not the cause.
        _fail(None if -code in received else f"was killed by {_children.signal_name(code)}", 128 - code)
    if code > 0:
        _fail(f"exited with status {code}", code)
    is_mpich = place.launcher == _rank.MPICH
    if place.size == 1 or (is_mpich and _has_finished_with_mpich()):
        return
    if _rank.USES_MPI in received:
        # Open MPI says this by itself.
        if is_mpich:
            _fail("exited without leaving its process group", 1)
    else:
        # Others may be waiting in MPI_Init, or come to it later. Joining and leaving tells them that this rank is gone.
        from rushlight.distributed import _job

        _job.join_in_place_of_program(place)
