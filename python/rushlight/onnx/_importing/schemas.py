"""What the standard says of a node: its attributes' defaults, its outputs' types, and its body if it is a function."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

from rushlight.onnx._importing.description import ValueType
from rushlight.onnx._package import onnx

_FAILURES = (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, RuntimeError, IndexError, ValueError)


def describe(proto: Any) -> ValueType:
    """Raises NotImplementedError for a type that has no description. None is an unknown type."""
    kinds = []
    while (kind := None if proto is None else proto.WhichOneof("value")) in ("optional_type", "sequence_type"):
        kinds.append(kind)
        proto = getattr(proto, kind).elem_type
    if kind is None:
        return ValueType()
    if kind != "tensor_type" or kinds not in (
        [],
        ["optional_type"],
        ["sequence_type"],
        ["optional_type", "sequence_type"],
    ):
        raise NotImplementedError("the type " + " of ".join(part.removesuffix("_type") for part in [*kinds, kind]))
    tensor = proto.tensor_type
    sizes = (
        d.dim_value if d.HasField("dim_value") and d.dim_value >= 0 else d.dim_param or "?" for d in tensor.shape.dim
    )
    shape = tuple(sizes) if tensor.HasField("shape") else None
    return ValueType(tensor.elem_type, shape, "sequence_type" in kinds, "optional_type" in kinds)


@functools.lru_cache(maxsize=1024)
def _as_proto(described: ValueType) -> Any:
    proto = onnx.helper.make_tensor_type_proto(
        described.element, described.shape and [size if isinstance(size, int) else None for size in described.shape]
    )
    if described.is_sequence:
        proto = onnx.helper.make_sequence_type_proto(proto)
    return onnx.helper.make_optional_type_proto(proto) if described.is_optional else proto


def type_name(element: int) -> str:
    names: dict[int, str] = {number: name.lower() for name, number in onnx.TensorProto.DataType.items()}
    return names.get(element, f"number {element}")


@dataclass(frozen=True)
class Schema:
    standard: Any
    defaults: dict[str, Any]
    opset: int

    @property
    def version(self) -> int:
        return int(self.standard.since_version)

    def check_form(self, node: Any) -> None:
        """The little that must hold even of a node whose outputs cannot be inferred."""
        standard = self.standard
        for what, names, least, most in (
            ("inputs", node.input, standard.min_input, standard.max_input),
            ("outputs", node.output, standard.min_output, standard.max_output),
        ):
            if not least <= len(names) <= most:
                limit = f"at least {least}" if len(names) < least else f"at most {most}"
                raise ValueError(f"it has {len(names)} {what}, but needs {limit}")
        if "" in node.input:
            formals = standard.inputs
            for index, name in enumerate(node.input):
                formal = formals[min(index, len(formals) - 1)]
                if not name and formal.option != onnx.defs.OpSchema.FormalParameterOption.Optional:
                    raise ValueError(f"its input {formal.name} is missing")

    def _inferred(self, node: Any, types: dict[str, ValueType], known: dict[str, Any]) -> dict[str, Any]:
        if self.standard.deprecated:
            return {}
        imports = [onnx.helper.make_opsetid(self.standard.domain, self.opset)]
        protos = {name: _as_proto(described) for name, described in types.items()}
        return dict(onnx.shape_inference.infer_node_outputs(self.standard, node, protos, known, opset_imports=imports))

    def output_types(self, node: Any, types: dict[str, ValueType], known: dict[str, Any]) -> list[ValueType]:
        """Also checks the node. `types` has each of its inputs, and `known` those that are small constants."""
        try:
            inferred = self._inferred(node, types, known)
        except _FAILURES:
            # Shapes are checked as the model runs. Inference is sometimes wrong about them, and a branch may never run.
            shapeless = {name: ValueType(t.element, None, t.is_sequence, t.is_optional) for name, t in types.items()}
            try:
                inferred = self._inferred(node, shapeless, {})
            except _FAILURES as error:
                raise ValueError(str(error)) from None
        found = [describe(inferred.get(name)) for name in node.output]
        return [
            described if described.element or not name else self._constrained(node, index, types)
            for index, (name, described) in enumerate(zip(node.output, found, strict=True))
        ]

    def _constrained(self, node: Any, output: int, types: dict[str, ValueType]) -> ValueType:
        """The type of an output of an old operator, for which the standard has no inference."""
        formals = self.standard.outputs
        variable = formals[min(output, len(formals) - 1)].type_str
        for formal, name in zip(self.standard.inputs, node.input, strict=False):
            if name and formal.type_str == variable:
                return ValueType(types[name].element)
        target = next((attribute.s.decode() for attribute in node.attribute if attribute.name == "to"), None)
        if target is not None:
            return ValueType(onnx.TensorProto.DataType.Value(target))
        [allowed, *others] = formals[min(output, len(formals) - 1)].types
        if others:
            raise ValueError(f"the type of its output {node.output[output]!r} cannot be told")
        return ValueType(onnx.TensorProto.DataType.Value(allowed.removeprefix("tensor(").removesuffix(")").upper()))

    @property
    def is_function(self) -> bool:
        return bool(self.standard.has_function or self.standard.has_context_dependent_function)

    def body(self, node: Any, types: list[ValueType]) -> Any:
        standard = self.standard
        depends = standard.has_context_dependent_function
        offered = standard.context_dependent_function_opset_versions if depends else standard.function_opset_versions
        version = max((version for version in offered if version <= self.opset), default=min(offered))
        if depends:
            protos = [_as_proto(described).SerializeToString() if described.element else b"" for described in types]
            data = standard.get_context_dependent_function_with_opset_version(version, node.SerializeToString(), protos)
        else:
            data = standard.get_function_with_opset_version(version)
        function = onnx.FunctionProto.FromString(data)
        if not function.node:
            raise NotImplementedError(f"{node.op_type} with these attributes and inputs")
        return function


@functools.lru_cache(maxsize=1024)
def find_schema(domain: str, op: str, opset: int) -> Schema | None:
    try:
        standard = onnx.defs.get_schema(op, opset, domain)
    except onnx.defs.SchemaError:
        return None
    # Exporters go on using an operator after it is deprecated, with the meaning that it had.
    if standard.deprecated and (older := find_schema(domain, op, standard.since_version - 1)):
        return older
    defaults = {name: entry.default_value for name, entry in standard.attributes.items() if entry.default_value.type}
    return Schema(standard, defaults, opset)
