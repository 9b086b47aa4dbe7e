"""Checks that each folder of src/ includes only the layers beneath it, and that libraries stay where they belong."""

from __future__ import annotations

import posixpath
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# From the bottom up. Folders that share a layer may not include each other.
LAYERS = [
    ["core"],
    ["dispatch"],
    ["ops"],
    ["cpu", "cuda"],
    ["autograd", "graph"],
    ["io", "onnx", "quantization", "distributed", "profiler"],
    ["api"],
    ["bindings"],
]
LEVEL = {folder: level for level, folders in enumerate(LAYERS) for folder in folders}

# A library, the pattern of its headers, and the only folder that may include them.
LIBRARIES = [
    ("oneDNN", r"dnnl|oneapi/", "cpu"),
    ("Highway", r"hwy/", "cpu"),
    ("CUDA", r"cuda[._]|cublas|cudnn|nvrtc|nccl", "cuda"),
    ("Python", r"Python\.h|structmember\.h|nanobind/", "bindings"),
]

SUFFIXES = (".c", ".cpp", ".h", ".cu", ".cuh")
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def sources(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.suffix in SUFFIXES)


def includes(source: Path, src: Path) -> Iterator[tuple[int, str]]:
    """The line and name of each include. One that lies beside the source is named from `src`, as the others are."""
    for number, line in enumerate(source.read_text().splitlines(), 1):
        if match := INCLUDE.match(line):
            beside = '"' in match[0] and (source.parent / match[1]).is_file()
            yield number, posixpath.normpath(source.parent.relative_to(src) / match[1] if beside else match[1])


def fault(folder: str, header: str) -> str | None:
    """Why a file in `folder` may not include `header`, if it may not."""
    other, slash, _ = header.partition("/")
    if slash and other in LEVEL and other != folder and LEVEL[other] >= LEVEL[folder]:
        return f"src/{folder} includes {header}, but src/{other} is not a layer beneath it"
    for library, pattern, owner in LIBRARIES:
        if re.match(pattern, header) and folder != owner:
            return f"src/{folder} includes {header}, but only src/{owner} may use {library}"
    return None


def violations(src: Path) -> Iterator[str]:
    for source in sources(src):
        name = source.relative_to(src)
        folder = name.parts[0]
        if folder not in LEVEL:
            yield f"src/{name}: its folder is in no layer; tools/layers.py lists them"
            continue
        for number, header in includes(source, src):
            if reason := fault(folder, header):
                yield f"src/{name}:{number}: {reason}"


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path(__file__).parents[1] / "src")) or 0)
