"""A profile as one HTML file, which has no script and loads nothing."""

from __future__ import annotations

import collections
import itertools
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from html import escape

from rushlight import _spans
from rushlight.profiler import _plots, _table
from rushlight.profiler._event_list import EventList
from rushlight.profiler._events import PHASES, DeviceType, Measured
from rushlight.profiler._memory import ROLES, Holding, MemoryProfile, ancestor
from rushlight.profiler._plots import COLOURS, Bar
from rushlight.profiler._table import Column
from rushlight.profiler._units import format_bytes, format_share, format_time

_BARS, _ROWS = 15, 40
_OUTSIDE = "outside modules"
_PART_COLOURS = dict(zip((*PHASES, _OUTSIDE), (COLOURS[index] for index in (4, 6, 1, 2, 5, 7)), strict=True))
_ROLE_COLOURS = dict(zip(ROLES, COLOURS, strict=True))
# From the bottom up. What changes most is on top, where it shakes no other layer.
_LAYERS = [
    ROLES.index(role)
    for role in (
        "parameters",
        "optimizer state",
        "other",
        "inputs",
        "activations",
        "gradients",
        "backward",
        "temporaries",
    )
]

_STYLE = """
:root { color-scheme: light dark; --faint: color-mix(in srgb, currentColor 18%, transparent) }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 1100px; margin: 2em auto; padding: 0 1em }
h1, dd { overflow-wrap: anywhere }
h1 { font-size: 1.5em }
h2 { font-size: 1.2em; margin-top: 2em; border-bottom: 1px solid var(--faint) }
h3 { font-size: 1em; margin-bottom: .3em }
dl { display: flex; flex-wrap: wrap; gap: .8em 2.5em }
dt { font-size: .85em; opacity: .7 }
dd { margin: 0; font-size: 1.15em }
.note { border-left: 4px solid #e69f00; padding-left: .8em }
.hint { font-size: .85em; opacity: .7; margin: .3em 0 }
.legend { font-size: .85em; margin: .3em 0 }
.legend span { margin-right: 1.4em; white-space: nowrap }
.legend i { display: inline-block; width: .8em; height: .8em; margin-right: .4em }
svg { width: 100% }
text { font-size: 12px; fill: currentColor }
.grid { stroke: var(--faint) }
.mark { stroke: currentColor; stroke-dasharray: 3 3 }
.wide { overflow-x: auto }
table { border-collapse: collapse; width: 100%; font-size: .8em; font-variant-numeric: tabular-nums }
th, td { padding: .25em .5em; text-align: right; white-space: nowrap; border-bottom: 1px solid var(--faint) }
th.text, td.text { text-align: left; white-space: normal; overflow-wrap: anywhere; min-width: 18em }
"""


def _page(title: str, body: Iterator[str]) -> str:
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">\n'
        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{escape(title)}</title><style>{_STYLE}</style></head><body>\n<h1>{escape(title)}</h1>\n"
        + "\n".join(body)
        + "\n</body></html>\n"
    )


def _hint(text: str) -> str:
    return f'<p class="hint">{escape(text)}</p>'


def _html_table(texts: Sequence[Column], numbers: Sequence[Column], rows: Sequence[Measured]) -> str:
    def line(tag: str, cell: Callable[[Column], str]) -> str:
        cells = [f'<{tag} class="text">{escape(cell(column))}</{tag}>' for column in texts]
        cells += [f"<{tag}>{escape(cell(column))}</{tag}>" for column in numbers]
        return f"<tr>{''.join(cells)}</tr>"

    def line_of(row: Measured) -> str:
        return line("td", lambda column: column.cell(row))

    lines = [line("th", lambda column: column.heading), *map(line_of, rows[:_ROWS])]
    return f'<div class="wide"><table>{"".join(lines)}</table></div>'


def _breakdown(
    title: str,
    amounts: Sequence[tuple[str, str, float]],
    colours: Mapping[str, str],
    show: Callable[[float], str],
) -> Iterator[str]:
    """A bar for each of the largest labels, from (label, what gives the colour, amount). An empty label gets none."""
    sums: dict[str, dict[str, float]] = collections.defaultdict(lambda: dict.fromkeys(colours, 0.0))
    for label, kind, amount in amounts:
        sums[label][kind] += amount
    totals = {label: total for label, parts in sums.items() if (total := sum(parts.values()))}
    whole, labels = sum(totals.values()), sorted(filter(None, totals), key=totals.__getitem__, reverse=True)
    rows = [
        Bar(
            label,
            [(amount, colours[kind]) for kind, amount in sums[label].items() if amount],
            f"{show(totals[label])}, {format_share(totals[label], whole)}",
        )
        for label in labels[:_BARS]
    ]
    if rows:
        yield f"<h3>{escape(title)}{f': the largest {_BARS} of {len(labels)}' if len(labels) > _BARS else ''}</h3>"
        yield _plots.bars(title, rows)


def _useful_depth(modules: set[str]) -> int:
    """The deepest level of modules that the bars can still show most of."""
    depths = range(1, max((module.count(".") for module in modules), default=0) + 1)
    return max((d for d in depths if len({ancestor(module, d) for module in modules}) <= 2 * _BARS), default=1)


def _part_of_step(row: Measured) -> str:
    return _OUTSIDE if row.phase == "forward" and not row.module else row.phase


