"""A survey's measurements, and their CSV form."""

from __future__ import annotations

import csv
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from rushlight._bench.sides import OURS, BenchmarkError

PEER = "peer"
COLUMNS = (
    *("operator", "arguments", "size", "layout", "pass", "threads", "inputs"),
    *("seconds", "peer_seconds", "ratio", "kernel_seconds", "peer_kernel_seconds", "status", "note"),
)
# A spreadsheet runs a cell that starts with one of the first six, unless an apostrophe comes before it.
ESCAPED = ("=", "+", "-", "@", "\t", "\r", "'")


class Point(NamedTuple):
    size: str
    layout: str
    direction: str
    threads: int

    def __str__(self) -> str:
        return f"{self.size}, {self.layout}, {self.direction}, {self.threads} thread{'s' * (self.threads > 1)}"


@dataclass
class Row:
    """One case at one point. The dictionaries are keyed by `OURS` and `PEER`."""

    operator: str
    arguments: str
    point: Point
    inputs: str = ""
    seconds: dict[str, float] = field(default_factory=dict)
    kernel_seconds: dict[str, float] = field(default_factory=dict)
    failed: bool = False
    note: str = ""

    @property
    def call(self) -> str:
        return f"{self.operator}({self.arguments})"

    @property
    def key(self) -> tuple[str, Point]:
        return self.call, self.point

    @property
    def ratio(self) -> float | None:
        """How many times as fast as the peer Rushlight is, end to end."""
        return self.seconds[PEER] / self.seconds[OURS] if PEER in self.seconds else None


def _cells(row: Row) -> list[str]:
    numbers = [row.seconds.get(OURS), row.seconds.get(PEER), row.ratio, *map(row.kernel_seconds.get, (OURS, PEER))]
    cells = [row.operator, row.arguments, *map(str, row.point), row.inputs]
    cells += ["" if number is None else f"{number:.4g}" for number in numbers]
    cells += ["failed" if row.failed else "ok", row.note]
    return ["'" + cell if cell.startswith(ESCAPED) else cell for cell in cells]


def save(rows: Iterable[Row], path: Path) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([COLUMNS, *map(_cells, rows)])


def _row(record: dict[str, str]) -> Row:
    if missing := [name for name in COLUMNS if record.get(name) is None]:
        raise ValueError(f"a row has no {missing[0]!r}")
    cells = {name: record[name].removeprefix("'") for name in COLUMNS}
    point = Point(cells["size"], cells["layout"], cells["pass"], int(cells["threads"]))
    row = Row(cells["operator"], cells["arguments"], point, cells["inputs"], note=cells["note"])
    row.failed = cells["status"] != "ok"
    for times, column in ((row.seconds, "seconds"), (row.kernel_seconds, "kernel_seconds")):
        times |= {side: float(cells[name]) for side, name in ((OURS, column), (PEER, f"peer_{column}")) if cells[name]}
        if not all(0 < seconds < math.inf for seconds in times.values()):
            raise ValueError(f"{row.call} has a time that is not a positive number")
    if not row.failed and OURS not in row.seconds:
        raise ValueError(f"{row.call} has no time")
    return row


def load(path: Path) -> list[Row]:
    """Reads what `save` wrote."""
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            records = list(csv.DictReader(file))
        if not records:
            raise ValueError("it has no rows")
        return [_row(record) for record in records]
    except (ValueError, csv.Error) as error:
        raise BenchmarkError(f"{path} is not a CSV file of `rushlight autoprof`: {error}.") from None
