"""The interface through which data-parallel training exchanges weights and gradients, and the stores that have it.

>>> store = torch.kvstore.create("local")
>>> total = torch.empty(2)
>>> store.pushpull("weight", [torch.ones(2), torch.ones(2)], out=total)
>>> total
tensor([2., 2.])
"""

from __future__ import annotations

import builtins
import functools
import pickle
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self, TypeVar

from rushlight import _C, distributed
from rushlight._C import Tensor
from rushlight.autograd import no_grad

__all__ = ["MPI", "KVStoreBase", "Local", "create"]

_Key = str | int | Sequence[str | int]
_Values = Tensor | Sequence[Any]
_Kind = TypeVar("_Kind", bound="type[KVStoreBase]")
_T = TypeVar("_T")

_kinds: dict[str, type[KVStoreBase]] = {}


class KVStoreBase:
    """A subclass defines `rank`, `num_workers`, `broadcast` and `pushpull`, and can then carry a model's training.

    `DistributedDataParallel` passes it a string and one contiguous tensor, which is both `value` and `out`. Every rank
    makes the same calls in the same order. A method returns None when it is done, or else something whose `wait()`
    finishes the work, which lets the backward pass go on meanwhile. int64 values must arrive exactly.
    """

    @staticmethod
    def register(kind: _Kind) -> _Kind:
        """A class decorator, after which `create` knows the class by its name in lower case."""
        if not (isinstance(kind, builtins.type) and issubclass(kind, KVStoreBase)):
            raise TypeError(f"only a subclass of KVStoreBase can be registered, but got {kind!r}")
        name = kind.__name__.lower()
        if name in _kinds and _kinds[name].__module__ == __name__:
            raise ValueError(f"the name {name!r} belongs to a built-in store")
        _kinds[name] = kind
        return kind

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """A store is a connection to other ranks, so a copy of a model shares it."""
        return self

    @property
    def type(self) -> str:
        """The name that `create` knows it by."""
        return builtins.type(self).__name__.lower()

    @property
    def rank(self) -> int:
        raise NotImplementedError(f"{builtins.type(self).__name__} does not define rank")

    @property
    def num_workers(self) -> int:
        raise NotImplementedError(f"{builtins.type(self).__name__} does not define num_workers")

    def broadcast(self, key: _Key, value: _Values, out: _Values, priority: int = 0) -> Any:
        """Writes rank 0's `value` to every rank's `out`."""
        raise NotImplementedError(f"{builtins.type(self).__name__} does not define broadcast")

    def pushpull(self, key: _Key, value: _Values, out: _Values | None = None, priority: int = 0) -> Any:
        """Writes the sum of all ranks' `value` to every rank's `out`, or without that back to `value`."""
        raise NotImplementedError(f"{builtins.type(self).__name__} does not define pushpull")


def _tensors(given: Any, what: str) -> list[Tensor]:
    tensors = list(given) if isinstance(given, list | tuple) else [given]
    if not tensors or not all(isinstance(tensor, Tensor) for tensor in tensors):
        raise TypeError(f"{what} must be a Tensor or a list of them, but is {given!r}")
    return tensors


def _by_key(key: _Key, value: Any, out: Any) -> Iterator[tuple[str, list[Tensor], list[Tensor]]]:
    if isinstance(key, str | int):
        key, value, out = [key], [value], [out]
    elif not all(isinstance(given, list | tuple) and len(given) == len(key) for given in (value, out)):
        raise ValueError(f"for {len(key)} keys, value and out must be lists with an entry for each")
    for name, sources, targets in zip(key, value, out, strict=True):
        sources, targets = _tensors(sources, "value"), _tensors(targets, "out")
        if len(shapes := {tuple(tensor.shape) for tensor in sources + targets}) > 1:
            raise ValueError(f"the tensors of the key {name!r} must have one shape, but have {sorted(shapes)}")
        yield str(name), sources, targets


def _working_copy(source: Tensor, targets: list[Tensor]) -> Tensor:
    is_in_place = source is targets[0] and source.is_contiguous()
    return source.detach() if is_in_place else source.detach().clone(memory_format=_C.contiguous_format)


def _deliver(result: Tensor, targets: list[Tensor]) -> None:
    for target in targets:
        target.copy_(result)


