"""The table of a list of events. Its columns and their headings are PyTorch's, which some programs parse."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

from rushlight.profiler._events import DeviceType, Measured
from rushlight.profiler._units import format_bytes, format_rate, format_share, format_time, printable

_NARROWEST = 12
_BRIEF_NAME = 50
_GAP = "  "


class Totals(NamedTuple):
    cpu: float
    device: float

    @classmethod
    def of(cls, rows: Sequence[Measured]) -> Totals:
        # An operator's time on a GPU is its kernels' again.
        kernels = (row for row in rows if row.device_type is DeviceType.CUDA)
        return cls(sum(row.self_cpu_time_total for row in rows), sum(row.self_device_time_total for row in kernels))


class Column(NamedTuple):
    heading: str
    cell: Callable[[Measured], str]
    widest: int | None = None


def name_column(widest: int | None) -> Column:
    return Column("Name", lambda row: printable(row.key), widest)


def measure_columns(
    rows: Sequence[Measured], totals: Totals, *, with_memory: bool, unit: str | None = None
) -> list[Column]:
    time = functools.partial(format_time, unit=unit)
    columns = [
        Column("Self CPU %", lambda row: format_share(row.self_cpu_time_total, totals.cpu)),
        Column("Self CPU", lambda row: time(row.self_cpu_time_total)),
        Column("CPU total %", lambda row: format_share(row.cpu_time_total, totals.cpu)),
        Column("CPU total", lambda row: time(row.cpu_time_total)),
        Column("CPU time avg", lambda row: time(row.cpu_time)),
    ]
    if any(row.device_time_total for row in rows):
        columns += [
            Column("Self CUDA", lambda row: time(row.self_device_time_total)),
            Column("Self CUDA %", lambda row: format_share(row.self_device_time_total, totals.device)),
            Column("CUDA total", lambda row: time(row.device_time_total)),
            Column("CUDA time avg", lambda row: time(row.device_time)),
        ]
    if with_memory:
        columns += [
            Column("CPU Mem", lambda row: format_bytes(row.cpu_memory_usage)),
            Column("Self CPU Mem", lambda row: format_bytes(row.self_cpu_memory_usage)),
        ]
    if with_memory and any(row.device_memory_usage or row.self_device_memory_usage for row in rows):
        columns += [
            Column("CUDA Mem", lambda row: format_bytes(row.device_memory_usage)),
            Column("Self CUDA Mem", lambda row: format_bytes(row.self_device_memory_usage)),
        ]
    return [*columns, Column("# of Calls", lambda row: str(row.count))]


RATE_COLUMNS = [
    Column("GFLOP/s", lambda row: format_rate(row.gflops_per_second)),
    Column("GB/s", lambda row: format_rate(row.gigabytes_per_second)),
]


def flops_column(rows: Sequence[Measured]) -> Column:
    """In the largest unit that leaves the smallest count above 1."""
    least = min((row.total_flops for row in rows if row.total_flops), default=1)
    power = max(power for power in range(6) if power == 0 or least >= 1000**power)
    heading = f"Total {' KMGTP'[power].strip()}FLOPs"
    return Column(heading, lambda row: f"{row.total_flops / 1000**power:.3f}" if row.total_flops else "--")


def _fitted(text: str, widest: int | None) -> str:
    text = printable(text)
    return text if widest is None or len(text) <= widest else text[: max(widest - 3, 0)] + "..."


def brief(averages: Sequence[Measured], row_limit: int) -> str:
    """The rows with the most time of their own, in the columns that fit a terminal."""
    totals = Totals.of(averages)
    place = "CUDA" if totals.device else "CPU"
    wanted = (f"Self {place} %", f"Self {place}", f"{place} total", "# of Calls")
    measures = [column for column in measure_columns(averages, totals, with_memory=False) if column.heading in wanted]
    time_of = operator.attrgetter("self_device_time_total" if totals.device else "self_cpu_time_total")
    rows = sorted(averages, key=time_of, reverse=True)[:row_limit]
    return lay_out([name_column(_BRIEF_NAME), *measures, *RATE_COLUMNS], rows, totals, narrowest=0)


def lay_out(
    columns: Sequence[Column],
    rows: Sequence[Measured],
    totals: Totals,
    header: str | None = None,
    narrowest: int = _NARROWEST,
) -> str:
    """A cell of several lines, such as a stack, goes on beneath its row."""
    lines = [[column.heading for column in columns]]
    for row in rows:
        cells = [[_fitted(line, column.widest) for line in column.cell(row).split("\n")] for column in columns]
        for depth in range(max(map(len, cells))):
            lines.append([cell[depth] if depth < len(cell) else "" for cell in cells])
    widths = [max(narrowest, *map(len, cells)) for cells in zip(*lines, strict=True)]
    heading, *body = (_GAP.join(map(str.rjust, line, widths)).rstrip() for line in lines)
    rule = _GAP.join("-" * width for width in widths)
    text = [] if header is None else ["=" * len(rule), header]
    text += [rule, heading, rule, *body, rule, f"Self CPU time total: {format_time(totals.cpu)}"]
    if totals.device:
        text.append(f"Self CUDA time total: {format_time(totals.device)}")
    return "\n".join(text) + "\n"
