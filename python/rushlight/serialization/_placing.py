"""Applies `map_location`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from rushlight import _C, cuda
from rushlight._C import Tensor
from rushlight.serialization._source import FormatError, new_bytes
from rushlight.storage import UntypedStorage, is_storage

MapLocation: TypeAlias = Callable[[UntypedStorage, str], Any] | _C.device | str | dict[str, str] | None


def place(read: Callable[[], Tensor], count: int, location: str, map_location: MapLocation) -> UntypedStorage:
    """A storage of `count` bytes that was saved at `location`. It is not read if it goes to the meta device."""
    data = None
    if callable(map_location):
        data = read()
        chosen = map_location(data.untyped_storage(), location)
        if is_storage(chosen):
            return chosen.untyped()
        if chosen is not None:
            raise TypeError(f"map_location must return a storage or None, not {type(chosen).__name__}")
    elif isinstance(map_location, dict):
        location = str(map_location.get(location, location))
    elif map_location is not None:
        location = str(map_location)
    kind = location.partition(":")[0]
    if kind == "meta":
        return new_bytes(count, kind).untyped_storage()
    if kind != "cpu" and not _is_present_gpu(location):
        raise FormatError(f"there is no device {location[:40]!r} for its tensors. Pass map_location='cpu'.")
    storage = (read() if data is None else data).untyped_storage()
    return storage if kind == "cpu" else storage.to(device=location)


def _is_present_gpu(location: str) -> bool:
    names = [f"cuda:{index}" for index in range(cuda.device_count())]
    return location in names or (location == "cuda" and bool(names))


def place_tensor(tensor: Tensor, map_location: MapLocation) -> Tensor:
    """The same for a tensor from a format that has no devices."""
    if map_location is None:
        return tensor
    if tensor.layout is not _C.strided:
        return tensor.to(place_tensor(new_bytes(0), map_location).device)
    storage = place(lambda: tensor, tensor.untyped_storage().nbytes(), "cpu", map_location)
    elements: Tensor = storage._elements(tensor.dtype)
    return elements.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset()).detach()
