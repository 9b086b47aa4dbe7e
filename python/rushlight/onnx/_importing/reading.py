"""Checks a ModelProto and describes it. All that is unsupported is collected, and raised at the end."""

from __future__ import annotations

import graphlib
import math
from collections import ChainMap, Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rushlight import _C
from rushlight.onnx._importing import building, control, schemas, tensors
from rushlight.onnx._importing.description import SMALL, Graph, Model, Node, ValueType
from rushlight.onnx._package import onnx

# isort: split
# Last, because it comes with onnx, and the import above explains that package's absence.
from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]

_Attribute = onnx.AttributeProto


class _Blamed(ValueError):
    """An error that names its node already."""


@dataclass(frozen=True)
class _Scope:
    names: ChainMap[str, str]  # from the file's names to the unique ones
    opsets: dict[str, int]
    calls: tuple[tuple[str, str, str], ...] = ()  # the functions that are being inlined

    def find(self, name: str) -> str:
        if name and name not in self.names:
            raise ValueError(f"nothing defines the value {name!r}")
        return name and self.names[name]

    def bind(self, name: str, value: str) -> None:
        _check_text(name)
        if name in self.names.maps[0]:
            raise ValueError(f"the value {name!r} is defined twice")
        if name:
            self.names[name] = value


def _check_text(*names: str | bytes) -> None:
    """The parser hands over bytes where a name is damaged."""
    for name in names:
        if not isinstance(name, str):
            raise ValueError(f"the name {name!r} is not UTF-8")


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _graphs_of(node: Any) -> list[Any]:
    return [attribute.g for attribute in node.attribute if attribute.type == _Attribute.GRAPH]


def _names_used(node: Any) -> Iterator[str]:
    yield from node.input
    for graph in _graphs_of(node):
        own = {name for inner in graph.node for name in inner.output}
        own.update(value.name for value in [*graph.input, *graph.initializer])
        used = [*(name for inner in graph.node for name in _names_used(inner)), *(value.name for value in graph.output)]
        yield from (name for name in used if name not in own)


def _in_order(nodes: Sequence[Any]) -> Iterable[Any]:
    """The standard wants each node after those that it reads, but not every tool sees to that."""
    makers = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    needs = {index: [makers[name] for name in _names_used(node) if name in makers] for index, node in enumerate(nodes)}
    if all(maker < index for index, earlier in needs.items() for maker in earlier):
        return nodes
    try:
        return [nodes[index] for index in graphlib.TopologicalSorter(needs).static_order()]
    except graphlib.CycleError as error:
        raise ValueError(f"the value {nodes[error.args[1][0]].output[0]!r} depends on itself") from None


def _bind_attributes(nodes: Iterable[Any], given: dict[str, Any]) -> None:
    """Puts a call's attributes where a function's nodes refer to them."""
    for node in nodes:
        for index, attribute in reversed(list(enumerate(node.attribute))):
            if not attribute.ref_attr_name:
                _bind_attributes(attribute.g.node, given)
            elif attribute.ref_attr_name in given:
                name = attribute.name
                attribute.CopyFrom(given[attribute.ref_attr_name])
                attribute.name = name
            else:
                del node.attribute[index]


def _constant_of(node: Any) -> Any:
    if len(node.attribute) != 1 or len(node.output) != 1:
        raise ValueError("it must have one attribute and one output")
    [attribute] = node.attribute
    value = onnx.helper.get_attribute_value(attribute)
    if attribute.type in (_Attribute.TENSOR, _Attribute.SPARSE_TENSOR):
        return value
    kinds = {"float": onnx.TensorProto.FLOAT, "int": onnx.TensorProto.INT64, "string": onnx.TensorProto.STRING}
    kind = kinds.get(attribute.name.removeprefix("value_").removesuffix("s"))
    if kind is None:
        raise ValueError(f"its attribute {attribute.name} holds no tensor")
    is_list = isinstance(value, list)
    return onnx.helper.make_tensor("", kind, [len(value)] if is_list else [], value if is_list else [value])