class _Native(KVStoreBase):
    """A key's value may be a list of tensors, such as one for each device, and so may its `out`. With a list of keys,
    both have an entry for each key. Calls return when they are done, so `priority` has nothing to reorder."""

    def __init__(self, store: _C._KVStore, compression: _C.dtype | None) -> None:
        self._store = store if compression is None else store.compressing(compression)

    @property
    def rank(self) -> int:
        return self._store.rank

    @property
    def num_workers(self) -> int:
        return self._store.size

    @no_grad()
    def broadcast(self, key: _Key, value: _Values, out: _Values, priority: int = 0) -> None:
        for name, sources, targets in _by_key(key, value, out):
            self._store.broadcast(name, result := _working_copy(sources[0], targets))
            _deliver(result, targets)

    @no_grad()
    def pushpull(self, key: _Key, value: _Values, out: _Values | None = None, priority: int = 0) -> None:
        for name, (first, *others), targets in _by_key(key, value, value if out is None else out):
            total = (
                _working_copy(first, targets)
                if not others
                else _C.ops.stack([first, *others]).sum(0, dtype=first.dtype)
            )
            self._store.pushpull(name, total).wait()
            _deliver(total, targets)


@KVStoreBase.register
class Local(_Native):
    """The store of a process that works alone."""

    def __init__(self, *, compression: _C.dtype | None = None) -> None:
        super().__init__(_C._KVStore.local(), compression)


@KVStoreBase.register
class MPI(_Native):
    """A store over the ranks of a process group, by default all. They must make it together.

    With `compression`, float16 or bfloat16, `pushpull` sends wider floating-point values in that dtype.
    """

    def __init__(self, group: distributed.ProcessGroup | None = None, *, compression: _C.dtype | None = None) -> None:
        # On a group of its own, its messages need no order relative to the program's collectives.
        super().__init__(_C._KVStore.of_group(_group_or_default(group)._native.duplicate()), compression)


class _Outside(_Native):
    """A store that a shared library has registered through the C API."""

    def __init__(self, name: str, *, options: str = "", compression: _C.dtype | None = None) -> None:
        if not isinstance(options, str) or "\0" in options:
            raise TypeError(f"the options of the store {name!r} must be a str without null bytes, but are {options!r}")
        super().__init__(_C._KVStore.outside(name, options), compression)
        self._name = name

    @property
    def type(self) -> str:
        return self._name


def create(name: str = "local", **options: Any) -> KVStoreBase:
    """Makes the store of that name: "local", "mpi", or one that was registered. `options` go to its class.

    A store that was registered through the C API takes `compression`, and a string named `options`.
    """
    kinds: dict[str, Callable[..., KVStoreBase]] = {
        outside: functools.partial(_Outside, outside) for outside in _C._KVStore.outside_names()
    }
    kinds.update(_kinds)
    if not isinstance(name, str) or name.lower() not in kinds:
        raise ValueError(f"there is no store named {name!r}, only {sorted(kinds)}")
    return kinds[name.lower()](**options)


def _group_or_default(group: Any) -> distributed.ProcessGroup:
    if group is None:
        return distributed.distributed_c10d._get_default_group()
    if not isinstance(group, distributed.ProcessGroup):
        raise ValueError(f"expected a process group that this rank belongs to, but got {group!r}")
    return group


def _native(store: KVStoreBase) -> _C._KVStore:
    """What C++ calls. Python is left out unless a subclass has methods of its own."""
    kind = type(store)
    if isinstance(store, _Native) and (kind.broadcast, kind.pushpull) == (_Native.broadcast, _Native.pushpull):
        return store._store
    return _C._KVStore.of_python(store)


def _gather(store: _C._KVStore, value: _T) -> list[_T]:
    """A copy of each rank's value."""
    return [pickle.loads(part) for part in store.gather_bytes(pickle.dumps(value))]


def _gather_numbers(store: _C._KVStore, *numbers: float) -> list[list[float]]:
    """For each number, every rank's. They travel as integers, so that no compression rounds them."""
    table = _C.ops.zeros((len(numbers), store.size), dtype=_C.float64, device="cpu")
    table[:, store.rank] = _C.tensor(numbers, dtype=_C.float64, device="cpu")
    store.pushpull("numbers", table.view(_C.int64)).wait()
    rows: list[list[float]] = table.tolist()
    return rows
