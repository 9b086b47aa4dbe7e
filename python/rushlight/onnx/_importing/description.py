"""A model as plain data, which can be copied and pickled. Functions are inlined, and each value's name is unique."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from rushlight._C import Tensor

# No shape, nor any list with a pair of numbers for each dimension, has more elements in practice.
SMALL = 64


@dataclass(frozen=True)
class ValueType:
    element: int = 0  # ONNX's number for the element type, or 0 if it is unknown
    shape: tuple[int | str, ...] | None = None  # a string names a size that may vary
    is_sequence: bool = False
    is_optional: bool = False


@dataclass
class Node:
    op: str
    name: str
    version: int
    inputs: list[str]  # "" for one that is left out
    outputs: list[str]
    attributes: dict[str, Any]
    graphs: dict[str, Graph] = field(default_factory=dict)
    is_on_host: bool = False
    trains: bool = False  # whether train() makes it drop elements, or use the batch's statistics


@dataclass
class Graph:
    inputs: list[str]
    nodes: list[Node]
    outputs: list[str]

    def walk(self) -> Iterator[Node]:
        """Every node, each after those in its own graphs."""
        for node in self.nodes:
            for graph in node.graphs.values():
                yield from graph.walk()
            yield node


@dataclass
class Model:
    graph: Graph
    output_names: list[str]
    types: dict[str, ValueType] = field(default_factory=dict)
    tensors: dict[str, Tensor] = field(default_factory=dict)  # the initializers and Constant nodes of all graphs
    literals: dict[str, bool] = field(default_factory=dict)  # the Constant nodes, and whether each is in a function
    overridable: dict[str, ValueType] = field(default_factory=dict)  # the initializers that are inputs too
    on_host: set[str] = field(default_factory=set)  # the values that shapes and settings are computed from
