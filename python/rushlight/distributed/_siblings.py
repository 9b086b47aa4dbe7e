"""Makes MPI ranks of processes that `multiprocessing` started.

MPI only joins what an mpiexec has started, but such processes have inherited memory, queues and pipes that no new
process could. So rank 0 runs mpiexec on stand-ins (`_stand_in.py`), and each process takes over the identity of one.
Programs that never call `init_process_group` are thus untouched, and need no MPI.
"""

from __future__ import annotations

import contextlib
import ctypes
import hashlib
import json
import os
import select
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from multiprocessing import util

from rushlight import _C
from rushlight.distributed import _installation, _stand_in
from rushlight.multiprocessing import _children

# If these came from a launcher further out, mpiexec would take itself for a part of that job.
_LAUNCHERS_OWN = ("PMI_", "PMIX_", "SLURM_", "MPI_LOCAL", "OMPI_COMM_WORLD_", "OMPI_MCA_ess", "OMPI_MCA_orte")
POLL_SECONDS = 0.1
# `spawn` ends the others when one fails, and knows better than they do which it was.
_SECONDS_FOR_PARENT = 3


def _start_stand_ins(mpiexec: _installation.Mpiexec, address: str, size: int) -> Callable[[], None]:
    """Returns a function that raises if mpiexec has failed."""
    output = tempfile.TemporaryFile()
    script = [sys.executable, "-I", "-S", _stand_in.__file__, address, str(os.getpid())]
    # In a session of its own, so that Ctrl-C reaches only the real ranks.
    launcher = subprocess.Popen(
        [*mpiexec.command({"localhost": size}), *script],
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=output,
        start_new_session=True,
    )

    def check() -> None:
        if launcher.poll() is not None:
            output.seek(0)
            raise RuntimeError(f"{mpiexec.program} failed:\n{output.read().decode(errors='replace')}")

    def reap() -> None:
        # After a failure, `check` still reads the output.
        if launcher.wait() == 0:
            output.close()

    # mpiexec outlasts this process by a moment.
    threading.Thread(target=reap, daemon=True).start()
    return check


def _accept(listener: socket.socket, checks: list[Callable[[], None]]) -> socket.socket:
    listener.settimeout(POLL_SECONDS)
    while True:
        for check in checks:
            check()
        with contextlib.suppress(TimeoutError):
            link, _ = listener.accept()
            if _stand_in.is_same_user(link):
                return link
            link.close()


def _take_identity(link: socket.socket) -> None:
    _, descriptors, _, _ = socket.recv_fds(link, 1, 1)
    with link.makefile("rb") as stream:
        variables: dict[str, str] = json.loads(stream.readline())
    # Only what mpiexec added: the rest is rank 0's environment.
    prefixes = ("PMI", "OMPI_", "OPAL_", "ORTE_", "PRTE_", "MPI", "HYDRA_", "HWLOC_")
    os.environ.update({name: value for name, value in variables.items() if name.startswith(prefixes)})
    if descriptors:
        os.set_inheritable(descriptors[0], False)
        os.environ["PMI_FD"] = str(descriptors[0])


def _stay_with_job(link: socket.socket, rank: int) -> None:
    has_left = threading.Event()

    def leave() -> None:
        if not _children.has_failed:
            _C._leave_mpi_job()
            has_left.set()
            with contextlib.suppress(OSError):
                link.sendall(_stand_in.LEFT)

    def watch() -> None:
        # mpiexec ends every stand-in when one rank has failed.
        poller = select.poll()
        poller.register(link, select.POLLIN)
        poller.poll()
        if not has_left.wait(_SECONDS_FOR_PARENT):
            os.write(2, f"rushlight: rank {rank} is ending, as another rank has failed\n".encode())
            os._exit(1)

    # A forked process runs no other kind of exit handler.
    util.Finalize(None, leave, exitpriority=-100)
    threading.Thread(target=watch, daemon=True).start()
    os.register_at_fork(after_in_child=link.close)


def become_rank(job: str, rank: int, size: int, check: Callable[[], None]) -> ctypes.CDLL:
    """Processes that give the same `job` become one. `check` raises to end the wait for rank 0."""
    for name in [name for name in os.environ if name.startswith(_LAUNCHERS_OWN)]:
        del os.environ[name]
    mpiexec = _installation.find_mpiexec()
    library = _installation.load_library(mpiexec.family, mpiexec.program)
    address = "rushlight-" + hashlib.sha256(job.encode()).hexdigest()[:32]
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            listener.bind(f"\0{address}-{rank}")
        except OSError as error:
            raise ValueError(f"init_process_group: two processes claim the rank {rank}") from error
        listener.listen()
        link = _accept(listener, [check, _start_stand_ins(mpiexec, address, size)] if rank == 0 else [check])
    link.settimeout(None)
    _take_identity(link)
    _stay_with_job(link, rank)
    return library
