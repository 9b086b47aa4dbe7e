"""What programs ask of any type of device, for the CPU."""

from rushlight import _C
from rushlight.cpu import amp as amp

__all__ = [
    "amp",
    "device_count",
    "is_available",
    "max_memory_allocated",
    "memory_allocated",
    "memory_reserved",
    "reset_peak_memory_stats",
    "synchronize",
]


def is_available() -> bool:
    """True: there is always a CPU."""
    return True


def device_count() -> int:
    """1: all cores are one device."""
    return 1


def synchronize(device: object = None) -> None:
    """Returns at once, as the CPU's operators have finished when they return."""


def memory_allocated() -> int:
    """The bytes that tensors and kernels hold in blocks of 32 KB or more. Smaller ones are not counted."""
    return int(_C._memory_stats()["in_use"])


def max_memory_allocated() -> int:
    """The most that `memory_allocated` has been since `reset_peak_memory_stats`."""
    return int(_C._memory_stats()["peak_in_use"])


def memory_reserved() -> int:
    """The bytes that have been taken from the system for such blocks."""
    return int(_C._memory_stats()["reserved"])


def reset_peak_memory_stats() -> None:
    """Starts `max_memory_allocated` again from what is allocated now."""
    _C._reset_memory_peak()
