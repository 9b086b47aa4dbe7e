"""How parameters, buffers and submodules enter a module, and how they are found again."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from rushlight import _C

if TYPE_CHECKING:
    from rushlight.nn.modules._hooks import Hooks
    from rushlight.nn.modules.module import Module

TABLES = ("_parameters", "_buffers", "_modules")


def dotted(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def table_holding(module: Module, name: str) -> str | None:
    attributes = module.__dict__
    for table in TABLES:
        if name in attributes.get(table, ()):
            return table
    return None


def require_table(module: Module, table: str) -> dict[str, Any]:
    members: dict[str, Any] | None = module.__dict__.get(table)
    if members is None:
        raise AttributeError(f"cannot assign {table[1:]} before Module.__init__() call")
    return members


def check_kind(value: object, kind: type, role: str, name: str) -> None:
    if value is not None and not isinstance(value, kind):
        raise TypeError(f"cannot assign {type(value).__name__} as {role} '{name}': expected a {kind.__name__} or None")


def check_name(module: Module, table: str, name: str) -> None:
    """Raises unless `name` can be a key of `table`, new or not."""
    members = require_table(module, table)
    role = table[1:-1]
    if not isinstance(name, str):
        raise TypeError(f"a {role}'s name must be a string, not {type(name).__name__}")
    if not name or "." in name:
        raise KeyError(f"a {role}'s name can't be empty or contain a dot, but got {name!r}")
    if name not in members and hasattr(module, name):
        raise KeyError(f"attribute '{name}' already exists")


def enter(module: Module, table: str, name: str, value: object, hooks: Hooks) -> None:
    for hook in list(hooks.values()):
        substitute = hook(module, name, value)
        if substitute is not None:
            value = substitute
    module.__dict__[table][name] = value
    _C._mark_weight(value)


def mark_weights(module: Module) -> None:
    """Tells the compiler that the module's own tensors seldom change, so that it is worth folding what they give."""
    for tensor in (*module._parameters.values(), *module._buffers.values()):
        _C._mark_weight(tensor)


def vacate(module: Module, name: str, new_table: str) -> None:
    """Frees `name` for a member of `new_table`. One that is there already keeps its place in the order."""
    require_table(module, new_table)
    attributes = module.__dict__
    attributes.pop(name, None)
    attributes["_non_persistent_buffers_set"].discard(name)
    for table in TABLES:
        if table != new_table:
            attributes[table].pop(name, None)


def named_tensors(
    root: Module, table: str, prefix: str, recurse: bool, remove_duplicate: bool
) -> Iterator[tuple[str, Any]]:
    owners = root.named_modules(prefix=prefix, remove_duplicate=remove_duplicate) if recurse else [(prefix, root)]
    seen = set()
    for path, owner in owners:
        for name, tensor in getattr(owner, table).items():
            if tensor is None or tensor in seen:
                continue
            if remove_duplicate:
                seen.add(tensor)
            yield dotted(path, name), tensor


def member(owner: Module, name: str, kind: type) -> Any:
    """The attribute `name`, which must be a `kind`."""
    found = getattr(owner, name)
    if not isinstance(found, kind):
        raise AttributeError(f"'{name}' of {owner._get_name()} is a {type(found).__name__}, not a {kind.__name__}")
    return found
