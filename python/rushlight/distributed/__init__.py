"""Processes that train together, on MPI. docs/distributed.md says how to start them."""

from rushlight.distributed import distributed_c10d as distributed_c10d
from rushlight.distributed.distributed_c10d import *  # noqa: F403
