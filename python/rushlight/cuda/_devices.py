"""Which GPUs there are, and which is current."""

from __future__ import annotations

from typing import Any

from rushlight import _gpu
from rushlight._C import Tensor
from rushlight._gpu import DeviceLike, device_count, index_of, usable


def is_available() -> bool:
    """Whether a GPU can be used. If none can, moving a tensor to "cuda" says why."""
    return device_count() > 0


def init() -> None:
    """Readies the current GPU now, which its first use would do otherwise."""
    usable().start(current_device())


def is_initialized() -> bool:
    """Whether this process has begun to work on a GPU."""
    return bool(_gpu.devices_in_use())


def current_device() -> int:
    """The index of the GPU that "cuda" means on this thread."""
    return index_of(None)


def set_device(device: DeviceLike) -> None:
    """Chooses the GPU that "cuda" means on this thread. A negative index changes nothing."""
    if not isinstance(device, int) or device >= 0:
        usable().set_device(index_of(device))


class device:
    """A block within which this GPU is the current one. With None or a negative index it does nothing."""

    def __init__(self, device: DeviceLike) -> None:
        self.idx = -1 if device is None else device if isinstance(device, int) else index_of(device)
        self._outer: list[int] = []

    def __enter__(self) -> None:
        self._outer.append(current_device() if self.idx >= 0 else -1)
        set_device(self.idx)

    def __exit__(self, *exception: object) -> None:
        set_device(self._outer.pop())


class device_of(device):
    """A block within which the tensor's GPU, if it is on one, is the current one."""

    def __init__(self, obj: Tensor) -> None:
        super().__init__(obj.get_device())


def get_device_properties(device: DeviceLike = None) -> Any:
    """An object with `name`, `major`, `minor`, `total_memory`, `multi_processor_count` and more."""
    return usable().properties(index_of(device))


def get_device_name(device: DeviceLike = None) -> str:
    """The name of a GPU's model."""
    return str(get_device_properties(device).name)


def get_device_capability(device: DeviceLike = None) -> tuple[int, int]:
    """A GPU's compute capability."""
    properties = get_device_properties(device)
    return properties.major, properties.minor


def is_tf32_supported() -> bool:
    """Whether the current GPU has tensor cores for float32."""
    return is_available() and get_device_capability() >= (8, 0)


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Whether the current GPU can compute in bfloat16."""
    return is_tf32_supported()


def can_device_access_peer(device: DeviceLike, peer_device: DeviceLike) -> bool:
    """Whether copies between two GPUs go directly, rather than through the host."""
    return bool(usable().can_access_peer(index_of(device), index_of(peer_device)))


def synchronize(device: DeviceLike = None) -> None:
    """Waits for the work on all of a GPU's streams."""
    usable().synchronize(index_of(device))