class _Reader:
    def __init__(self, proto: Any, source: Path | None) -> None:
        self.source = source
        self.functions = {(_domain(f.domain), f.name, f.overload): f for f in proto.functions}
        self.model = Model(Graph([], [], []), [value.name for value in proto.graph.output])
        self.small: dict[str, Any] = {}  # the constants that inference may look at
        self.uses: Counter[str] = Counter()
        self.unsupported: dict[str, None] = {}

    def opsets(self, imports: Iterable[Any]) -> dict[str, int]:
        opsets = {_domain(entry.domain): int(entry.version) for entry in imports}
        known, installed = _C._onnx_newest_opset(), onnx.defs.onnx_opset_version()
        if opsets.get("", 0) > min(known, installed):
            who = "Rushlight" if known <= installed else "the installed onnx package"
            self.unsupported[f"opset {opsets['']}, as {who} knows those up to {min(known, installed)}"] = None
        return opsets

    def supported(self, proto: Any) -> ValueType:
        try:
            return schemas.describe(proto)
        except NotImplementedError as error:
            self.unsupported[str(error)] = None
            return ValueType()

    def define(self, scope: _Scope, name: str, described: ValueType) -> str:
        if not name:
            return ""
        if described.element and _C._onnx_dtype(described.element) is None:
            self.unsupported[f"the element type {schemas.type_name(described.element)}"] = None
            described = ValueType()
        unique = name
        while unique in self.model.types:
            self.uses[name] += 1
            unique = f"{name}_{self.uses[name]}"
        self.model.types[unique] = described
        scope.bind(name, unique)
        return unique

    def store(self, scope: _Scope, name: str, proto: Any) -> str:
        if not name or not tensors.element_type_of(proto):
            raise ValueError(f"the tensor {name!r} lacks a name or an element type")
        unique = self.define(scope, name, ValueType(tensors.element_type_of(proto), tuple(proto.dims)))
        if self.model.types[unique].element:
            self.model.tensors[unique] = tensors.read_tensor(proto, name, self.source)
            if isinstance(proto, onnx.TensorProto) and math.prod(proto.dims) <= SMALL and not proto.external_data:
                self.small[unique] = proto
        return unique

    def graph(self, proto: Any, outer: _Scope, given: list[ValueType] | None) -> Graph:
        """`given` has the types of a subgraph's inputs, and is None for the main graph."""
        scope = replace(outer, names=outer.names.new_child())
        stored = [(t.name, t) for t in proto.initializer] + [(t.values.name, t) for t in proto.sparse_initializer]
        for name, tensor in stored:
            self.store(scope, name, tensor)
        values = [value for value in proto.input if value.name not in scope.names.maps[0]]
        declared = [self.supported(value.type) for value in values]
        if given is None:
            self.model.overridable = {v.name: self.supported(v.type) for v in proto.input if v.name in scope.names}
            for value, described in zip(values, declared, strict=True):
                if not value.name or not (described.element or self.unsupported):
                    raise ValueError(f"the input {value.name!r} lacks a name or a type")
        else:
            declared = control.body_input_types(declared, given)
        inputs = [self.define(scope, value.name, described) for value, described in zip(values, declared, strict=True)]
        nodes = self.nodes(proto.node, scope)
        return Graph(inputs, nodes, [self.output(scope, value) for value in proto.output])

    def output(self, scope: _Scope, value: Any) -> str:
        if not (name := scope.find(value.name)):
            raise ValueError("a graph's output has no name")
        found, declared = self.model.types[name], self.supported(value.type)
        if found.element and declared.element not in (0, found.element):
            raise ValueError(
                f"the output {value.name!r} is declared as {schemas.type_name(declared.element)}, "
                f"but is {schemas.type_name(found.element)}"
            )
        if found.shape is None:
            self.model.types[name] = replace(found, shape=declared.shape)
        return name

    def nodes(self, protos: Sequence[Any], scope: _Scope) -> list[Node]:
        nodes: list[Node] = []
        for proto in _in_order(protos):
            try:
                nodes += self.node(proto, scope)
            except NotImplementedError as error:
                self.unsupported[str(error)] = None
                for graph in _graphs_of(proto):
                    self.graph(graph, scope, [ValueType()] * len(graph.input))
                self.leave_unknown(proto, scope)
            except _Blamed:
                raise
            except ValueError as error:
                label = proto.name or next(iter(proto.output), "")
                raise _Blamed(f"the {proto.op_type} node {label!r} is malformed: {error}") from None
        return nodes

    def leave_unknown(self, proto: Any, scope: _Scope) -> None:
        for name in proto.output:
            if name not in scope.names.maps[0]:
                self.define(scope, name, ValueType())

    def node(self, proto: Any, scope: _Scope) -> list[Node]:
        _check_text(proto.domain, proto.op_type, proto.name, *proto.output, *(each.name for each in proto.attribute))
        domain, op = _domain(proto.domain), proto.op_type
        inputs = [scope.find(name) for name in proto.input]
        if (key := (domain, op, proto.overload)) in self.functions:
            function = onnx.FunctionProto()
            function.CopyFrom(self.functions[key])
            return self.inline(function, proto, inputs, {a.name: a for a in function.attribute_proto}, scope)
        if not domain and "" not in scope.opsets:
            raise ValueError("the model imports no opset for it")
        schema = schemas.find_schema(domain, op, min(scope.opsets.get(domain, 0), 2**31 - 1))
        has_rule = not domain and (op == "Constant" or _C._onnx_roles(op) is not None)
        if schema is None or not (has_rule or schema.is_function):
            where = f" in opset {scope.opsets['']}" if has_rule else ""
            raise NotImplementedError(f"the operator {domain}{domain and '.'}{op}{where}")
        if op == "Constant":
            name = self.store(scope, next(iter(proto.output), ""), _constant_of(proto))
            self.model.literals[name] = bool(scope.calls)
            return []
        if any(formal and not name for formal, name in zip(proto.input, inputs, strict=True)):
            # It reads an input that the function's caller left out.
            original, proto = proto, onnx.NodeProto()
            proto.CopyFrom(original)
            proto.input[:] = [name and formal for formal, name in zip(original.input, inputs, strict=True)]
        schema.check_form(proto)
        types = [self.model.types[name] if name else ValueType() for name in inputs]
        is_typed = all(described.element for name, described in zip(inputs, types, strict=True) if name)
        found = [ValueType()] * len(proto.output)
        if is_typed and not _graphs_of(proto) and op not in control.OPERATORS:
            named = {formal: described for formal, described in zip(proto.input, types, strict=True) if formal}
            known = {formal: self.small[n] for formal, n in zip(proto.input, inputs, strict=True) if n in self.small}
            found = schema.output_types(proto, named, known)
        if not has_rule:
            if is_typed:
                return self.inline(schema.body(proto, types), proto, inputs, schema.defaults, scope)
            self.leave_unknown(proto, scope)
            return []

        label = proto.name or next((name for name in proto.output if name), "")
        node = Node(op, label, schema.version, inputs, [], self.attributes(proto, schema))
        if op in control.OPERATORS:
            bodies = {attribute.name: attribute.g for attribute in proto.attribute if attribute.HasField("g")}
            for name, given in control.graph_inputs(node, types, bodies).items():
                node.graphs[name] = self.graph(bodies[name], scope, given)
            found = control.output_types(node, self.model.types, len(proto.output))
        node.outputs = [
            self.define(scope, name, described) for name, described in zip(proto.output, found, strict=True)
        ]
        try:
            building.make_node(node, self.model.types, {}, {}, {}).check()
        except NotImplementedError as error:
            self.unsupported[str(error)] = None
        return [node]

    def attributes(self, proto: Any, schema: schemas.Schema) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for name, attribute in (schema.defaults | {attribute.name: attribute for attribute in proto.attribute}).items():
            if attribute.type == _Attribute.TENSOR and _C._onnx_dtype(attribute.t.data_type) is not None:
                found[name] = tensors.read_tensor(attribute.t, name, self.source)
                if found[name].numel() != 1:
                    raise ValueError(f"its {name} must have one element, but has the shape {list(attribute.t.dims)}")
            elif attribute.type in (_Attribute.STRING, _Attribute.STRINGS):
                found[name] = [text.decode(errors="replace") for text in attribute.strings or [attribute.s]]
            elif attribute.type in (_Attribute.INT, _Attribute.FLOAT):
                found[name] = [attribute.i if attribute.type == _Attribute.INT else attribute.f]
            elif numbers := [*attribute.ints, *attribute.floats]:
                found[name] = numbers
        return found

    def inline(
        self, function: Any, call: Any, inputs: list[str], defaults: dict[str, Any], outer: _Scope
    ) -> list[Node]:
        key = (call.domain, call.op_type, call.overload)
        if key in outer.calls and not _graphs_of(call):
            raise ValueError("the function calls itself")
        if len(inputs) > len(function.input) or len(call.output) > len(function.output):
            raise ValueError(f"the function has {len(function.input)} inputs and {len(function.output)} outputs")
        # A graph among the attributes may name the caller's values.
        names = outer.names.new_child() if _graphs_of(call) else ChainMap[str, str]()
        scope = _Scope(names, outer.opsets | self.opsets(function.opset_import), (*outer.calls, key))
        for index, formal in enumerate(function.input):
            scope.bind(formal, inputs[index] if index < len(inputs) else "")
        _bind_attributes(function.node, defaults | {attribute.name: attribute for attribute in call.attribute})
        nodes = self.nodes(function.node, scope)
        for formal, name in zip(function.output, call.output, strict=False):
            if name:
                outer.bind(name, scope.find(formal))
        for node in nodes:
            node.name = f"{call.name or call.op_type}/{node.name}"
        return nodes


def parse(data: bytes, source: Path | None) -> Any:
    try:
        return onnx.ModelProto.FromString(data)
    except DecodeError as error:
        raise ValueError(
            f"{repr(str(source)) if source else 'this'} is no ONNX model, or is damaged: {error}"
        ) from None


def read_model(proto: Any, source: Path | None) -> Model:
    if not proto.HasField("graph"):
        raise ValueError("this is no ONNX model: it has no graph")
    reader = _Reader(proto, source)
    # The first two versions of the format had no opsets.
    opsets = ({"": 1} if proto.ir_version < 3 else {}) | reader.opsets(proto.opset_import)
    try:
        reader.model.graph = reader.graph(proto.graph, _Scope(ChainMap(), opsets), None)
    except RecursionError:
        raise ValueError("the model's functions or graphs are nested without end") from None
    except ValueError as error:
        # What seems malformed may only be too new.
        if not any(reason.startswith("opset") for reason in reader.unsupported):
            raise ValueError(str(error)) from None
    if reader.unsupported:
        raise NotImplementedError(
            "\n- ".join(["the model needs what Rushlight does not support:", *reader.unsupported])
        )
    return reader.model
