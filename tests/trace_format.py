"""Reads a trace, and checks it against the rules of the Trace Event format."""

import collections
import gzip
import json

REQUIRED = {"X": "ts dur tid cat", "b": "ts id cat", "e": "ts id cat", "s": "ts id tid cat", "f": "ts id tid cat"}
REQUIRED |= {"C": "ts args", "M": "args"}


def refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


def read_trace(path):
    with (gzip.open if str(path).endswith(".gz") else open)(path, "rt", encoding="utf-8") as file:
        trace = json.load(file, parse_constant=refuse)
    tracks, pairs = collections.defaultdict(list), collections.defaultdict(list)
    for entry in trace["traceEvents"]:
        assert {"name", "pid", *REQUIRED[entry["ph"]].split()} <= entry.keys(), entry
        assert isinstance(entry["pid"], int) and isinstance(entry.get("tid", 0), int)
        if entry["ph"] == "X":
            assert entry["dur"] >= 0
            start = round(entry["ts"] * 1000)
            tracks[entry["pid"], entry["tid"]].append((start, start + round(entry["dur"] * 1000)))
        elif entry["ph"] in "besf":
            pairs[entry["cat"], entry["id"]].append(entry)
    for slices in tracks.values():
        open_until = []
        for start, end in sorted(slices, key=lambda one: (one[0], -one[1])):
            while open_until and open_until[-1] <= start:
                open_until.pop()
            assert not open_until or end <= open_until[-1], "the slices of a thread must nest"
            open_until.append(end)
    for first, second in pairs.values():
        assert first["ph"] + second["ph"] in ("be", "sf") and first["ts"] <= second["ts"]
        for end in (first, second) if first["ph"] == "s" else ():
            time = round(end["ts"] * 1000)
            assert any(start <= time <= stop for start, stop in tracks[end["pid"], end["tid"]]), (
                "an arrow needs a slice"
            )
    return trace


def count_names(trace, phase="X"):
    return collections.Counter(entry["name"] for entry in trace["traceEvents"] if entry["ph"] == phase)
