"""The types that go into and come out of the graphs of If, Loop and Scan."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from rushlight.onnx._importing.description import Node, ValueType
from rushlight.onnx._importing.schemas import type_name

OPERATORS = ("If", "Loop", "Scan")

_COUNT = ValueType(7, ())
_CONDITION = ValueType(9)


def _name(described: ValueType) -> str:
    return "optional " * described.is_optional + "sequence of " * described.is_sequence + type_name(described.element)


def _expect(given: ValueType, wanted: ValueType, what: str) -> None:
    """An element may stand for an optional. An unknown type passes, as the model is refused anyway."""
    fits = (given.element, given.is_sequence) == (wanted.element, wanted.is_sequence)
    if given.element and wanted.element and not (fits and given.is_optional <= wanted.is_optional):
        raise ValueError(f"{what} must be {_name(wanted)}, but is {_name(given)}")


def _state_count(node: Node) -> int:
    if node.op == "Loop":
        return len(node.inputs) - 2
    states = len(node.inputs) - (node.version < 9)
    scanned = node.attributes.get("num_scan_inputs", [0])[0]
    if not isinstance(scanned, int) or not 0 < scanned <= states:
        raise ValueError(f"num_scan_inputs is {scanned}, and there are {states} inputs")
    return states - scanned


def graph_inputs(node: Node, types: list[ValueType], present: Collection[str]) -> dict[str, list[ValueType]]:
    """For each of the node's graphs, its inputs' types. Shapes are left out, as they may change from pass to pass."""
    types = [replace(described, shape=None) for described in types]
    wanted: dict[str, list[ValueType]]
    if node.op == "If":
        _expect(types[0], _CONDITION, "the condition")
        wanted = {"then_branch": [], "else_branch": []}
    elif node.op == "Loop":
        _expect(types[0], _COUNT, "the trip count")
        _expect(types[1], _CONDITION, "the condition")
        wanted = {"body": [_COUNT, _CONDITION, *types[2:]]}
    else:
        _state_count(node)
        for described in types:
            _expect(described, ValueType(described.element), "each input")
        wanted = {"body": types[node.version < 9 :]}
    for name in wanted:
        if name not in present:
            raise ValueError(f"it has no {name}")
    return wanted


def body_input_types(declared: list[ValueType], given: list[ValueType]) -> list[ValueType]:
    if len(declared) != len(given):
        raise ValueError(f"its graph takes {len(declared)} inputs, but is given {len(given)}")
    for index, (wanted, actual) in enumerate(zip(declared, given, strict=True)):
        _expect(actual, wanted, f"input {index} of its graph")
    return [wanted if wanted.element else actual for wanted, actual in zip(declared, given, strict=True)]


def output_types(node: Node, types: dict[str, ValueType], count: int) -> list[ValueType]:
    results = {name: [types[value] for value in graph.outputs] for name, graph in node.graphs.items()}
    skipped = int(node.op == "Loop")
    for name, found in results.items():
        if len(found) - skipped != count:
            raise ValueError(f"it has {count} outputs, but its {name} gives {len(found) - skipped}")
    if node.op == "If":
        merged = []
        for first, second in zip(*results.values(), strict=True):
            shape = first.shape if first.shape == second.shape else None
            merged.append(replace(first, shape=shape, is_optional=first.is_optional or second.is_optional))
            _expect(second, merged[-1], "an output of else_branch")
        return merged

    states = _state_count(node)
    if count < states:
        raise ValueError(f"it carries {states} values, but has {count} outputs")
    if skipped:
        _expect(results["body"][0], _CONDITION, "its body's condition")
    found = results["body"][skipped:]
    for name, described in zip(node.graphs["body"].inputs[2 * skipped :], found[:states], strict=False):
        _expect(described, types[name], "a value that its body carries on")
    for described in found[states:]:
        _expect(described, ValueType(described.element), "a value that it collects")
    return [
        *(replace(described, shape=None) for described in found[:states]),
        *(ValueType(described.element) for described in found[states:]),
    ]
