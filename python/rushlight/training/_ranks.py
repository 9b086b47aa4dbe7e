"""The processes that share a run: the ranks of the model's `DistributedDataParallel`, or else this one alone."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any, TypeVar

from rushlight import kvstore
from rushlight._C import Tensor
from rushlight.nn import Module
from rushlight.nn.parallel.distributed import DistributedDataParallel
from rushlight.optim import Optimizer
from rushlight.training._randomness import parts_of
from rushlight.utils.data import DistributedSampler

_T = TypeVar("_T")


class Ranks:
    """Every rank must call the same methods in the same order."""

    def __init__(self, model: Module) -> None:
        self._wrappers = [module for module in model.modules() if isinstance(module, DistributedDataParallel)]
        self._store = self._wrappers[0]._connect()[0] if self._wrappers else kvstore.Local()._store
        self.rank, self.size = self._store.rank, self._store.size

    def gather(self, value: _T) -> list[_T]:
        return [value] if self.size == 1 else kvstore._gather(self._store, value)

    def gather_numbers(self, *numbers: float) -> list[list[float]]:
        return [[number] for number in numbers] if self.size == 1 else kvstore._gather_numbers(self._store, *numbers)

    def any(self, flag: bool) -> bool:
        return any(self.gather_numbers(flag)[0])

    def wait_for_all(self) -> None:
        self.any(False)

    def check_trains_alike(self, optimizer: Optimizer) -> None:
        shared = {id(parameter) for wrapper in self._wrappers for parameter in wrapper.parameters()}
        for parameter in (p for group in optimizer.param_groups for p in group["params"]):
            if self.size > 1 and parameter.requires_grad and id(parameter) not in shared:
                raise ValueError(
                    f"fit: the optimizer has a parameter of shape {list(parameter.shape)} that is outside "
                    "DistributedDataParallel, so each rank would train its own. Move it into the wrapped model."
                )

    def in_step(self, batches: Iterator[_T]) -> Iterator[_T]:
        """Raises on all ranks when only some have another batch, for whose gradients they would wait in vain."""
        end: Any = object()
        while True:
            batch = next(batches, end)
            [has_batch] = self.gather_numbers(batch is not end)
            if not any(has_batch):
                return
            if not all(has_batch):
                raise ValueError(
                    f"fit: rank {has_batch.index(0)} has run out of batches, but rank {has_batch.index(1)} has more. "
                    "Give all ranks the same number, as a DistributedSampler does."
                )
            yield batch

    def share_buffers(self) -> None:
        """Now, so that validation needs no rank to keep step with another."""
        for wrapper in self._wrappers:
            wrapper._prepare(0, wrapper.forward_sync_buffers, records=False, averages=False)

    def own_buffers(self) -> list[Tensor]:
        """Those in which ranks may differ for good."""
        return [
            buffer
            for wrapper in self._wrappers
            for name, buffer in wrapper.module.named_buffers()
            if not wrapper.forward_sync_buffers or name in wrapper.parameters_to_ignore
        ]

    @contextlib.contextmanager
    def without_padding(self, data: Any) -> Iterator[None]:
        """Has a `DistributedSampler` leave out the samples that it repeats to make the ranks' shares equal."""
        samplers = [part for part in parts_of(data) if isinstance(part, DistributedSampler) and self.size > 1]
        for sampler in samplers:
            sampler._pads = type(sampler).__iter__ is not DistributedSampler.__iter__
            if sampler._pads and sampler.total_size > len(sampler.dataset):
                message = f"fit: {type(sampler).__name__} may repeat samples, which validation then counts twice"
                warnings.warn(message, stacklevel=5)
        try:
            yield
        finally:
            for sampler in samplers:
                sampler._pads = True
