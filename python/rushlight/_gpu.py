"""The way to the extension's CUDA back end, which a build may lack."""

from __future__ import annotations

import sys
import warnings
from typing import Any, TypeAlias

from rushlight import _C

DeviceLike: TypeAlias = _C.device | str | int | None

# None in a build without it.
backend: Any = getattr(_C, "_cuda", None)

if backend is not None:
    # Where NVIDIA's packages put their libraries.
    for _folder in sys.path:
        if _folder.endswith("-packages"):
            for _package in (f"cu{backend.toolkit_version().partition('.')[0]}", "cudnn", "nccl"):
                backend.add_library_folder(f"{_folder}/nvidia/{_package}/lib")
    if backend.is_simulated():
        warnings.warn("RUSHLIGHT_CUDA_SIMULATE is set, so 'cuda' is a simulation for tests, and no GPU", stacklevel=1)


def device_count() -> int:
    """The number of GPUs that can be used."""
    return 0 if backend is None else int(backend.device_count())


def usable() -> Any:
    """The back end. Raises, saying why, unless a GPU can be used."""
    if backend is None:
        raise RuntimeError("this needs a GPU, and this build of Rushlight has no CUDA back end")
    backend.check_device(0)
    return backend


def index_of(device: DeviceLike) -> int:
    """The index of a GPU. None, and "cuda" alone, mean the current one."""
    index = device
    if index is not None and not isinstance(index, int):
        place = _C.device(index)
        if place.type != "cuda":
            raise ValueError(f"expected a cuda device, but got {place}")
        index = place.index
    current: int = usable().current_device()
    return current if index is None else index


def devices_in_use() -> list[int]:
    """Those that this process has begun to work on. Asking does not start the driver."""
    return [] if backend is None else backend.devices_in_use()


def set_switch(name: str, value: object) -> None:
    if backend is not None:
        backend.set_switch(name, bool(value))
