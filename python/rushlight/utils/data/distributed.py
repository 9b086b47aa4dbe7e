"""The sampler that gives each process of a distributed run its own share of a dataset."""

from __future__ import annotations

import importlib
from collections.abc import Iterator
from typing import Any

from rushlight import _C
from rushlight.utils.data.dataset import ConcatDataset, Subset
from rushlight.utils.data.sampler import Sampler, T_co, _group_count, _integers, _permutation

__all__ = ["DistributedSampler"]


def _ask_process_group(question: str) -> int:
    distributed = importlib.import_module("rushlight.distributed")
    if not distributed.is_initialized():
        raise ValueError("DistributedSampler needs num_replicas and rank, or else init_process_group to be called")
    return int(getattr(distributed, question)())


def _is_sharded_unasked(dataset: Any) -> bool:
    if isinstance(dataset, Subset):
        return _is_sharded_unasked(dataset.dataset)
    if isinstance(dataset, ConcatDataset):
        return any(map(_is_sharded_unasked, dataset.datasets))
    return getattr(dataset, "_is_sharded_unasked", False) is True


class DistributedSampler(Sampler[T_co]):
    """Every `num_replicas`th index of an order that all processes agree on. Call `set_epoch` to get a new order.

    The shares are made equal by repeating the first indices or, with `drop_last`, by leaving out the last.
    """

    # `fit` turns this off for validation, where shares need not be equal.
    _pads = True

    def __init__(
        self,
        dataset: Any,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        self.num_replicas = _ask_process_group("get_world_size") if num_replicas is None else num_replicas
        self.rank = _ask_process_group("get_rank") if rank is None else rank
        if not 0 <= self.rank < self.num_replicas:
            raise ValueError(f"Invalid rank {self.rank}: it must be from 0 to {self.num_replicas - 1}")
        if self.num_replicas > 1 and _is_sharded_unasked(dataset):
            raise ValueError(
                "DistributedSampler: the dataset already holds only this rank's shard, by the variable WORLD_SIZE, so "
                "most samples would never be seen. Give the dataset world_size=1, or use no such sampler."
            )
        self.dataset = dataset
        self.shuffle = shuffle
        self.seed = seed
        self.drop_last = drop_last
        self.epoch = 0
        self.num_samples = _group_count(len(dataset), self.num_replicas, drop_last)
        self.total_size = self.num_samples * self.num_replicas

    def __iter__(self) -> Iterator[Any]:
        size = len(self.dataset)
        end = self.total_size if self._pads else min(self.total_size, size)
        if end <= self.rank:
            return iter(())
        share = _C.ops.arange(self.rank, end, self.num_replicas, device="cpu") % size
        if self.shuffle:
            share = _permutation(size, _C.Generator().manual_seed(self.seed + self.epoch))[share]
        return _integers(share)

    def __len__(self) -> int:
        return self.num_samples

    def set_epoch(self, epoch: int) -> None:
        """Chooses the order of later iterations. Every process must pass the same number."""
        self.epoch = epoch
