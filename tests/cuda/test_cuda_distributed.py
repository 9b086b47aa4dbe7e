"""Collectives on GPUs, through NCCL. Each rank needs a GPU of its own, so one GPU gives a world of one."""

import sys
from pathlib import Path

from ranks import RUSHLIGHT_RUN, output_of

import rushlight


def test_collectives_and_data_parallel_training(tmp_path):
    size = min(rushlight.cuda.device_count(), 2) if rushlight.distributed.is_mpi_available() else 1
    launcher = [*RUSHLIGHT_RUN, "--nproc", size] if size > 1 else [sys.executable]
    output = output_of(*launcher, Path(__file__).with_name("nccl_checks.py"), TMPDIR=str(tmp_path))
    assert output.count("passed") == size
