"""Rewrites the lists of operators in docs/cuda.md. It needs a build with the CUDA back end, but no GPU."""

from __future__ import annotations

import re
import textwrap
from pathlib import Path

from rushlight import _gpu

PAGE = Path(__file__).parents[1] / "docs/cuda.md"
HEADINGS = {"kernel": "With a GPU kernel", "composite": "By decomposition", "cpu": "Through the CPU"}


def main() -> None:
    text, table = PAGE.read_text(), _gpu.backend.kernel_table()
    for way, heading in HEADINGS.items():
        names = textwrap.fill(", ".join(f"`{name}`" for name in sorted(table) if table[name] == way), 120)
        text = re.sub(rf"(### {heading}\n\n)(.+\n)+", rf"\g<1>{names}\n", text)
    PAGE.write_text(text)


if __name__ == "__main__":
    main()
