"""The pieces of a module's repr."""

from __future__ import annotations

from collections.abc import Iterable


def settings(module: object, *names: str, **defaults: object) -> str:
    """`name=value` for each named attribute, then for each keyword whose attribute differs from the given default."""
    changed = [name for name, default in defaults.items() if getattr(module, name) != default]
    return ", ".join(f"{name}={getattr(module, name)}" for name in (*names, *changed))


def joined(*parts: object) -> str:
    return ", ".join(str(part) for part in parts if part != "")


def outline(title: str, own: str, children: Iterable[tuple[str, str]]) -> str:
    """`title(own)` if that is one line and all there is, or else with each line and each child indented."""
    body = "\n".join([*([own] if own else []), *(f"({label}): {text}" for label, text in children)])
    if body == own and "\n" not in own:
        return f"{title}({own})"
    return "{}(\n  {}\n)".format(title, body.replace("\n", "\n  "))
