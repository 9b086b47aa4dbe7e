"""Starts jobs of several ranks for tests, and makes sure that none outlasts its test."""

import contextlib
import os
import signal
import subprocess
import sys
import uuid
from pathlib import Path

from child_processes import assert_ended, is_running

ROOT = Path(__file__).parents[1]
RUSHLIGHT_RUN = [sys.executable, "-m", "rushlight", "run"]


def marked(mark):
    """The processes that have this in their environment."""
    found = []
    for path in Path("/proc").glob("[0-9]*/environ"):
        with contextlib.suppress(OSError):
            if mark.encode() in path.read_bytes() and is_running(int(path.parent.name)):
                found.append(int(path.parent.name))
    return found


@contextlib.contextmanager
def started(*command, **variables):
    """A running job, with both of its outputs on `stdout`. It fails the test if it leaves a process behind."""
    mark = uuid.uuid4().hex
    path = os.pathsep.join(str(ROOT / folder) for folder in ("python", "tests"))
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    job = subprocess.Popen(
        list(map(str, command)),
        env=environment | {"PYTHONPATH": path, "JOB_MARK": mark} | variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    try:
        yield job
        assert_ended(marked(mark))
    finally:
        for process in marked(mark):
            with contextlib.suppress(ProcessLookupError):
                os.kill(process, signal.SIGKILL)
        job.stdout.close()
        job.wait()


def finished(*command, **variables):
    """The exit status and the output."""
    with started(*command, **variables) as job:
        output, _ = job.communicate(timeout=120)
    return job.returncode, output


def output_of(*command, **variables):
    status, output = finished(*command, **variables)
    assert status == 0, output
    return output
