"""What follows from a survey's rows: their table, the geometric means, the bars, and the changes since another."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping

from rushlight._autoprof.common import is_common
from rushlight._autoprof.rows import PEER, Point, Row
from rushlight._bench.report import duration, ratio, table
from rushlight._bench.sides import OURS

MEAN_BARS = {"small": 3.0, "large": 1.3}
# On large inputs: the least ratio of a common operator, and that under which any other is listed.
COMMON_BAR = 0.9
OTHER_BAR = 0.8


def is_under_bar(row: Row) -> bool:
    bar = COMMON_BAR if is_common(row.operator) else OTHER_BAR
    return row.point.size == "large" and row.ratio is not None and row.ratio < bar


def by_ratio(rows: Iterable[Row]) -> list[Row]:
    """Failures first, then the slowest. Rows without a ratio follow, the longest first."""
    return sorted(rows, key=lambda row: (not row.failed, row.ratio is None, row.ratio or -row.seconds.get(OURS, 0)))


def _code(text: str) -> str:
    return "`" + text.replace("`", "'") + "`"


def _table(rows: list[Row]) -> str:
    header = ["Call", "Size", "Layout", "Pass", "Threads", "Ratio", OURS, "Peer", "Kernel", "Peer's kernel"]
    lines = []
    for row in rows:
        times = [times.get(side) for times in (row.seconds, row.kernel_seconds) for side in (OURS, PEER)]
        figures = [ratio(row.ratio) if row.ratio else "", *(duration(time) if time else "" for time in times)]
        lines.append([_code(row.call), *map(str, row.point), *figures])
    shown = [place for place in range(len(header)) if any(line[place] for line in lines)]
    return table([header[place] for place in shown], [[line[place] for place in shown] for line in lines])


def geometric_means(rows: Iterable[Row]) -> dict[Point, tuple[float, int]]:
    """The mean ratio at each point and the number of operators in it. Each counts once, however many cases it has."""
    ratios: dict[Point, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        if row.ratio:
            ratios[row.point][row.operator].append(row.ratio)
    mean = statistics.geometric_mean
    return {point: (mean(map(mean, operators.values())), len(operators)) for point, operators in ratios.items()}


def _means(rows: list[Row]) -> str:
    lines = []
    for point, (mean, count) in geometric_means(rows).items():
        bar = MEAN_BARS.get(point.size) if point[1:3] == ("contiguous", "forward") else None
        marks = [f"{bar:g}x", "pass" if mean >= bar else "FAIL"] if bar else ["", ""]
        lines.append([str(point), str(count), ratio(mean), *marks])
    return table(["", "Operators", "Geometric mean", "Bar", "Result"], lines) if lines else ""


def _notes(rows: Iterable[Row]) -> str:
    points = defaultdict(list)
    for row in rows:
        points[row.call, row.note].append(row.point)
    return "".join(
        f"- {_code(call)} ({first}{f'; {len(rest)} more' if rest else ''}): {_code(note)}\n"
        for (call, note), (first, *rest) in points.items()
    )


def _sections(sections: Mapping[str, str]) -> str:
    return "\n".join(f"### {title}\n\n{text}" for title, text in sections.items() if text)


def to_markdown(rows: list[Row], conditions: Mapping[str, str]) -> str:
    timed = by_ratio(row for row in rows if not row.failed)
    sections = {"Every measurement": _table(timed) if timed else "", "Geometric means": _means(rows)}
    for kind, bar, common in (("Common", COMMON_BAR, True), ("Other", OTHER_BAR, False)):
        judged = [row for row in timed if row.ratio and row.point.size == "large" and is_common(row.operator) == common]
        slow = list(filter(is_under_bar, judged))
        sections[f"{kind} operators under {bar:g}x on large inputs"] = (
            _table(slow) if slow else "None.\n" * bool(judged)
        )
    sections["Not compared"] = _notes(row for row in timed if row.note)
    sections["Failures"] = _notes(row for row in rows if row.failed)
    parts = [
        "## rushlight autoprof\n",
        "Ratio is the peer's time divided by Rushlight's, end to end. Kernel times come from the profilers.\n",
        "".join(f"- {name}: {value}\n" for name, value in conditions.items()),
        _sections(sections),
    ]
    return "\n".join(filter(None, parts))


def regression(earlier: Row, row: Row, tolerance: float) -> tuple[str, str] | None:
    """The figure before and now, if it is worse. Ratios are compared where both have one, as they swing less."""
    if earlier.failed:
        return None
    if row.failed:
        return "worked", "failed"
    if earlier.ratio and row.ratio:
        return (ratio(earlier.ratio), ratio(row.ratio)) if row.ratio < earlier.ratio * (1 - tolerance) else None
    before, now = earlier.seconds[OURS], row.seconds[OURS]
    return (duration(before), duration(now)) if before < now * (1 - tolerance) else None


def regressions_to_markdown(regressions: list[tuple[Row, tuple[str, str]]], compared: int) -> str:
    lines = [[_code(row.call), str(row.point), *figures] for row, figures in regressions]
    text = f"{len(lines)} of {compared} measurements are worse.\n"
    if lines:
        text += "\n" + table(["Regression", "", "Earlier", "Now"], lines)
    return _sections({"Against the earlier survey": text})
