"""Lists of events, and what can be made of them."""

from __future__ import annotations

import collections
import operator
from collections.abc import Iterable
from typing import Any

from rushlight.profiler import _table, _trace
from rushlight.profiler._events import DeviceType, FunctionEvent, FunctionEventAvg
from rushlight.profiler._table import Column
from rushlight.profiler._trace import Path
from rushlight.profiler._units import MICROSECONDS_IN, printable


class EventList(list[Any]):
    """A list of `FunctionEvent`s, or of sums of them. The options choose the columns of its table."""

    def __init__(self, events: Iterable[Any] = (), *, profile_memory: bool = False, with_flops: bool = False) -> None:
        super().__init__(events)
        self._profile_memory = profile_memory
        self._with_flops = with_flops
        self._shows_modules = False

    def __str__(self) -> str:
        return self.table()

    @property
    def self_cpu_time_total(self) -> float:
        """The time of all events, each moment counted once for each thread."""
        return _table.Totals.of(self).cpu

    def key_averages(
        self,
        group_by_input_shapes: bool = False,
        group_by_stack_n: int = 0,
        group_by_overload_name: bool = False,
        *,
        group_by_module: bool = False,
        include_python_functions: bool = False,
    ) -> EventList:
        """One `FunctionEventAvg` for each key. The calls of modules are only there with `include_python_functions`."""
        sums: dict[tuple[object, ...], FunctionEventAvg] = {}
        for event in self:
            if event.is_python_function and not include_python_functions:
                continue
            shapes = event._shapes if group_by_input_shapes else ""
            stack = event.stack[: max(group_by_stack_n, 0)]
            module = event.module if group_by_module else ""
            group = (event.key, event._kind, shapes, module, *stack)
            if (total := sums.get(group)) is None:
                total = sums[group] = FunctionEventAvg()
                total._shapes, total.stack, total.module = shapes, stack, module
            total.add(event)
        averages = EventList(sums.values(), profile_memory=self._profile_memory, with_flops=self._with_flops)
        averages._shows_modules = group_by_module
        return averages

    def total_average(self) -> FunctionEventAvg:
        """The sum of all, under the key "Total"."""
        total = FunctionEventAvg()
        total.key = total.name = "Total"
        for event in self:
            total.add(event)
        return total

    def table(
        self,
        sort_by: str | None = None,
        row_limit: int = 100,
        max_src_column_width: int | None = 75,
        max_name_column_width: int | None = 55,
        max_shapes_column_width: int | None = 80,
        header: str | None = None,
        top_level_events_only: bool = False,
        time_unit: str | None = None,
    ) -> str:
        """The events as text. `sort_by` names an attribute, whose largest value comes first; -1 lifts the row limit."""
        if time_unit is not None and time_unit not in MICROSECONDS_IN:
            raise ValueError(f"time_unit must be 's', 'ms' or 'us', but got {time_unit!r}")
        if not self:
            return ""
        rows = [row for row in self if not (top_level_events_only and getattr(row, "cpu_parent", None))]
        if sort_by is not None:
            rows.sort(key=operator.attrgetter(sort_by), reverse=True)
        rows = rows if row_limit < 0 else rows[:row_limit]
        totals = _table.Totals.of(self)
        columns = [
            _table.name_column(max_name_column_width),
            *_table.measure_columns(self, totals, with_memory=self._profile_memory, unit=time_unit),
        ]
        if self._shows_modules:
            columns.append(Column("Module", lambda row: printable(row.module), max_name_column_width))
        if any(row._shapes for row in self):
            columns.append(Column("Input Shapes", lambda row: row._shapes or "[]", max_shapes_column_width))
        if self._with_flops:
            columns += [_table.flops_column(rows), *_table.RATE_COLUMNS]
        if any(row.stack for row in self):
            columns.append(
                Column("Source Location", lambda row: "\n".join(_end_of(at, max_src_column_width) for at in row.stack))
            )
        return _table.lay_out(columns, rows, totals, header)

    def export_chrome_trace(self, path: Path) -> None:
        """Writes the events in Chrome's Trace Event format, compressed if the name ends in `.gz`."""
        if not all(isinstance(event, FunctionEvent) for event in self):
            raise TypeError("export_chrome_trace needs events, but this list holds their averages")
        _trace.write(path, self)

    def supported_export_stacks_metrics(self) -> list[str]:
        return ["self_cpu_time_total", "self_cuda_time_total", "self_device_time_total"]

    def export_stacks(self, path: Path, metric: str = "self_cpu_time_total") -> None:
        """Writes a line for each stack, with its whole microseconds, as flame graphs take them."""
        if metric not in self.supported_export_stacks_metrics():
            raise ValueError(f"metric should be one of {self.supported_export_stacks_metrics()}, but got {metric!r}")
        times: dict[str, float] = collections.defaultdict(float)
        for event in self:
            if event.stack and event.device_type is DeviceType.CPU:
                frames = ("_".join(frame.replace(";", " ").split()) for frame in [*reversed(event.stack), event.key])
                times[";".join(frames)] += getattr(event, metric)
        with _trace.text_file(path) as file:
            file.writelines(f"{stack} {round(time)}\n" for stack, time in times.items() if round(time) > 0)


def _end_of(frame: str, widest: int | None) -> str:
    """A path's end says the most."""
    return frame if widest is None or len(frame) <= widest else "..." + frame[len(frame) - widest + 3 :]
