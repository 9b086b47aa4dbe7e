"""`load`, and the module that it gives."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import rushlight
from rushlight import _C, nn
from rushlight._C import Tensor
from rushlight.onnx._importing import building, rewriting, roles
from rushlight.onnx._importing.description import Model, ValueType


class ImportedModule(nn.Module):
    """An ONNX model. It takes tensors by position or by name, and gives one or a tuple of them.

    A sequence is a list of tensors, and an empty optional is None.
    """

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.input_names = tuple(model.graph.inputs)
        self.output_names = tuple(model.output_names)
        self._model = model
        self._device = _C.device("cpu")
        self._conversions = {dtype: dtype for dtype in (_C.float16, _C.bfloat16, _C.float32, _C.float64)}
        self._graphs: dict[tuple[bool, tuple[str, ...]], _C._OnnxGraph] = {}
        self._places: dict[str, tuple[str, ...]] = {}

        rewriting.join_log_sum_exp(model)
        rewriting.drop_unused_nodes(model.graph, set())
        rewriting.untie(model)
        is_for_training = roles.mark_training_nodes(model)
        roles.mark_host_nodes(model)
        state, parameters = roles.take_state(model)
        filters = {node.inputs[1] for node in model.graph.walk() if node.op in ("Conv", "ConvTranspose")}
        for name in list(state):
            tensor = state.pop(name)
            if name in filters and tensor.dim() > 2:
                # In the order that the kernels read, as nn.Conv2d's weight is.
                tensor = _C.ops._empty_channels_last(tensor.shape, dtype=tensor.dtype, device="cpu").copy_(tensor)
            self._register(name, nn.Parameter(tensor) if name in parameters else tensor)
        self.train(is_for_training)

    @property
    def _variadic_names(self) -> tuple[str, ...]:
        """What a captured graph calls the arguments of `forward`."""
        return self.input_names

    def _register(self, name: str, tensor: Tensor) -> None:
        """Makes a submodule for each dot, so that `state_dict` has the file's names, unless one is taken."""
        *folders, leaf = (part or "_" for part in name.split("."))
        owner: nn.Module = self
        path = []
        for part in folders:
            while hasattr(owner, part) and part not in owner._modules:
                part += "_"
            if part not in owner._modules:
                owner.add_module(part, nn.Module())
            owner = getattr(owner, part)
            path.append(part)
        while hasattr(owner, leaf):
            leaf += "_"
        if isinstance(tensor, nn.Parameter):
            owner.register_parameter(leaf, tensor)
        else:
            owner.register_buffer(leaf, tensor)
        self._places[name] = (*path, leaf)

    def _tensor_at(self, path: tuple[str, ...]) -> Any:
        owner: Any = self
        for part in path[:-1]:
            owner = owner._modules[part]
        return getattr(owner, path[-1])

    def _checked(self, name: str, value: object, declared: ValueType) -> object:
        if value is None and declared.is_optional:
            return None
        if not declared.is_sequence:
            self._check_tensor(f"the input {name!r}", value, declared)
            return value
        if not isinstance(value, list | tuple):
            raise TypeError(f"the input {name!r} must be a list of tensors, but is a {type(value).__name__}")
        for item in value:
            # The standard's own examples declare one shape for a sequence's items, and then give others.
            self._check_tensor(f"each item of the input {name!r}", item, ValueType(declared.element))
        return list(value)

    def _check_tensor(self, what: str, value: object, declared: ValueType) -> None:
        if not isinstance(value, Tensor):
            raise TypeError(f"{what} must be a tensor, but is a {type(value).__name__}")
        dtype = building.dtype_of(declared, self._conversions)
        is_cast = (
            dtype.is_floating_point and value.is_floating_point() and rushlight.is_autocast_enabled(value.device.type)
        )
        if value.dtype is not dtype and not is_cast:
            raise TypeError(f"{what} must have the dtype {dtype}, but has {value.dtype}")
        if (shape := declared.shape) is None:
            return
        if len(shape) != value.dim() or any(
            isinstance(a, int) and a != b for a, b in zip(shape, value.shape, strict=True)
        ):
            raise ValueError(f"{what} must have the shape [{', '.join(map(str, shape))}], but has {list(value.shape)}")

    def _arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, object]:
        """The inputs in order, and then the initializers that the caller overrides."""
        names, model = self.input_names, self._model
        if len(args) > len(names):
            raise TypeError(f"the model takes the {len(names)} inputs {list(names)}, but got {len(args)}")
        given = dict(zip(names, args, strict=False))
        for name in kwargs:
            if name in given:
                raise TypeError(f"the input {name!r} is given twice")
            if name not in names and name not in model.overridable:
                raise TypeError(f"the model has no input {name!r}; its inputs are {list(names)}")
        given |= kwargs
        if missing := [name for name in names if name not in given and not model.types[name].is_optional]:
            raise TypeError(f"the inputs {missing} are missing")
        declared = {name: model.types[name] for name in names}
        for name in sorted(given.keys() - declared.keys()):
            declared[name] = ValueType(model.types[name].element, model.overridable[name].shape)
        return {name: self._checked(name, given.get(name), described) for name, described in declared.items()}

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        given = self._arguments(args, kwargs)
        count = len(self.input_names)
        overridden = tuple(given)[count:]
        state = {name: self._tensor_at(path) for name, path in self._places.items() if name not in given}
        key = (self.training, overridden)
        if key not in self._graphs:
            variant = building.Variant(self._model, state, overridden, self.training, self._device, self._conversions)
            self._graphs[key] = variant.build()
        values = list(given.values())
        outputs = self._graphs[key].run([*values[:count], *state.values(), *values[count:]])
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """The graph's constants and casts follow what the conversion does to a tensor of each floating-point dtype."""
        with rushlight.no_grad():
            probes = {
                key: fn(rushlight.empty(0, dtype=now, device=self._device)) for key, now in self._conversions.items()
            }
        self._conversions = {key: probe.dtype for key, probe in probes.items()}
        self._device = probes[_C.float32].device
        self._graphs = {}
        return super()._apply(fn, recurse)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_graphs": {}}

    def __repr__(self) -> str:
        return f"{type(self).__name__}(inputs={list(self.input_names)}, outputs={list(self.output_names)})"


def load(f: Any) -> ImportedModule:
    """Reads an ONNX model from a path, bytes, an open file or a `ModelProto`.

    Raises NotImplementedError, with a list of all that is unsupported, or ValueError if the model is malformed.
    """
    from rushlight.onnx._importing import reading
    from rushlight.onnx._package import onnx

    if isinstance(f, onnx.ModelProto):
        return ImportedModule(reading.read_model(f, None))
    source = None
    if isinstance(f, str | os.PathLike):
        source = Path(os.fsdecode(f))
        data = source.read_bytes()
    elif hasattr(f, "read"):
        name = getattr(f, "name", None)
        source = Path(name) if isinstance(name, str) and os.path.isfile(name) else None
        data = f.read()
    else:
        data = f
    if not isinstance(data, bytes | bytearray | memoryview):
        raise TypeError(f"expected a path, bytes, a binary file or a ModelProto, but got a {type(f).__name__}")
    proto = reading.parse(bytes(data), source)
    del data
    return ImportedModule(reading.read_model(proto, source))
