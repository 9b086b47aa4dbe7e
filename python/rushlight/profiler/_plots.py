"""Plots as inline SVG. Every text that they are given is escaped here."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from html import escape
from typing import NamedTuple

# Okabe and Ito's colours, which stay apart for readers who are colour-blind, and a grey.
COLOURS = ("#0072b2", "#56b4e9", "#009e73", "#f0e442", "#e69f00", "#d55e00", "#cc79a7", "#999999")

_WIDTH = 1000
_BAR_HEIGHT = 22
_LABEL_WIDTH, _NOTE_WIDTH, _LONGEST_LABEL = 400, 190, 56
_HEIGHT, _LEFT, _TOP, _RIGHT, _BOTTOM = 300, 80, 26, 30, 28


class Bar(NamedTuple):
    label: str
    #: They are drawn end to end, each in its colour.
    parts: Sequence[tuple[float, str]]
    note: str


class Axis(NamedTuple):
    """It runs from 0 to `end`, and its ticks are round numbers of `unit`."""

    end: float
    unit: float
    name: str

    def ticks(self) -> list[tuple[float, str]]:
        length = self.end / self.unit
        power = 10.0 ** math.floor(math.log10(length / 6))
        step = next(power * factor for factor in (1, 2, 5, 10) if length / (power * factor) <= 6)
        return [(i * step / length, f"{i * step:g} {self.name}".strip()) for i in range(int(length / step) + 1)]


def _axis(end: float, units: dict[str, float]) -> Axis:
    end = end or 1
    name = next((name for name, size in units.items() if end >= size), list(units)[-1])
    return Axis(end, units[name], name)


def time_axis(microseconds: float) -> Axis:
    return _axis(microseconds, {"s": 1e6, "ms": 1e3, "µs": 1})


def byte_axis(count: float) -> Axis:
    return _axis(count, {"GB": 2**30, "MB": 2**20, "KB": 2**10, "B": 1})


def _svg(title: str, height: float, parts: Iterable[str]) -> str:
    return f'<svg viewBox="0 0 {_WIDTH} {height}" role="img" aria-label="{escape(title)}">{"".join(parts)}</svg>'


def _text(x: float, y: float, text: str, anchor: str = "start") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'


def _line(x1: float, y1: float, x2: float, y2: float, style: str) -> str:
    return f'<line class="{style}" x1="{x1:.1f}" y1="{y1:.1f}" x2="{x2:.1f}" y2="{y2:.1f}"/>'


def legend(entries: Iterable[tuple[str, str]]) -> str:
    keys = (f'<span><i style="background:{colour}"></i>{escape(name)}</span>' for name, colour in entries)
    return f'<p class="legend">{"".join(keys)}</p>'


def bars(title: str, rows: Sequence[Bar]) -> str:
    longest = max((sum(size for size, _ in row.parts) for row in rows), default=0) or 1
    scale = (_WIDTH - _LABEL_WIDTH - _NOTE_WIDTH) / longest
    parts = []
    for number, row in enumerate(rows):
        x, y = float(_LABEL_WIDTH), number * _BAR_HEIGHT
        half = _LONGEST_LABEL // 2
        label = row.label if len(row.label) <= _LONGEST_LABEL else f"{row.label[: half - 1]}…{row.label[-half:]}"
        parts += [f"<g><title>{escape(row.label)}</title>", _text(x - 8, y + 15, label, "end")]
        for size, colour in row.parts:
            parts.append(f'<rect x="{x:.1f}" y="{y + 3}" width="{size * scale:.1f}" height="16" fill="{colour}"/>')
            x += size * scale
        parts += [_text(x + 6, y + 15, row.note), "</g>"]
    return _svg(title, len(rows) * _BAR_HEIGHT, parts)


def _frame(across: Axis, up: Axis) -> tuple[list[str], Callable[[float], float], Callable[[float], float]]:
    """The grid, and the functions from values to coordinates."""
    width, height, floor = _WIDTH - _LEFT - _RIGHT, _HEIGHT - _TOP - _BOTTOM, _HEIGHT - _BOTTOM
    parts = []
    for share, label in up.ticks():
        y = floor - share * height
        parts += [_line(_LEFT, y, _LEFT + width, y, "grid"), _text(_LEFT - 8, y + 4, label, "end")]
    for share, label in across.ticks():
        x = _LEFT + share * width
        parts += [_line(x, floor, x, floor + 5, "grid"), _text(x, floor + 19, label, "middle")]
    return parts, lambda x: _LEFT + x / across.end * width, lambda y: floor - y / up.end * height


def curve(title: str, values: Sequence[float], up: Axis) -> str:
    """The values against their numbers, from 1 on."""
    parts, x_of, y_of = _frame(Axis(max(len(values), 5), 1, ""), up)
    points = " ".join(f"{x_of(number):.1f},{y_of(value):.1f}" for number, value in enumerate(values, 1))
    parts.append(f'<polyline points="{points}" fill="none" stroke="{COLOURS[0]}" stroke-width="2"/>')
    return _svg(title, _HEIGHT, parts)


def stacked_bytes(
    title: str, samples: Sequence[tuple[float, Sequence[int]]], colours: Sequence[str], peak: tuple[float, str]
) -> str:
    """Each sample's amounts hold until the next one's time. `peak` is a time to mark, and its label."""
    across = time_axis(samples[-1][0])
    parts, x_of, y_of = _frame(across, byte_axis(max(sum(amounts) for _, amounts in samples)))
    steps: list[tuple[int, list[int]]] = []
    for x, group in itertools.groupby(samples, lambda sample: round(x_of(sample[0]))):
        # A column of pixels shows its highest sample, and hands its last on to the next.
        column = [amounts for _, amounts in group]
        if steps and steps[-1][0] == x:
            steps.pop()
        steps.append((x, list(itertools.accumulate(max(column, key=sum)))))
        steps.append((x + 1, list(itertools.accumulate(column[-1]))))
    # Each layer reaches down to the axis, and those beneath it are drawn over it.
    for layer, colour in reversed(list(enumerate(colours))):
        outline = "".join(f"H{x}V{y_of(tops[layer]):.1f}" for x, tops in steps)
        parts.append(f'<path d="M{_LEFT},{y_of(0):.1f}{outline}V{y_of(0):.1f}Z" fill="{colour}"/>')
    x_peak, anchor = x_of(peak[0]), "end" if peak[0] > across.end / 2 else "start"
    parts += [_line(x_peak, _TOP - 8, x_peak, y_of(0), "mark"), _text(x_peak, _TOP - 12, peak[1], anchor)]
    return _svg(title, _HEIGHT, parts)
