"""The operations of `rushlight.distributed`. A job is slow to start, so each runs all of collective_checks.py."""

import inspect
import os
import re
import sys
from pathlib import Path

import pytest
import torch.distributed
from ranks import RUSHLIGHT_RUN, output_of

import rushlight.distributed

CHECKS = Path(__file__).with_name("collective_checks.py")


def passing_ranks(output):
    return sorted(map(int, re.findall(r"rank (\d+) passed \d\d checks", output)))


@pytest.mark.parametrize("size", [2, 3])
def test_on_several_ranks(size):
    assert passing_ranks(output_of(*RUSHLIGHT_RUN, "--nproc", size, CHECKS)) == list(range(size))


def test_a_world_of_one_needs_no_launcher_and_no_mpi():
    assert passing_ranks(output_of(sys.executable, CHECKS, RUSHLIGHT_MPI_LIBRARY="none")) == [0]


@pytest.mark.skipif("RUSHLIGHT_TEST_HUGE" not in os.environ, reason="takes 9 GB; set RUSHLIGHT_TEST_HUGE=1")
def test_more_elements_than_mpi_can_count():
    source = """if True:
        import torch, torch.distributed as dist
        dist.init_process_group()
        rank = dist.get_rank()
        x = torch.full((2**31 + 5,), rank + 1, dtype=torch.uint8)
        dist.all_reduce(x)
        assert x.min() == x.max() == 3
        dist.broadcast(x.fill_(rank + 7), 1)
        assert x.min() == x.max() == 8
        x[-1] = rank
        dist.send(x, 1) if rank == 0 else dist.recv(x.zero_().add_(1), 0)
        assert x[-1] == 0 and x[:-1].min() == 8
    """
    output_of(*RUSHLIGHT_RUN, "--nproc=2", "-c", source)


@pytest.mark.parametrize("name", rushlight.distributed.distributed_c10d.__all__)
def test_parameters_are_pytorchs(name):
    ours, theirs = getattr(rushlight.distributed, name), getattr(torch.distributed, name)
    if inspect.isfunction(ours):
        parameters = list(inspect.signature(ours).parameters)
        assert parameters == list(inspect.signature(theirs).parameters)[: len(parameters)]
