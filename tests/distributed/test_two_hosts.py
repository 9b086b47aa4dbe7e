"""Training across two hosts, which are network namespaces joined by a virtual cable. It needs root and iproute2."""

import json
import os
import subprocess
import time
from pathlib import Path

import pytest
from ranks import RUSHLIGHT_RUN, output_of

from rushlight import _rank
from rushlight.distributed import _installation

pytestmark = pytest.mark.skipif("RUSHLIGHT_TEST_HOSTS" not in os.environ, reason="set RUSHLIGHT_TEST_HOSTS=1")

ADDRESSES = ("10.77.0.1", "10.77.0.2")
PREFIX = f"rushlight-{os.getpid()}-"
# In the place of ssh: runs a command in the namespace of an address, under a host name of its own.
REMOTE_SHELL = f"""#!/bin/sh
while [ "${{1#-}}" != "$1" ]; do shift; done
host=$1; shift
exec ip netns exec {PREFIX}$host unshare --uts sh -c "hostname $host; $*"
"""


def ip(words):
    return subprocess.run(["ip", *words.split()], check=True, capture_output=True, text=True).stdout


@pytest.fixture
def hosts():
    first, second = names = [PREFIX + address for address in ADDRESSES]
    try:
        for name in names:
            ip(f"netns add {name}")
        ip(f"link add cable netns {first} type veth peer name cable netns {second}")
        for name, address in zip(names, ADDRESSES, strict=True):
            ip(f"-n {name} address add {address}/24 dev cable")
            ip(f"-n {name} link set cable up")
            ip(f"-n {name} link set lo up")
        # The kernel takes up to a second to report a link as running, and UCX passes over one that is not.
        deadline = time.monotonic() + 10
        while not all("state UP" in ip(f"-n {name} link show cable") for name in names):
            assert time.monotonic() < deadline, "the virtual cable did not come up"
            time.sleep(0.05)
        yield names
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name], capture_output=True)


def test_training_across_two_hosts(hosts, tmp_path):
    shell = tmp_path / "ssh"
    shell.write_text(REMOTE_SHELL)
    shell.chmod(0o755)
    mpiexec = _installation.find_mpiexec()
    options = f"-launcher-exec {shell}" if mpiexec.family == _rank.MPICH else f"--mca plm_rsh_agent {shell}"
    arguments = ["--nproc", 1, "--hosts", ",".join(ADDRESSES), "--mpiexec", f"{mpiexec.program} {options}"]
    command = " ".join(f"'{word}'" for word in [*RUSHLIGHT_RUN, *arguments, Path(__file__).with_name("job_cases.py")])
    # UCX would find that the two share a kernel, and use its memory.
    output = output_of(shell, ADDRESSES[0], command, "train", UCX_TLS="tcp,self")
    for rank, address in enumerate(ADDRESSES):
        assert f"rank {rank} local 0 on {address} converged" in output, output
    (cable,) = json.loads(ip(f"-n {hosts[0]} -json -statistics link show cable"))
    # 30 steps, each with a gradient of 1.6 MB.
    assert cable["stats64"]["rx"]["bytes"] > 30 * 1_600_000
