"""The caching allocator: what it holds, and its limits. Before a GPU is used, every count is 0."""

from __future__ import annotations

from rushlight import _gpu
from rushlight._gpu import DeviceLike, index_of, usable
from rushlight.cuda._devices import get_device_properties, is_initialized

__all__ = [
    "empty_cache",
    "max_memory_allocated",
    "max_memory_reserved",
    "mem_get_info",
    "memory_allocated",
    "memory_reserved",
    "memory_stats",
    "memory_summary",
    "reset_accumulated_memory_stats",
    "reset_max_memory_allocated",
    "reset_peak_memory_stats",
    "set_per_process_memory_fraction",
]


def empty_cache() -> None:
    """Returns unused GPU memory and pinned memory to the driver. Without a GPU it does nothing."""
    if is_initialized():
        _gpu.backend.empty_cache()


def memory_stats(device: DeviceLike = None) -> dict[str, int]:
    """Counts such as "allocated_bytes.all.peak", "segment.all.current" and "num_ooms"."""
    return dict(usable().memory_stats(index_of(device))) if is_initialized() else {}


def memory_allocated(device: DeviceLike = None) -> int:
    """The bytes that tensors hold."""
    return memory_stats(device).get("allocated_bytes.all.current", 0)


def max_memory_allocated(device: DeviceLike = None) -> int:
    """The most that `memory_allocated` has been since `reset_peak_memory_stats`."""
    return memory_stats(device).get("allocated_bytes.all.peak", 0)


def memory_reserved(device: DeviceLike = None) -> int:
    """The bytes that have been taken from the driver."""
    return memory_stats(device).get("reserved_bytes.all.current", 0)


def max_memory_reserved(device: DeviceLike = None) -> int:
    """The most that `memory_reserved` has been since `reset_peak_memory_stats`."""
    return memory_stats(device).get("reserved_bytes.all.peak", 0)


def reset_peak_memory_stats(device: DeviceLike = None) -> None:
    """Starts the peaks again from the present counts."""
    usable().reset_peaks(index_of(device))


reset_max_memory_allocated = reset_peak_memory_stats


def reset_accumulated_memory_stats(device: DeviceLike = None) -> None:
    """Starts the "allocated" and "freed" totals and the counts of failures again from 0."""
    usable().reset_totals(index_of(device))


def memory_summary(device: DeviceLike = None, abbreviated: bool = False) -> str:
    """`memory_stats` as a table. If `abbreviated`, it has only the bytes that are allocated and reserved."""
    stats = memory_stats(device)
    columns = ("current", "peak", "allocated", "freed")
    rows = ["allocated_bytes", "reserved_bytes"]
    rows += [] if abbreviated else ["active_bytes", "requested_bytes", "allocation", "segment"]
    lines = [f"{f'cuda:{index_of(device)}':<16}" + "".join(f"{column:>20}" for column in columns)]
    for row in rows:
        lines.append(f"{row:<16}" + "".join(f"{stats.get(f'{row}.all.{column}', 0):>20,}" for column in columns))
    return "\n".join(lines) + "\n"


def mem_get_info(device: DeviceLike = None) -> tuple[int, int]:
    """The GPU's free and total bytes, as the driver counts them for all processes."""
    free, total = usable().memory_info(index_of(device))
    return free, total


def set_per_process_memory_fraction(fraction: float, device: DeviceLike = None) -> None:
    """Limits what the allocator reserves to this share of the GPU's memory."""
    if not 0 <= fraction <= 1:
        raise ValueError(f"the fraction must be from 0 to 1, but got {fraction}")
    usable().set_memory_limit(index_of(device), int(fraction * get_device_properties(device).total_memory))
