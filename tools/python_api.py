"""Lists the public Python names, the operators and the command's options, and compares lists of parameters."""

from __future__ import annotations

import argparse
import ast
import ctypes
import importlib
import inspect
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import rushlight
from rushlight import _C
from rushlight.__main__ import _parser

# Python gives these to classes by itself, or they are described with the class.
AUTOMATIC = re.compile(
    r"__(init|new|del|replace|repr|reduce|reduce_ex|init_subclass|class_getitem|post_init|.et(state|newargs))__"
)
OperatorTypes = (type(_C.ops.add), type(vars(_C.Tensor)["add"]))


def is_ours(value: Any) -> bool:
    return (getattr(value, "__module__", None) or "").partition(".")[0] == "rushlight"


def split_at_commas(text: str) -> list[str]:
    return re.findall(r"(?:'[^']*'|\([^()]*\)|[^, ])+", text)


def literal(value: Any) -> str:
    """Only plain defaults are compared, as others have no stable text."""
    is_plain = value is None or type(value) in (bool, int, float, str)
    if type(value) is tuple and all(type(item) in (int, float) for item in value):
        return repr(value).replace(" ", "")
    return repr(value) if is_plain else "..."


def of_operator(signature: str) -> str:
    inside = signature[signature.index("(") + 1 : signature.partition(" ->")[0].rindex(")")]
    return f"({', '.join(part.split()[-1] for part in inside.split(', ') if part)})"


def of_native(signature: str, defaults: tuple[Any, ...], is_method: bool) -> str:
    # nanobind gives each default as a backslash and its index.
    source = re.sub(r"\\=?(\d+)", lambda index: literal(defaults[int(index[1])]), signature)
    arguments = ast.parse(f"{source}: ...").body[0].args  # type: ignore[attr-defined]
    for node in ast.walk(arguments):
        if isinstance(node, ast.arg):
            node.annotation = None
    parts = ast.unparse(arguments).split(", ")[is_method:]
    return f"({', '.join(parts[1:] if parts[:1] == ['/'] else parts)})"


def of_python(function: Any, is_method: bool) -> str:
    parameters = list(inspect.signature(function).parameters.values())
    if is_method and parameters and parameters[0].kind is not inspect.Parameter.VAR_POSITIONAL:
        del parameters[0]
    bare = inspect.Signature([each.replace(annotation=each.empty, default=each.empty) for each in parameters])
    defaults = {each.name: f"={literal(each.default)}" for each in parameters if each.default is not each.empty}
    return re.sub(r"\w+", lambda name: name[0] + defaults.get(name[0], ""), str(bare))


def signatures(value: Any, is_method: bool = False) -> list[str]:
    """One for each overload. None for a value, or where Python cannot tell."""
    if isinstance(value, staticmethod | classmethod):
        return signatures(value.__func__, isinstance(value, classmethod))
    if not callable(value):
        return []
    if isinstance(value, OperatorTypes):
        # The list of operators has the others.
        return [of_operator(entry[0]) for entry in value._signatures if entry[0].startswith("_")]
    if isinstance(value, type) and hasattr(value.__init__, "__nb_signature__"):  # type: ignore[misc]
        return signatures(value.__init__, is_method=True)  # type: ignore[misc]
    if hasattr(value, "__wrapped__") and not isinstance(value, type):
        return signatures(value.__wrapped__, is_method)
    if hasattr(value, "__nb_signature__"):
        return [of_native(text, defaults, is_method) for text, _, defaults in value.__nb_signature__]
    try:
        return [of_python(value, is_method)] if inspect.isroutine(value) or isinstance(value, type) else []
    except ValueError:
        return []


def public_modules(package: ModuleType = rushlight) -> Iterator[ModuleType]:
    yield package
    for path in (path for folder in getattr(package, "__path__", []) for path in Path(folder).glob("[!_]*")):
        if path.suffix == ".py" or (path / "__init__.py").exists():
            yield from public_modules(importlib.import_module(f"{package.__name__}.{path.stem}"))


def public_names(module: ModuleType) -> list[str]:
    """Its `__all__`, or else what it defines or imports as `name as name`. A package offers all its imports of ours."""
    if hasattr(module, "__all__") and module is not rushlight:
        return sorted(module.__all__)
    is_package = hasattr(module, "__path__")
    imports = [node for node in ast.walk(ast.parse(inspect.getsource(module))) if isinstance(node, ast.alias)]
    # A name that loads on first use is imported only for type checkers, and is not among the variables until then.
    for node in (node for node in imports if node.asname == node.name):
        getattr(module, node.name)
    borrowed = set() if is_package else {node.asname or node.name for node in imports if node.asname != node.name}

    def is_offered(value: Any) -> bool:
        if isinstance(value, ModuleType):
            return is_package and value.__name__.startswith("rushlight.")
        is_constant = type(value).__module__ == "builtins" and not callable(value)
        return is_constant or is_ours(value) or isinstance(value, OperatorTypes)

    candidates = (name for name in vars(module) if not name.startswith("_") and name not in borrowed)
    return sorted(name for name in candidates if is_offered(vars(module)[name]))


