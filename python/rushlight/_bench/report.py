"""A benchmark's results: their pass marks, their Markdown and JSON, and the comparison of two runs."""

from __future__ import annotations

import json
import math
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from rushlight._bench.sides import OURS, BenchmarkError


@dataclass
class Row:
    """One measurement. Each dictionary is keyed by the side's name."""

    name: str
    seconds: dict[str, float]
    # The least relative speed that passes. A row without bars is a detail, which is neither marked nor compared.
    bars: dict[str, float] = field(default_factory=dict)
    peak_bytes: dict[str, int] = field(default_factory=dict)
    # The most memory that passes, as a multiple of any other side's.
    memory_bar: float = 1.0
    # Further columns, by their headings.
    notes: dict[str, str] = field(default_factory=dict)

    def relative_speeds(self) -> dict[str, float]:
        return {side: seconds / self.seconds[OURS] for side, seconds in self.seconds.items() if side != OURS}

    def failures(self) -> list[str]:
        slow = any(self.relative_speeds()[side] < bar for side, bar in self.bars.items())
        large = any(
            self.peak_bytes[OURS] > self.memory_bar * peak for side, peak in self.peak_bytes.items() if side != OURS
        )
        return [name for name, failed in (("speed", slow), ("memory", large)) if failed]


@dataclass
class Report:
    benchmark: str
    method: str
    conditions: dict[str, str]
    rows: list[Row]
    # Markdown that follows the results.
    appendix: str = ""


@dataclass
class Change:
    row: str
    quantity: str
    before: str
    after: str
    regressed: bool


def duration(seconds: float) -> str:
    if seconds >= 0.1:
        return f"{seconds * 1e3:,.0f} ms"
    if seconds >= 1e-3:
        return f"{seconds * 1e3:.1f} ms"
    return f"{seconds * 1e6:.0f} µs" if seconds >= 1e-5 else f"{seconds * 1e9:,.0f} ns"


def _size(count: int) -> str:
    return f"{count / 2**20:,.0f} MiB"


def ratio(value: float) -> str:
    # Rounded down, so that a ratio just under its bar never reads as the bar.
    return f"{math.floor(round(value * 100, 6)) / 100:.2f}x"


def table(header: list[str], rows: list[list[str]]) -> str:
    widths = [max(4, *map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    lines = []
    for cells in (header, rule, *rows):
        padded = [cells[0].ljust(widths[0]), *map(str.rjust, cells[1:], widths[1:])]
        lines.append(f"| {' | '.join(padded)} |\n")
    return "".join(lines)


def _cells(row: Row, shows_bars: bool) -> dict[str, str]:
    cells = {"": row.name} | {side: duration(seconds) for side, seconds in row.seconds.items()}
    cells |= {f"vs {side}": ratio(speed) for side, speed in row.relative_speeds().items()}
    cells["Peak memory"] = " / ".join(map(_size, row.peak_bytes.values())).replace(" MiB /", " /")
    cells |= row.notes
    if shows_bars:
        memory = f" in {row.memory_bar:g}x the memory" if row.peak_bytes else ""
        cells["Bar"] = " and ".join(f"{bar:g}x" for bar in row.bars.values()) + memory
    mark = f"FAIL: {', '.join(row.failures())}" if row.failures() else "pass"
    return cells | {"Result": mark if row.bars else ""}


def _rule(row: Row) -> str:
    rule = "A row passes with at least " + " and ".join(f"{bar:g}x vs {side}" for side, bar in row.bars.items())
    if row.peak_bytes:
        limit = "no more" if row.memory_bar == 1 else f"at most {row.memory_bar:g}x as much"
        than = "than" if row.memory_bar == 1 else "as"
        rule += f", and {limit} peak memory {than} any other side (shown as {' / '.join(row.peak_bytes)})"
    return rule


def to_markdown(report: Report) -> str:
    rule, *other_rules = {_rule(row) for row in report.rows if row.bars}
    if other_rules:
        rule = "A row passes if it reaches its bar"
    cells = [_cells(row, shows_bars=bool(other_rules)) for row in report.rows]
    header = [name for name in cells[0] if any(row.get(name) for row in cells)]
    parts = [
        f"## rushlight bench {report.benchmark}\n",
        f"{report.method}\n",
        table(header, [[row.get(name, "") for name in header] for row in cells]),
        f"\"vs\" is the other side's time divided by Rushlight's. {rule}.\n",
        "".join(f"- {name}: {value}\n" for name, value in report.conditions.items()),
        report.appendix,
    ]
    return "\n".join(filter(None, parts))


def to_json(report: Report) -> str:
    """The report, and for other readers the ratios and marks that follow from it."""
    rows = [
        asdict(row) | {"relative_speeds": row.relative_speeds(), "passed": not row.failures() if row.bars else None}
        for row in report.rows
    ]
    return json.dumps(asdict(report) | {"rows": rows}, indent=2) + "\n"


def _row_from(data: dict[str, Any]) -> Row:
    # Reports of earlier versions lack the last two.
    later = float(data.get("memory_bar", 1)), dict(data.get("notes", {}))
    return Row(str(data["name"]), data["seconds"], dict(data["bars"]), data["peak_bytes"], *later)


def load(path: Path, benchmark: str) -> Report:
    """Reads what `to_json` wrote for this benchmark."""
    try:
        data = json.loads(path.read_text())
        rows = [_row_from(row) for row in data["rows"]]
        report = Report(data["benchmark"], data["method"], dict(data["conditions"]), rows)
        for row in rows:
            if not all(0 < value < math.inf for value in [*row.seconds.values(), *row.peak_bytes.values()]):
                raise ValueError(f"the row {row.name!r} has a measurement that is not a positive number")
            row.failures()  # Raises if a side is missing.
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise BenchmarkError(f"{path} is not a report of `rushlight bench`: {error!r}.") from None
    if report.benchmark != benchmark:
        raise BenchmarkError(f"{path} is a report of the benchmark {report.benchmark}, not of {benchmark}.")
    return report


def compare(earlier: Report, current: Report, tolerance: float) -> list[Change]:
    """Compares ratios, since times swing with the machine's load, and Rushlight's memory, in the rows of both."""
    changes = []
    earlier_rows = {row.name: row for row in earlier.rows}
    for row in current.rows:
        if (old := earlier_rows.get(row.name)) is None:
            continue
        for side in filter(old.bars.__contains__, row.bars):
            before, after = old.relative_speeds()[side], row.relative_speeds()[side]
            changes.append(
                Change(row.name, f"vs {side}", ratio(before), ratio(after), after < before * (1 - tolerance))
            )
        if row.peak_bytes and old.peak_bytes:
            held, holds = old.peak_bytes[OURS], row.peak_bytes[OURS]
            changes.append(Change(row.name, "peak memory", _size(held), _size(holds), holds > held * (1 + tolerance)))
    return changes


def comparison_to_markdown(earlier: Report, current: Report, changes: list[Change]) -> str:
    rows = [
        [f"{change.row}, {change.quantity}", change.before, change.after, "REGRESSION" if change.regressed else "ok"]
        for change in changes
    ]
    differences = "".join(
        f"- {name} differs: it was {earlier.conditions[name]}, and is {value}.\n"
        for name, value in current.conditions.items()
        if earlier.conditions.get(name, value) != value
    )
    parts = ["### Against the earlier report\n", table(["", "Earlier", "Now", "Result"], rows), differences]
    return "\n".join(filter(None, parts))
