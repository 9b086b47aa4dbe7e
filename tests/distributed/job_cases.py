"""The programs of test_launching.py: `job_cases.py NAME ARGUMENTS`."""

import os
import select
import signal
import subprocess
import sys
import time
from datetime import timedelta
from multiprocessing import util

import rushlight as torch
import rushlight.distributed as dist
import rushlight.multiprocessing as mp
from rushlight.distributed.elastic.multiprocessing.errors import record

VARIABLES = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE")


def report():
    before = [os.environ.get(name) for name in VARIABLES]
    if not dist.is_initialized():
        dist.init_process_group("gloo")
    dist.all_reduce(total := torch.tensor(dist.get_rank() + 1))
    sys.stdout.write(f"{' '.join(before)} sum {int(total)} threads {torch.get_num_threads()}\n")


def go_wrong(how):
    if how == "raise":
        raise KeyError("oops")
    if how == "kill":
        if "RUSHLIGHT_SUPERVISOR" in os.environ:
            subprocess.Popen(["sleep", "600"])
        os.kill(os.getpid(), signal.SIGKILL)
    if how == "signal":
        os.kill(os.getpid(), 50)
    (os._exit if how == "vanish" else sys.exit)(3 if how == "exit" else 0)


@record
def fail(how, when, rank=None):
    rank = int(os.environ["RANK"]) if rank is None else rank
    if rank == 1 and when == "before":
        go_wrong(how)
    dist.init_process_group()
    if rank == 1:
        go_wrong(how)
    dist.all_reduce(torch.ones(1))


def never_arrive():
    if os.environ["RANK"] == "1":
        time.sleep(600)
    dist.init_process_group(timeout=timedelta(seconds=0.5))


def wait_forever():
    dist.init_process_group()
    try:
        print("waiting")
        dist.recv(torch.empty(1))
    except KeyboardInterrupt:
        print("interrupted")


def finish_apart():
    dist.init_process_group()
    dist.all_reduce(total := torch.ones(1), async_op=True)
    dist.irecv(torch.empty(1))
    if dist.get_rank() == 0:
        dist.destroy_process_group()
        time.sleep(1)
        print("saved", int(total))


def train():
    """Each rank has its own rows of one regression."""
    dist.init_process_group(timeout=timedelta(seconds=30))
    torch.manual_seed(0)
    inputs, truth, weight = torch.randn(64, 8), torch.randn(8, 50_000), torch.zeros(8, 50_000, requires_grad=True)
    rows = inputs[dist.get_rank() :: dist.get_world_size()]
    for _ in range(30):
        (gradient,) = torch.autograd.grad((rows @ (weight - truth)).square().sum() / len(rows), weight)
        dist.all_reduce(gradient, dist.ReduceOp.AVG)
        weight.data -= 0.4 * gradient
    print(f"rank {dist.get_rank()} local {os.environ['LOCAL_RANK']} on {os.uname().nodename}", end=" ")
    print("converged" if (weight - truth).abs().max() < 0.01 else "diverged")


def _child(index, seen):
    # The ranks are in the other order than the children.
    dist.init_process_group("gloo", "tcp://127.0.0.1:29500", rank=len(seen) - 1 - index, world_size=len(seen))
    seen[index] = dist.get_rank()
    report()


def spawn(method):
    for _ in range(2 if method == "fork" else 1):
        mp.spawn(_child, (seen := torch.zeros(2).share_memory_(),), nprocs=2, start_method=method)
        assert seen.tolist() == [1, 0] and "RANK" not in os.environ


def _linger(index):
    def after_leaving():
        # MPICH's launcher hangs up when it ends. Open MPI's has no such socket.
        poller = select.poll()
        if "PMI_FD" in os.environ:
            poller.register(int(os.environ["PMI_FD"]), select.POLLHUP)
        print("abandoned" if poller.poll(500) else "connected")

    dist.init_process_group()
    util.Finalize(None, after_leaving, exitpriority=-200)


def spawn_lingering():
    mp.spawn(_linger, nprocs=2)


def processes():
    seen = torch.zeros(2).share_memory_()
    children = [mp.Process(target=_child, args=(index, seen)) for index in range(2)]
    for child in children:
        child.start()
    for child in children:
        child.join()
    assert [child.exitcode for child in children] == [0, 0]


def spawn_failing(how, when):
    mp.spawn(lambda rank: fail(how, when, rank), nprocs=2, start_method="fork")


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
