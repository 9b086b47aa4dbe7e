"""A captured module as one safetensors file. The graph is C++'s to write; how Python calls it is described here."""

from __future__ import annotations

import ast
import json
from collections.abc import Iterator, Mapping
from typing import Any

from rushlight import _C
from rushlight.graph._captured import CapturedModule
from rushlight.graph._nesting import CallForm, Nesting
from rushlight.graph._standalone import assemble
from rushlight.serialization import _sink, _source
from rushlight.utils import _pytree


def _literal(value: object) -> str:
    try:
        if repr(ast.literal_eval(repr(value))) == repr(value):
            return repr(value)
    except (SyntaxError, ValueError):
        pass
    raise TypeError(f"a saved graph cannot have {value!r} among its arguments or results. Bind it in a function first.")


def _describe(nesting: Nesting) -> Any:
    """Containers of other classes become tuples or dicts, as loading imports nothing."""

    def walk(spec: _pytree.TreeSpec, places: Iterator[int]) -> Any:
        if spec.is_leaf():
            place = next(places)
            return {"value": _literal(nesting.fixed[place])} if place in nesting.fixed else "tensor"
        children = [walk(child, places) for child in spec.children_specs]
        if isinstance(spec.type, type) and issubclass(spec.type, Mapping):
            keys = spec.unflatten([None] * spec.num_leaves) if len(spec.context) != len(children) else spec.context
            return {"dict": [[_literal(key), child] for key, child in zip(keys, children, strict=True)]}
        return {"list" if spec.type is list else "tuple": children}

    return walk(nesting.spec, iter(range(len(nesting.paths))))


def _rebuild(description: Any) -> Any:
    if description == "tensor":
        return _C.ops.empty(0)
    ((kind, content),) = description.items()
    if kind == "value":
        return ast.literal_eval(content)
    if kind == "dict":
        return {ast.literal_eval(key): _rebuild(child) for key, child in content}
    return {"list": list, "tuple": tuple}[kind](map(_rebuild, content))


def save(module: CapturedModule, f: _source.File) -> None:
    """Writes a captured or quantized module, with its present weights, to a path or a binary file."""
    if not isinstance(module, CapturedModule):
        raise TypeError(
            f"expected a module that graph.capture or quantize made, but got {type(module).__name__}. "
            "Capture it first, or save its state dict."
        )
    trainable = [name for name, weight in module.named_parameters() if weight.requires_grad and not module._functions]
    interface = {
        "positional": module._inputs._positional,
        "inputs": _describe(module._inputs.nesting),
        "outputs": _describe(module._outputs),
        "parameters": trainable,
    }
    with _sink.created(f) as sink:
        _C._write_graph(module._graph, module._weights(), json.dumps(interface), sink.write)


def load(f: _source.File) -> CapturedModule:
    """The module that `save` wrote. It needs none of the model's code."""
    with _source.opened(f) as source, _source.parsing():
        graph, weights, text = _C._read_graph(source)
    try:
        interface = json.loads(text)
        inputs = CallForm(lambda **_: None, (), _rebuild(interface["inputs"]))
        inputs._positional = [str(name) for name in interface["positional"]]
        outputs, parameters = Nesting(_rebuild(interface["outputs"]), "results"), set(interface["parameters"])
        if (len(inputs.nesting.names()), len(outputs.names())) != (len(graph.input_names()), graph.output_count()):
            raise ValueError("it has another number of tensors than the graph")
    except (AttributeError, KeyError, RecursionError, SyntaxError, TypeError, ValueError) as error:
        raise RuntimeError(f"the file's description of its arguments and results is damaged: {error}") from None
    return assemble(graph, weights, inputs, outputs, parameters)
