"""Asks about the GPU without naming its maker."""

from __future__ import annotations

from rushlight import _C, _gpu, cuda

__all__ = [
    "current_accelerator",
    "current_device_index",
    "device_count",
    "empty_cache",
    "is_available",
    "set_device_index",
    "synchronize",
]


def device_count() -> int:
    """The number of GPUs that can be used."""
    return cuda.device_count()


def is_available() -> bool:
    """Whether a GPU can be used."""
    return device_count() > 0


def current_accelerator(check_available: bool = False) -> _C.device | None:
    """The kind of GPU that this build can use, or None."""
    is_there = is_available() if check_available else _gpu.backend is not None
    return _C.device("cuda") if is_there else None


def current_device_index() -> int:
    """The index of the GPU in use. Raises if there is none."""
    return cuda.current_device()


def set_device_index(device: _C.device | str | int, /) -> None:
    """Chooses the GPU to use, unless the index is negative. Raises if there is none."""
    cuda.set_device(device)


def synchronize(device: _C.device | str | int | None = None, /) -> None:
    """Waits for a GPU to finish its work. Raises if there is none."""
    cuda.synchronize(device)


def empty_cache() -> None:
    """Returns unused GPU memory to the driver. Raises if there is no GPU."""
    _gpu.usable().empty_cache()
