"""Compares the public API with its snapshot, tests/public_api.txt, or with --refresh writes that anew."""

from __future__ import annotations

import argparse
import sys
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import header_api
import python_api

ROOT = Path(__file__).resolve().parents[1]
SNAPSHOT = ROOT / "tests/public_api.txt"
HEADING = """\
# The public API. A test fails if any of it goes or changes incompatibly. `./dev refresh-api` writes this file.
# Names on one line share the parameters that end it. `A<B` says that A derives from B.
"""
WIDTH = 120

# A section, a name and its parameters. A declaration of C or C++ is all name.
Entry = tuple[str, str, str]


def is_native(section: str) -> bool:
    return section.split()[0] in ("c", "c++")


def headers(folder: Path) -> Iterator[Entry]:
    # The generated ones follow from the list of operators.
    for header in (path for path in folder.rglob("*.h") if path.parent.name != "generated"):
        for scope, text in header_api.declarations(header.read_text()):
            yield "c" if header.name == "c_api.h" else f"c++ {scope}".strip(), text, ""


def current(complete: bool) -> set[Entry]:
    """The complete form repeats inherited members and aliases, so that moving a definition is no change."""
    return {
        *((f"python {module}", name, parameters) for module, name, parameters in python_api.names(complete)),
        *(("operators", name, parameters) for name, parameters in python_api.operators()),
        *((f"command {path}", name, parameters) for path, name, parameters in python_api.commands()),
        *headers(ROOT / "include/rushlight"),
    }


def render(entries: set[Entry]) -> str:
    sections: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for section, name, parameters in sorted(entries):
        sections[section][parameters].append(name)
    lines = []
    for section, groups in sections.items():
        lines.append(f"[{section}]")
        for parameters, names in groups.items():
            wrapped = textwrap.wrap(" ".join(names), WIDTH, break_long_words=False, break_on_hyphens=False)
            lines += names if is_native(section) else [line + parameters for line in wrapped]
    return HEADING + "\n".join(lines) + "\n"


def parse(text: str) -> set[Entry]:
    entries, section = set(), ""
    for line in text.splitlines():
        if line.startswith("["):
            section = line[1:-1]
        elif section and is_native(section):
            entries.add((section, line, ""))
        elif section:
            names, bracket, parameters = line.partition("(")
            entries |= {(section, name, bracket + parameters) for name in names.split()}
    return entries


def breaks(old: set[Entry], new: set[Entry]) -> Iterator[str]:
    """What a user of the old API would miss in the new."""
    sections: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for section, name, parameters in sorted(new):
        sections[section].setdefault(name, []).append(parameters)
    for section, name, parameters in sorted(old - new):
        forms = sections[section].get(name)
        if is_native(section):
            if not any(header_api.extends(name, other) for other in sections[section]):
                yield f"[{section}] `{name}` is gone or has changed"
        elif forms is None:
            yield f"[{section}] {name} is gone"
        # An operator or a callable object has no parameters here, so one that takes a function's place passes.
        elif parameters and not any(not form or python_api.extends(parameters, form) for form in forms):
            yield f"[{section}] {name}{parameters} has become {' or '.join(forms)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--refresh", action="store_true")
    refreshes = parser.parse_args().refresh
    found = "\n".join(breaks(parse(SNAPSHOT.read_text()), current(complete=True))) if SNAPSHOT.exists() else ""
    if refreshes:
        SNAPSHOT.write_text(render(current(complete=False)))
        print(f"{found}\nThe snapshot now accepts these changes." if found else "Nothing was removed or changed.")
    elif not SNAPSHOT.exists():
        sys.exit(f"error: {SNAPSHOT} is missing.")
    elif found:
        sys.exit(f"{found}\nerror: this would break users' programs. If that is meant, run `./dev refresh-api`.")


if __name__ == "__main__":
    main()
