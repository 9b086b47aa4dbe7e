"""Splitting a batch among ranks, or among the GPUs of one process.

Without a GPU, as in PyTorch, `DataParallel` just gives its module the whole.
"""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from rushlight.nn.modules.module import Module

if TYPE_CHECKING:
    from rushlight.nn.parallel.distributed import DistributedDataParallel

__all__ = ["DataParallel", "DistributedDataParallel", "data_parallel"]


def __getattr__(name: str) -> Any:
    """Loads the distributed parts on first use."""
    if name not in ("distributed", "DistributedDataParallel"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = importlib.import_module(f"{__name__}.distributed")
    return module if name == "distributed" else module.DistributedDataParallel


class DataParallel(Module):
    """Holds `module` under that name, so that its state dict is the one that a run on several GPUs has."""

    def __init__(
        self, module: Module, device_ids: Sequence[Any] | None = None, output_device: Any = None, dim: int = 0
    ) -> None:
        super().__init__()
        self.module, self.dim = module, dim
        self.device_ids: list[int] = []

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        return self.module(*inputs, **kwargs)


def data_parallel(
    module: Module,
    inputs: Any,
    device_ids: Sequence[Any] | None = None,
    output_device: Any = None,
    dim: int = 0,
    module_kwargs: Any = None,
) -> Any:
    """One call of `DataParallel`. Unlike that, it needs a GPU."""
    raise RuntimeError("data_parallel needs a GPU, and none is available. Call the module, or wrap it in DataParallel.")
