"""One pass over a loader."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any, Self

from rushlight import _C, _spans, cuda
from rushlight.utils.data._fetching import Fetcher
from rushlight.utils.data._utils.pin_memory import pin_memory
from rushlight.utils.data.sampler import _draw_seed

if TYPE_CHECKING:
    from rushlight.utils.data.dataloader import DataLoader


class _BaseDataLoaderIter:
    def __init__(self, loader: DataLoader[Any]) -> None:
        self._pins = loader.pin_memory and cuda.is_available()
        if loader.pin_memory and not self._pins:
            warnings.warn("pin_memory=True has no effect, because no accelerator is found", stacklevel=5)
        self._draw_epoch(loader)

    def _draw_epoch(self, loader: DataLoader[Any]) -> None:
        self._index_sampler = loader._index_sampler
        self._requests = iter(self._index_sampler)
        # Drawn even without workers, so that their number does not change what the generator gives afterwards.
        self._base_seed = _draw_seed(loader.generator)

    def _delivered(self, batch: Any) -> Any:
        return pin_memory(batch) if self._pins else batch

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if not _C._is_profiling():
            return self._next_batch()
        with _spans.Span(_spans.LOADER, f"enumerate(DataLoader)#{type(self).__name__}.__next__"):
            return self._next_batch()

    def _next_batch(self) -> Any:
        raise NotImplementedError

    def __len__(self) -> int:
        return len(self._index_sampler)

    def __getstate__(self) -> object:
        raise NotImplementedError("a loader's iterator cannot be pickled")


class _SingleProcessDataLoaderIter(_BaseDataLoaderIter):
    def __init__(self, loader: DataLoader[Any]) -> None:
        if loader.timeout > 0:
            raise AssertionError(f"DataLoader: timeout={loader.timeout} needs workers, but num_workers is 0")
        super().__init__(loader)
        self._fetcher = Fetcher(loader._recipe())

    def _next_batch(self) -> Any:
        return self._delivered(self._fetcher.fetch(next(self._requests)))
