"""Finds the operators of this installation, and the cases of each."""

from __future__ import annotations

import difflib
import fnmatch
import functools
import re
from collections.abc import Iterator, Sequence
from typing import Any

import rushlight
from rushlight import _C
from rushlight._autoprof.case import Case
from rushlight._autoprof.table import TABLE
from rushlight._autoprof.trial import find
from rushlight._bench.sides import BenchmarkError

# An operator with several names is reported under the first of them.
NAMESPACES = (
    *("", "nn.functional.", "special.", "linalg.", "fft.", "Tensor."),
    *("nn.init.", "signal.windows.", "sparse.", "masked.", "vision.ops.", "metrics."),
)

# Names for another's operator that take the same arguments, and which neither a record nor a name gives away.
SYNONYMS = {
    "special.multigammaln": "mvlgamma",
    "affine_grid_generator": "nn.functional.affine_grid",
    "Tensor.clip_": "Tensor.clamp_",
    "inverse": "linalg.inv",
    "orgqr": "linalg.householder_product",
    "linalg.matmul": "matmul",
}


@functools.cache
def public_functions() -> dict[str, Any]:
    functions = {}
    for prefix in NAMESPACES:
        owner = find(rushlight, prefix[:-1]) if prefix else rushlight
        # What loads on first use is no operator, and is only listed once it has been used.
        for name in (name for name in dir(owner) if prefix or name not in rushlight._HOMES):
            value = None if name.startswith("_") else getattr(owner, name, None)
            # A dtype can be called once rushlight.numpy has been imported.
            if callable(value) and (not isinstance(value, type | rushlight.dtype) or prefix == "metrics."):
                functions[prefix + name] = value
    return functions


def _signatures(function: Any) -> list[str]:
    return [signature for signature, *_ in getattr(function, "_signatures", ())]


def _precedence(operator: str) -> tuple[bool, ...]:
    """Plain forms come before those in place, and records before aliases. In place, PyTorch may have only a method."""
    name, is_in_place = operator.rpartition(".")[2].removesuffix("_"), operator.endswith("_")
    is_alias = any(not text.startswith(f"{name}(") for text in _signatures(public_functions()[operator])[:1])
    return is_in_place, is_alias, is_in_place and not operator.startswith("Tensor.")


def _pointwise_arguments(function: Any) -> str | None:
    """Arguments for the required parameters, if the function has a pointwise record."""
    takes_only_integers = _C._pointwise_signatures()
    signature = next((text for text in _signatures(function) if text in takes_only_integers), None)
    if signature is None:
        return None
    tensors = ["i", "j"] if takes_only_integers[signature] else ["x", "y", "z"]
    numbers = {"int": "2", "bool": "True"}
    kinds = re.findall(r"(?:\(|, )(\w+)\S* \w+(?=[,)])", signature)
    return ", ".join(
        tensors[place % len(tensors)] if kind in ("Tensor", "Operand") else numbers.get(kind, "0.5")
        for place, kind in enumerate(kinds)
    )


def _sources(operator: str) -> Iterator[str]:
    """The operators of which this one may be another spelling, the likeliest first."""
    functions = public_functions()
    function, name = functions[operator], operator.rpartition(".")[2]
    if operator in SYNONYMS:
        yield SYNONYMS[operator]
    yield from (other for other, value in functions.items() if value is function)
    for signature in _signatures(function)[:1]:
        record = signature.partition("(")[0] + "_" * name.endswith("_")
        yield from (prefix + record for prefix in ("", "Tensor."))
    yield from (prefix + name for prefix in NAMESPACES[: NAMESPACES.index("Tensor.") + 1])


def _respelled(cases: list[Case], operator: str) -> list[Case]:
    respelled = [case._replace(operator=operator) for case in cases]
    # These two have their tensor second as functions, and first as methods.
    if operator.startswith(("Tensor.where", "Tensor.polygamma")) and not cases[0].operator.startswith("Tensor."):
        swap = functools.partial(re.sub, r"^(\w+), (\w+)", r"\2, \1")
        return [case._replace(arguments=swap(case.arguments)) for case in respelled]
    return respelled


@functools.cache
def catalogue() -> tuple[dict[str, list[Case]], dict[str, list[Case]]]:
    """The cases of each distinct operator, and those of the other spellings: aliases, and methods of functions."""
    functions = public_functions()
    distinct: dict[str, list[Case]] = {}
    others: dict[str, list[Case]] = {}
    for case in TABLE:
        distinct.setdefault(case.operator, []).append(case)
    for operator in sorted(functions, key=_precedence):
        if operator in distinct:
            continue
        known = distinct | others
        if source := next(filter(known.__contains__, _sources(operator)), None):
            others[operator] = _respelled(known[source], operator)
        elif operator.endswith("_") and operator[:-1] in known:
            distinct[operator] = _respelled(known[operator[:-1]][:1], operator)
        elif arguments := _pointwise_arguments(functions[operator]):
            distinct[operator] = [Case(operator, arguments)]
    return distinct, others


def without_cases() -> list[str]:
    """The public operator records that the table has yet to be told of."""
    distinct, others = catalogue()
    records = (name for name, function in public_functions().items() if _signatures(function))
    return [name for name in records if name not in distinct and name not in others]


def select(requests: Sequence[str]) -> list[Case]:
    """The cases of the operators with these names or shell patterns, or without any, of all."""
    distinct, others = catalogue()
    known = distinct | others
    operators = [] if requests else list(distinct)
    for request in requests:
        name = re.sub(r"^F\.", "nn.functional.", re.sub(r"^(torch|rushlight)\.", "", request))
        found = [name] if name in known else fnmatch.filter(distinct, name) or fnmatch.filter(distinct, f"*.{name}")
        found = found or fnmatch.filter(others, f"*.{name}")
        if not found:
            close = difflib.get_close_matches(name, known, 3)
            hint = f"Did you mean {' or '.join(close)}?" if close else "`rushlight autoprof --list` shows the names."
            raise BenchmarkError(f"there is no operator {request!r}. {hint}")
        operators += found
    return [case for operator in dict.fromkeys(operators) for case in known[operator]]