def members(kind: type, stop_at: set[int]) -> Iterator[tuple[str, Any]]:
    """The public ones that it has from classes of ours, apart from the bases in `stop_at` and theirs."""
    covered = {above for base in kind.__mro__[1:] if id(base) in stop_at for above in base.__mro__}
    names = {name for base in kind.__mro__ if is_ours(base) and base not in covered for name in vars(base)}
    for name in sorted(names):
        value = inspect.getattr_static(kind, name)
        if not name.startswith("_"):
            yield name, value
        elif name.endswith("__") and callable(value) and not AUTOMATIC.fullmatch(name):
            yield name, None


def offers() -> list[tuple[str, str, Any]]:
    """The module, name and value of all that modules offer. The shortest path to a thing comes first."""
    modules = sorted(public_modules(), key=lambda module: (module.__name__.count("."), module.__name__))
    return [(module.__name__, name, getattr(module, name)) for module in modules for name in public_names(module)]


def names(complete: bool) -> Iterator[tuple[str, str, str]]:
    """The module, name and parameters of everything. Unless `complete`, each thing is described only once."""
    offered = offers()
    classes = {id(value) for *_, value in offered if isinstance(value, type)}
    seen: set[int] = set()
    for module, name, value in offered:
        is_described = complete or id(value) not in seen
        seen.add(id(value))
        for signature in (is_described and signatures(value)) or [""]:
            yield module, name, signature
        if is_described and isinstance(value, type):
            for base in value.__mro__[1:] if complete else value.__bases__:
                if id(base) in classes or (base.__module__ == "builtins" and base is not object):
                    yield module, f"{name}<{base.__name__}", ""
            for member, attribute in members(value, set() if complete else classes):
                for signature in signatures(attribute, is_method=not isinstance(attribute, type)) or [""]:
                    yield module, f"{name}.{member}", signature


def operators() -> Iterator[tuple[str, str]]:
    """What C, C++ and Julia call by name, and what Python's functions and methods of those names take."""
    maps = Path("/proc/self/maps").read_text()
    library = ctypes.CDLL(re.findall(r"/.*/librushlight\.so$", maps, re.MULTILINE)[0])
    count, name, signature, doc = ctypes.c_int64(), ctypes.c_char_p(), ctypes.c_char_p(), ctypes.c_char_p()
    library.rl_operator_count(ctypes.byref(count))
    for index in range(count.value):
        library.rl_operator_at(ctypes.c_int64(index), *map(ctypes.byref, (name, signature, doc)))
        assert name.value and signature.value
        yield name.value.decode(), of_operator(signature.value.decode())


def commands(parser: argparse.ArgumentParser | None = None, path: str = "rushlight") -> Iterator[tuple[str, str, str]]:
    """Each command, with its flags and their choices, and as parameters what it demands."""
    demanded = []
    for action in (parser or _parser())._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, inner in action.choices.items():
                yield from commands(inner, f"{path} {name}")
            continue
        for flag in set(action.option_strings) - {"-h", "--help"}:
            yield from ((path, flag + choice, "") for choice in ["", *(f"={each}" for each in action.choices or ())])
        if action.required or not action.option_strings:
            demanded.append(action.dest + ("" if action.required else "=..."))
    yield path, "arguments", f"({', '.join(demanded)})"


@dataclass
class Parameters:
    positional: list[str]
    nameable: set[str]
    defaults: dict[str, str]
    takes_rest: bool
    takes_keywords: bool

    @staticmethod
    def parse(signature: str) -> Parameters:
        found = Parameters([], set(), {}, takes_rest=False, takes_keywords=False)
        is_keyword_only = False
        for part in split_at_commas(signature[1:-1]):
            name, has_default, default = part.partition("=")
            if name == "/":
                found.nameable.clear()
            elif name.startswith("**"):
                found.takes_keywords = True
            elif name.startswith("*"):
                is_keyword_only, found.takes_rest = True, name != "*"
            else:
                found.positional += [] if is_keyword_only else [name]
                found.nameable.add(name)
                found.defaults |= {name: default} if has_default else {}
        return found


def extends(old_signature: str, new_signature: str) -> bool:
    """Whether every call that fitted the old parameters fits the new ones, and means the same."""
    old, new = Parameters.parse(old_signature), Parameters.parse(new_signature)
    renamed = dict(zip(old.positional, new.positional, strict=False))
    known = {renamed.get(name, name) for name in (*old.positional, *old.nameable)}
    return (
        (len(new.positional) == len(old.positional) if old.takes_rest else len(new.positional) >= len(old.positional))
        and new.takes_rest >= old.takes_rest
        and new.takes_keywords >= old.takes_keywords
        and all(name in new.nameable and renamed.get(name, name) == name for name in old.nameable)
        and all(new.defaults.get(renamed.get(name, name)) == default for name, default in old.defaults.items())
        and all(name in known or name in new.defaults for name in (*new.positional, *new.nameable))
    )
