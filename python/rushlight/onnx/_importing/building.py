"""Makes the graph that runs, for one mode, device and choice of dtypes."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import rushlight
from rushlight import _C
from rushlight._C import Tensor
from rushlight.onnx._importing.description import Graph, Model, Node, ValueType

Conversions = Mapping[_C.dtype, _C.dtype]


def dtype_of(described: ValueType, conversions: Conversions) -> _C.dtype:
    dtype = _C._onnx_dtype(described.element) or _C.bool
    return dtype if _C._onnx_is_narrow(described.element) else conversions.get(dtype, dtype)


def make_node(
    node: Node,
    types: Mapping[str, ValueType],
    graphs: Mapping[str, Any],
    numbers: Mapping[str, Tensor],
    conversions: Conversions,
) -> _C._OnnxNode:
    made = _C._OnnxNode(node.op, node.name, node.version, {**node.attributes, **graphs})
    for name in node.inputs:
        made.add_input(types[name].element if name else 0, numbers.get(name))
    passes = node.graphs["body"].outputs[-len(node.outputs) :] if "body" in node.graphs else None
    for index, name in enumerate(node.outputs):
        described = types[name] if name else ValueType()
        shape = types[passes[index]].shape or () if passes else ()
        empty_shape = [0, *(size if isinstance(size, int) else 0 for size in shape)]
        made.add_output(described.element, dtype_of(described, conversions), described.is_optional, empty_shape)
    return made


@dataclass
class Variant:
    model: Model
    state: Collection[str]  # the parameters and buffers that the graph takes after its inputs
    overridden: Collection[str]  # the initializers that the caller gives, which come last
    is_training: bool
    device: _C.device
    conversions: Conversions

    def build(self) -> _C._OnnxGraph:
        self.constants = {name: self._converted(name) for name in self.model.tensors if name not in self.overridden}
        self.numbers = {
            name: self.model.tensors[name] for name, tensor in self.constants.items() if tensor.numel() == 1
        }
        return self._graph(self.model.graph, [*self.state, *self.overridden])

    def _converted(self, name: str) -> Tensor:
        tensor = self.model.tensors[name]
        if name in self.model.on_host:
            return tensor
        dtype = dtype_of(self.model.types[name], self.conversions)
        if dtype is not tensor.dtype and dtype.is_floating_point:
            # A mask's "very negative" number must stay finite, as it is multiplied by zeros.
            limit = min(rushlight.finfo(dtype).max, rushlight.finfo(tensor.dtype).max)
            tensor = tensor.where(tensor.isinf(), tensor.clamp(-limit, limit))
        return tensor.to(self.device, dtype)

    def _free_names(self, graph: Graph) -> list[str]:
        """What the graph reads, but neither takes nor makes."""
        read = [*(name for node in graph.nodes for name in (*node.inputs, *self._captured(node))), *graph.outputs]
        own = {"", *graph.inputs, *(name for node in graph.nodes for name in node.outputs)}
        return [name for name in dict.fromkeys(read) if name not in own]

    def _captured(self, node: Node) -> list[str]:
        names = dict.fromkeys(name for graph in node.graphs.values() for name in self._free_names(graph))
        return [name for name in names if name not in self.constants]

    def _graph(self, graph: Graph, further_inputs: list[str]) -> _C._OnnxGraph:
        builder = _C._OnnxBuilder()
        for name in (*graph.inputs, *further_inputs):
            builder.add_input(name)
        for name in self._free_names(graph):
            if name in self.constants:
                builder.add_constant(name, self.constants[name])
        for node in graph.nodes:
            captured = self._captured(node)
            graphs = {name: self._graph(body, captured) for name, body in node.graphs.items()}
            made = make_node(node, self.model.types, graphs, self.numbers, {} if node.is_on_host else self.conversions)
            made.captured = len(captured)
            made.is_on_host = node.is_on_host
            made.is_training = self.is_training and node.trains
            made.updates_statistics = node.trains and all(name in self.state for name in node.inputs[3:])
            if not node.is_on_host:
                made.place_on(self.device)
            builder.add_node(made, [*node.inputs, *captured], node.outputs)
        return builder.finish(graph.outputs)
