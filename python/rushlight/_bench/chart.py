"""Draws a report's ratios and their bars as SVG."""

from __future__ import annotations

import math
from html import escape

from rushlight._bench.report import Report, ratio

# In pixels.
LABELS, PLOT, MARGIN, LINE, HEAD = 340, 400, 70, 22, 52
PASSED, FAILED, INK, GRID = "#2f7ebc", "#d9822b", "#222", "#ddd"


def _text(x: float, y: float, text: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{INK}">{escape(text)}</text>'


def _upright(x: float, top: float, height: float, colour: str, width: int) -> str:
    return f'<path d="M{x:.1f} {top:.0f}v{height:.0f}" stroke="{colour}" stroke-width="{width}"/>'


def to_svg(report: Report) -> str:
    """Each row's speed relative to the first side that it has a bar for, on a logarithmic axis."""
    rows = [row for row in report.rows if row.bars]
    side = next(iter(rows[0].bars))
    speeds = [row.relative_speeds()[side] for row in rows]
    powers = [math.log2(value) for value in (1, 2, *speeds, *(row.bars[side] for row in rows))]
    lowest, highest = math.floor(min(powers)), math.ceil(max(powers))

    def place(value: float) -> float:
        return LABELS + PLOT * (math.log2(value) - lowest) / (highest - lowest)

    width, height = LABELS + PLOT + MARGIN, HEAD + LINE * len(rows) + LINE // 2
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
        'font-family="sans-serif" font-size="12">',
        f'<rect width="{width}" height="{height}" fill="#fff"/>',
        _text(width / 2, LINE, f"Rushlight's speed relative to {side}. A tick marks what a row needs.", "middle"),
    ]
    for value in (2.0**power for power in range(lowest, highest + 1)):
        parts.append(_upright(place(value), HEAD, LINE * len(rows), GRID, 1))
        parts.append(_text(place(value), HEAD - 6, f"{value:g}x", "middle"))
    for index, (row, speed) in enumerate(zip(rows, speeds, strict=True)):
        top, bar = HEAD + LINE * index, place(row.bars[side])
        left, right = sorted((place(1), place(speed)))
        colour = FAILED if row.failures() else PASSED
        parts += [
            _text(LABELS - 8, top + 15, row.name, "end"),
            f'<rect x="{left:.1f}" y="{top + 4}" width="{right - left:.1f}" height="{LINE - 8}" fill="{colour}"/>',
            _upright(bar, top + 2, LINE - 4, INK, 2),
            _text(max(right, bar) + 6, top + 15, ratio(speed)),
        ]
    return "\n".join([*parts, "</svg>\n"])
