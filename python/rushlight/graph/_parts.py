"""What a back end sees of a graph."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from rushlight import _C
from rushlight._C import Tensor


@dataclasses.dataclass(frozen=True, eq=False)
class Value:
    """A tensor that steps take or give. Within one part, one object stands for one tensor."""

    name: str
    dtype: _C.dtype
    device: _C.device
    #: With None for a size that may differ between calls.
    shape: tuple[int | None, ...]
    #: The tensor itself, for a weight or a constant.
    constant: Tensor | None = dataclasses.field(repr=False)


@dataclasses.dataclass(frozen=True, eq=False)
class Step:
    """One call of an operator, which writes to nothing."""

    operator: str
    #: By the names of the parameters. A number that follows a dynamic axis is a `Value` without dimensions.
    arguments: Mapping[str, Any]
    results: tuple[Value | None, ...]
    #: The path of the module that made the call.
    scope: str
    _part: Part = dataclasses.field(repr=False)


class Part:
    """Steps in an order in which they can run. `inputs` come from the rest of the graph, and `outputs` go to it."""

    def __init__(self, graph: _C._Graph, weights: Sequence[Tensor]) -> None:
        self._graph, self._weights = graph, [weight.detach() for weight in weights]
        by_name = dict(zip(graph.weight_names(), self._weights, strict=True))

        def describe(name: str, dtype: _C.dtype, device: _C.device, shape: Any, constant: Tensor | None) -> Value:
            return Value(name, dtype, device, shape, by_name.get(name, constant))

        inputs, steps, outputs = _C._contents_of_part(graph, describe)
        self.inputs: tuple[Value, ...] = inputs[: len(inputs) - len(weights)]
        self.steps = tuple(Step(name, arguments, results, scope, self) for name, arguments, results, scope in steps)
        self.outputs: tuple[Value, ...] = outputs

    def __call__(self, *inputs: Tensor) -> list[Tensor]:
        """Computes the outputs with Rushlight's own kernels, for a back end to compare with or fall back on."""
        return self._graph.run([*inputs, *self._weights])

    def __str__(self) -> str:
        return self._graph.text()
