"""A captured module whose graph and weights were made from another's, or read from a file."""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import cast

from rushlight import _C
from rushlight._C import Tensor
from rushlight.graph._captured import CapturedModule
from rushlight.graph._nesting import CallForm, Nesting
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter


def assemble(
    graph: _C._Graph, weights: Sequence[Tensor], inputs: CallForm, outputs: Nesting, parameters: Container[str] = ()
) -> CapturedModule:
    """The weights that `parameters` names can be trained, and the others are buffers."""
    module = CapturedModule.__new__(CapturedModule)
    Module.__init__(module)
    module._graph, module._inputs, module._outputs = graph, inputs, outputs
    module._contiguous, module._functions, module._captured_mode = graph.contiguous_inputs(), [], False
    for name, weight in zip(graph.weight_names(), weights, strict=True):
        *path, leaf = name.split(".")
        holder: Module = module
        for part in path:
            holder = cast("Module", holder._modules.setdefault(part, Module()))
        if name in parameters:
            holder._parameters[leaf] = Parameter(weight)
        else:
            holder._buffers[leaf] = weight
        _C._mark_weight(holder._parameters.get(leaf, weight))
    return module.eval()
