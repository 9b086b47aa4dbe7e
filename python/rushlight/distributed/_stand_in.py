"""What mpiexec starts for a process that already runs. It hands that process its rank, and lasts as long as it does.

This is a script, which needs no part of Rushlight: `_stand_in.py ADDRESS STARTER`.
"""

import json
import os
import signal
import socket
import struct
import sys
import time

LEFT = b"."
_RETRY_SECONDS = 0.01


def is_same_user(link: socket.socket) -> bool:
    """Anyone on the machine can use an abstract address."""
    _, user, _ = struct.unpack("iII", link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("iII")))
    return bool(user == os.geteuid())


def _serve(address: str, starter: int) -> bool:
    """Says whether the process left the job in good order."""
    rank = os.environ.get("OMPI_COMM_WORLD_RANK") or os.environ["PMI_RANK"]
    with socket.socket(socket.AF_UNIX) as link:
        while link.connect_ex(f"\0{address}-{rank}") != 0:
            os.kill(starter, 0)
            time.sleep(_RETRY_SECONDS)
        if not is_same_user(link):
            return False
        # MPICH speaks with its launcher through an inherited socket, and Open MPI through an address in a variable.
        socket.send_fds(link, [b"\n"], [int(os.environ["PMI_FD"])] if "PMI_FD" in os.environ else [])
        link.sendall(json.dumps(dict(os.environ)).encode() + b"\n")
        has_left = link.recv(1) == LEFT
        if has_left:
            # MPICH takes leave of its launcher in an exit handler, so the job must last until the process has ended.
            link.recv(1)
        return has_left


if __name__ == "__main__":
    try:
        if _serve(sys.argv[1], int(sys.argv[2])):
            sys.exit()
    except OSError:
        pass
    # Every mpiexec ends a job for this.
    os.kill(os.getpid(), signal.SIGKILL)
