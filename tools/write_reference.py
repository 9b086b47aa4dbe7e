"""Writes the API reference as Markdown, from the signatures and docstrings of the `rushlight` that can be imported."""

from __future__ import annotations

import argparse
import inspect
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import python_api

import rushlight
from rushlight.__main__ import _parser

FOLDER = Path(__file__).resolve().parents[1] / "build/reference"
INTRODUCTION = f"""\
# Rushlight {rushlight.__version__}: API reference

A thing is described under its shortest path, and a member under the class that defines it. In an operator's signature,
`?` admits `None`, `[]` is a list, and an `Operand` is a tensor or a number. A default of `...` is not a plain value.

The `rushlight` command has [its own page](commands.md). For C and C++, read the headers in `include/rushlight`."""

# The module and the name under which a thing is described, by its id.
Homes = dict[int, tuple[str, str]]


def fenced(text: str, language: str) -> str:
    return f"```{language}\n{text}\n```"


def escaped(prose: str) -> str:
    """Docstrings mark code as Markdown does, but mean every other sign literally."""
    signs = r"(`[^`]*`)|<(?=\w)|(?<=\S)\*|\*(?=\S)|(?<=\])\("
    return re.sub(signs, lambda sign: sign[1] or "\\" + sign[0], prose)


def paragraphs(docstring: str | None) -> Iterator[str]:
    for text in filter(None, inspect.cleandoc(docstring or "").split("\n\n")):
        prose, prompt, example = text.partition(">>>")
        if prose.strip():
            yield prose if prose.startswith("    ") else escaped(prose.rstrip())
        if prompt:
            yield fenced(prompt + example, "pycon")


def is_described(value: Any) -> bool:
    """A mere value has no docstring but its type's."""
    return not isinstance(value, ModuleType) and (
        callable(value) or inspect.isroutine(value) or inspect.isdatadescriptor(value)
    )


def of_operator(name: str, operator: Any) -> Iterator[str]:
    """Its docstring has each overload's signature, under the record's name, and then that overload's text."""
    for line in filter(None, operator.__doc__.splitlines()):
        signature = re.fullmatch(r"\w+(\(.*)", line)
        yield fenced(name + signature[1], "text") if signature else escaped(line.strip())


def description(name: str, value: Any, is_method: bool = False) -> Iterator[str]:
    if isinstance(value, python_api.OperatorTypes):
        yield from of_operator(name, value)
        return
    if signatures := python_api.signatures(value, is_method):
        yield fenced("\n".join(name + signature for signature in signatures), "python")
    native = getattr(inspect.unwrap(value), "__nb_signature__", None)
    # nanobind's docstring repeats the signatures.
    for docstring in dict.fromkeys(entry[1] for entry in native) if native else [value.__doc__]:
        yield from paragraphs(docstring)


def link(text: str, home: tuple[str, str]) -> str:
    module, name = home
    return f"[`{text}`]({module}.md#{module}.{name})"


def heading(level: int, module: str, name: str) -> str:
    # Markdown's own anchors cannot tell `tensor` from `Tensor`.
    return f'{"#" * level} <a id="{module}.{name}"></a>`{name}`'


def listing(label: str, items: list[str]) -> list[str]:
    return [f"{label}: {', '.join(items)}."] if items else []


def of_class(module: str, name: str, kind: type, homes: Homes) -> Iterator[str]:
    bases = [base for base in kind.__mro__[1:] if id(base) in homes]
    yield from listing("Derives from", [link(base.__name__, homes[id(base)]) for base in bases])
    members = dict(python_api.members(kind, set(homes)))
    yield from listing("Also has", [f"`{member}`" for member, value in members.items() if not is_described(value)])
    for member, value in members.items():
        if is_described(value):
            yield heading(3, module, f"{name}.{member}")
            yield from description(member, value, is_method=not isinstance(value, type))


def of_module(module: str, offers: dict[str, Any], homes: Homes) -> Iterator[str]:
    yield f"# `{module}`"
    yield from paragraphs(sys.modules[module].__doc__)
    links = {name: link(name, homes[id(value)]) for name, value in offers.items() if id(value) in homes}
    yield from listing("Classes and functions", list(links.values()))
    values = [name for name, value in offers.items() if name not in links and not isinstance(value, ModuleType)]
    yield from listing("Values", [f"`{name}`" for name in values])
    for name, value in offers.items():
        if homes.get(id(value)) == (module, name):
            yield heading(2, module, name)
            yield from description(name, value)
            if isinstance(value, type):
                yield from of_class(module, name, value, homes)


def of_command(parser: argparse.ArgumentParser, level: int = 1) -> Iterator[str]:
    yield f"{'#' * level} `{parser.prog}`"
    yield fenced(parser.format_help().rstrip(), "text")
    for action in (action for action in parser._actions if isinstance(action, argparse._SubParsersAction)):
        for inner in action.choices.values():
            yield from of_command(inner, level + 1)


def index(described: list[str], others: list[str]) -> Iterator[str]:
    def row(module: str) -> str:
        summary = next(paragraphs(sys.modules[module].__doc__), "").replace("\n", " ").replace("|", r"\|")
        return f"| [`{module}`]({module}.md) | {summary} |"

    yield INTRODUCTION
    yield "\n".join(["| Module | Holds |", "| --- | --- |", *map(row, described)])
    yield from listing("Further paths to the same things", [f"[`{module}`]({module}.md)" for module in others])


def pages() -> dict[str, str]:
    """The text of each file, by its name."""
    modules: dict[str, dict[str, Any]] = defaultdict(dict)
    homes: Homes = {}
    for module, name, value in python_api.offers():
        modules[module][name] = value
        if is_described(value):
            homes.setdefault(id(value), (module, name))
    described = {module for module, _ in homes.values()}
    parts = {f"{module}.md": of_module(module, offers, homes) for module, offers in modules.items()}
    parts["README.md"] = index(sorted(described), sorted(modules.keys() - described))
    parts["commands.md"] = of_command(_parser())
    return {name: "\n\n".join(blocks) + "\n" for name, blocks in parts.items()}


def main() -> None:
    # The commands' help would otherwise depend on the terminal.
    os.environ.update(COLUMNS="120", PYTHON_COLORS="0")
    written = pages()
    FOLDER.mkdir(parents=True, exist_ok=True)
    for stale in FOLDER.glob("*.md"):
        stale.unlink()
    for name, text in written.items():
        (FOLDER / name).write_text(text, encoding="utf-8")
    print(f"Wrote {len(written)} pages. Start at {FOLDER / 'README.md'}")


if __name__ == "__main__":
    main()