def _time_section(heading: str, rows: Sequence[Measured], time_of: Callable[[Measured], float]) -> Iterator[str]:
    if not any(map(time_of, rows)):
        return
    yield f"<h2>{heading}</h2>"
    yield _hint(
        "An event counts without the events within it, so the shares add up to the whole. Outside modules is such work "
        "as making the model, a loss function or clipping gradients. Imports, files and other Python code that is in "
        "no module and no record_function are in no event."
    )
    parts = {_part_of_step(row) for row in rows if time_of(row)}
    yield _plots.legend(entry for entry in _PART_COLOURS.items() if entry[0] in parts)
    depth = _useful_depth({row.module for row in rows})
    groups: dict[str, Callable[[Measured], str]] = {
        "By part of the step": _part_of_step,
        "By operator": lambda row: "(Python within modules)" if row.is_python_function else row.key,
        "By module": lambda row: ancestor(row.module, depth),
    }
    for title, label_of in groups.items():
        amounts = [(label_of(row), _part_of_step(row), time_of(row)) for row in rows]
        yield from _breakdown(title, amounts, _PART_COLOURS, format_time)


def _memory_section(memory: MemoryProfile) -> Iterator[str]:
    yield f"<h2>Memory of {escape(memory.device)}</h2>"
    yield _hint(
        "The tensors and work space that are alive. Activations were made within modules, backward within a backward "
        "pass, and temporaries by a kernel or an optimizer for itself. The memory of Python, of NumPy and of a "
        "loader's workers is not here."
    )
    used = [index for index in _LAYERS if any(sample.by_role[index] for sample in memory.timeline)]
    yield _plots.legend((ROLES[index], COLOURS[index]) for index in used)
    samples = [(time, [by_role[index] for index in used]) for time, by_role in memory.timeline]
    peak = memory.peak_time, f"peak: {format_bytes(memory.peak)}"
    yield _plots.stacked_bytes(f"The memory of {memory.device} over time", samples, [COLOURS[i] for i in used], peak)
    depth = _useful_depth({holding.module for holding in memory.alive_at_peak})
    groups: dict[str, Callable[[Holding], str]] = {
        "role": lambda holding: holding.role,
        "module": lambda holding: ancestor(holding.module, depth),
        "operator": lambda holding: holding.operator,
    }
    for name, label_of in groups.items():
        amounts = [(label_of(holding), holding.role, holding.bytes) for holding in memory.alive_at_peak]
        yield from _breakdown(f"Alive at the peak, by {name}", amounts, _ROLE_COLOURS, format_bytes)


def _table_section(totals: EventList) -> Iterator[str]:
    averages = totals.key_averages()
    if not averages:
        return
    shaped = [row for row in totals.key_averages(True) if row._shapes and row._kind != _spans.KERNEL]
    for rows in (averages, shaped):
        rows.sort(key=lambda row: max(row.self_cpu_time_total, row.self_device_time_total), reverse=True)
    measures = _table.measure_columns(averages, _table.Totals.of(totals), with_memory=False) + _table.RATE_COLUMNS
    name, shapes = Column("Name", lambda row: row.key), Column("Input shapes", _tensor_shapes)
    yield "<h2>Events</h2>"
    yield _hint(
        "Self time leaves out the events within, and total time has them. GFLOP/s and GB/s are over the total time: "
        "the operations of the plain method, and the size of the kernels' arguments and results."
    )
    yield f"<h3>By name: the first {min(_ROWS, len(averages))} of {len(averages)}</h3>"
    yield _html_table([name], measures, averages)
    yield f"<h3>By name and shapes: the first {min(_ROWS, len(shaped))} of {len(shaped)}</h3>"
    yield _html_table([name, shapes], [column for column in measures if "total" not in column.heading], shaped)


def _tensor_shapes(row: Measured) -> str:
    return " ".join(str(shape) for shape in row.input_shapes if shape)


def memory_page(memory: MemoryProfile) -> str:
    return _page("Memory timeline", _memory_section(memory))


def full_page(
    title: str,
    facts: Mapping[str, str],
    notes: Sequence[str],
    totals: EventList,
    step_ends: Sequence[float],
    memories: Sequence[MemoryProfile],
) -> str:
    def body() -> Iterator[str]:
        entries = (f"<div><dt>{escape(name)}</dt><dd>{escape(fact)}</dd></div>" for name, fact in facts.items())
        yield f"<dl>{''.join(entries)}</dl>"
        yield from (f'<p class="note">{escape(note)}</p>' for note in notes)
        kernels = [row for row in totals if row.device_type is DeviceType.CUDA]
        yield from _time_section("Time on GPUs", kernels, lambda row: row.self_device_time_total)
        yield from _time_section("Time on the CPU", totals, lambda row: row.self_cpu_time_total)
        if len(steps := [end - start for start, end in itertools.pairwise(step_ends)]) > 1:
            yield f"<h3>By step: the median is {format_time(statistics.median(steps))}</h3>"
            yield _hint("From the end of one step of the optimizer to the end of the next, against the step's number.")
            yield _plots.curve("The time of each step", steps, _plots.time_axis(max(steps)))
        for memory in memories:
            yield from _memory_section(memory)
        yield from _table_section(totals)

    return _page(title, body())
