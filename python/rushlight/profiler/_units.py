"""Times, sizes and names for people to read."""

from __future__ import annotations

MICROSECONDS_IN = {"s": 1e6, "ms": 1e3, "us": 1.0}


def format_time(microseconds: float, unit: str | None = None) -> str:
    unit = unit or next((name for name, size in MICROSECONDS_IN.items() if microseconds >= size), "us")
    return f"{microseconds / MICROSECONDS_IN[unit]:.3f}{unit}"


def format_bytes(count: float) -> str:
    for unit, size in (("GB", 2**30), ("MB", 2**20), ("KB", 2**10)):
        if abs(count) >= size:
            return f"{count / size:.2f} {unit}"
    return f"{count:.0f} B"


def printable(name: str) -> str:
    """A name could otherwise break a table, or speak to the terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in name)


def format_rate(rate: float) -> str:
    return f"{rate:.2f}" if rate else "--"


def format_share(part: float, whole: float) -> str:
    return f"{100 * part / whole if whole else 0:.2f}%"
