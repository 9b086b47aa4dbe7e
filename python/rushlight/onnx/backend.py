"""ONNX's back-end interface, on NumPy arrays. `onnx.backend.test.BackendTest` takes this module as it is."""

from __future__ import annotations

import copy as _copy
import typing as _typing

import numpy as _numpy

import rushlight as _rushlight
from rushlight.onnx._importing import module as _module
from rushlight.onnx._importing import tensors as _tensors
from rushlight.onnx._package import onnx as _onnx

import onnx.backend.base as _base  # isort: skip  (after the import that explains a missing package)

__all__ = ["Backend", "BackendRep", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]


def _element_type(array: _typing.Any) -> int:
    return int(_onnx.helper.np_dtype_to_tensor_dtype(array.dtype))


def _as_array(value: _typing.Any) -> _typing.Any:
    return _onnx.numpy_helper.to_array(value) if isinstance(value, _onnx.TensorProto) else _numpy.asarray(value)


def _to_tensors(value: _typing.Any, device: str) -> _typing.Any:
    if value is None:
        return None
    if isinstance(value, list | tuple):
        return [_to_tensors(item, device) for item in value]
    array = _as_array(value)
    if _rushlight._C._onnx_dtype(_element_type(array)) is None:
        raise TypeError(f"arrays of the dtype {array.dtype} are not supported")
    return _tensors.from_array(array, _element_type(array)).to(device)


def _to_arrays(value: _typing.Any, element_type: int) -> _typing.Any:
    if value is None:
        return None
    if isinstance(value, list):
        return [_to_arrays(item, element_type) for item in value]
    if value.dtype is not _rushlight.bfloat16 and not _rushlight._C._onnx_is_narrow(element_type):
        return value.cpu().numpy()
    return value.cpu().float().numpy().astype(_onnx.helper.tensor_dtype_to_np_dtype(element_type))


class BackendRep(_base.BackendRep):
    """A model that is ready to run many times."""

    def __init__(self, module: _module.ImportedModule, device: str) -> None:
        self._module = module.to(device)
        self._device = device
        self._outputs = _base.namedtupledict("Outputs", module.output_names)

    def run(self, inputs: _typing.Any, **kwargs: _typing.Any) -> tuple[_typing.Any, ...]:
        """Takes a list of arrays, a dict of them or a single one. The results can be indexed by name too."""
        # A run leaves no trace, but a model for training updates its running statistics.
        module = _copy.deepcopy(self._module) if self._module.training and [*self._module.buffers()] else self._module
        with _rushlight.no_grad():
            if isinstance(inputs, dict):
                results = module(**{name: _to_tensors(value, self._device) for name, value in inputs.items()})
            else:
                results = module(*_to_tensors(inputs if isinstance(inputs, list | tuple) else [inputs], self._device))
        model = module._model
        pairs = zip(results if isinstance(results, tuple) else [results], model.graph.outputs, strict=True)
        outputs: tuple[_typing.Any, ...] = self._outputs(
            *(_to_arrays(value, model.types[name].element) for value, name in pairs)
        )
        return outputs


class Backend(_base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        kind = device.partition(":")[0].upper()
        return kind == "CPU" or (kind == "CUDA" and _rushlight.cuda.is_available())

    @classmethod
    def is_compatible(cls, model: _typing.Any, device: str = "CPU", **kwargs: _typing.Any) -> bool:
        try:
            _module.load(model)
        except NotImplementedError:
            return False
        return cls.supports_device(device)

    @classmethod
    def prepare(cls, model: _typing.Any, device: str = "CPU", **kwargs: _typing.Any) -> BackendRep:
        """`model` is anything that `rushlight.onnx.load` takes."""
        if not cls.supports_device(device):
            raise ValueError(f"the device {device!r} is not available")
        return BackendRep(_module.load(model), "cpu" if device.upper().startswith("CPU") else device.lower())

    @classmethod
    def run_model(
        cls, model: _typing.Any, inputs: _typing.Any, device: str = "CPU", **kwargs: _typing.Any
    ) -> tuple[_typing.Any, ...]:
        return cls.prepare(model, device).run(inputs)

    @classmethod
    def run_node(
        cls,
        node: _typing.Any,
        inputs: _typing.Any,
        device: str = "CPU",
        outputs_info: _typing.Any = None,
        **kwargs: _typing.Any,
    ) -> tuple[_typing.Any, ...]:
        """Runs one node, in the opset `opset_version` or else the newest. The outputs' types are inferred."""
        helper = _onnx.helper
        if not isinstance(inputs, dict):
            names = [name for name in node.input if name]
            inputs = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(inputs) not in (len(names), len(set(names))):
                raise TypeError(f"the node takes the inputs {names}, but got {len(inputs)}")
            inputs = dict(zip(names if len(inputs) == len(names) else dict.fromkeys(names), inputs, strict=True))
        declared = [
            helper.make_tensor_sequence_value_info(name, _element_type(_as_array(value[0] if value else 0.0)), None)
            if isinstance(value, list)
            else helper.make_tensor_value_info(name, _element_type(_as_array(value)), _as_array(value).shape)
            for name, value in inputs.items()
        ]
        graph = helper.make_graph(
            [node], "node", declared, [_onnx.ValueInfoProto(name=name) for name in node.output if name]
        )
        newest = min(_rushlight._C._onnx_newest_opset(), _onnx.defs.onnx_opset_version())
        opsets = {node.domain: 1} | {"": kwargs.get("opset_version", newest)}
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid(*entry) for entry in opsets.items()])
        return cls.run_model(model, inputs, device)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
