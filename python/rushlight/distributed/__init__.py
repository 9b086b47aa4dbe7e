"""Processes that train together, on MPI. docs/distributed.md says how to start them."""

import importlib as _importlib
import typing as _typing

from rushlight.distributed import distributed_c10d as distributed_c10d
from rushlight.distributed._grad_bucket import GradBucket as GradBucket
from rushlight.distributed.distributed_c10d import *  # noqa: F403

if not _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> _typing.Any:
        """Loads the parts that build on the collectives on first use."""
        if name not in ("algorithms", "nn", "optim"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return _importlib.import_module(f"{__name__}.{name}")
