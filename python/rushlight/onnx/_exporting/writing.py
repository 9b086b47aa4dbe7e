"""Puts lowered nodes and their weights into ONNX's messages and files."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import rushlight
from rushlight import _C
from rushlight._C import Tensor
from rushlight.onnx._package import onnx
from rushlight.serialization._sink import created
from rushlight.serialization._source import File
from rushlight.utils._pytree import tree_leaves

Port: TypeAlias = tuple[str, _C.dtype, Sequence[int | str]]
Node: TypeAlias = tuple[str, str, list[str], list[str], list[tuple[str, Any]]]

DEFAULT_OPSET = 18
# A protocol buffer must be smaller than 2 GiB.
_LARGEST_MESSAGE = 2**31 - 1
# For a tensor's shape and the like.
_MOST_OVERHEAD = 1024
# Shape inference reads small tensors, and cannot if they are in another file.
_SMALLEST_EXTERNAL = 1024
# So that a runtime can map large weights into memory on any system.
_ALIGNMENT, _SMALLEST_ALIGNED = 2**16, 2**20

_TYPE_NAMES = {_C.float32: "FLOAT", _C.float64: "DOUBLE"}


def _element_type(dtype: _C.dtype) -> int:
    return int(onnx.TensorProto.DataType.Value(_TYPE_NAMES.get(dtype, str(dtype).rpartition(".")[2].upper())))


def _bytes_of(tensor: Tensor) -> memoryview:
    # Of a copy: sharing a weight's memory would cost it its layout for good.
    plain = rushlight.empty(tensor.shape, dtype=tensor.dtype, device="cpu").copy_(tensor.detach())
    return memoryview(plain.view(-1).view(_C.uint8).numpy())


def _fill(message: Any, name: str, tensor: Tensor, with_data: bool = True) -> Any:
    message.name, message.data_type = name, _element_type(tensor.dtype)
    message.dims.extend(tensor.shape)
    if with_data:
        message.raw_data = bytes(_bytes_of(tensor))
    return message


def _attribute(value: Any) -> Any:
    if isinstance(value, Tensor):
        return _fill(onnx.TensorProto(), "value", value)
    return _element_type(value) if isinstance(value, _C.dtype) else value


def _described(ports: Iterable[Port]) -> list[Any]:
    return [
        onnx.helper.make_tensor_value_info(name, _element_type(dtype), [None if size == "" else size for size in sizes])
        for name, dtype, sizes in ports
    ]


class ONNXProgram:
    """An exported model. It reads the weights when it is saved, or when `model_proto` is asked for."""

    def __init__(
        self,
        inputs: list[Port],
        outputs: list[Port],
        nodes: list[Node],
        initializers: list[tuple[str, Tensor]],
        opset: int,
    ) -> None:
        made = [
            onnx.helper.make_node(kind, reads, results, name, **{key: _attribute(value) for key, value in attributes})
            for kind, name, reads, results, attributes in nodes
        ]
        opsets = [onnx.helper.make_opsetid("", opset)]
        self._skeleton = onnx.helper.make_model(
            onnx.helper.make_graph(made, "main_graph", _described(inputs), _described(outputs)),
            opset_imports=opsets,
            # The oldest that will do, because a runtime refuses any newer than it knows.
            ir_version=onnx.helper.find_min_ir_version_for(opsets),
            producer_name="rushlight",
            producer_version=rushlight.__version__,
        )
        self._initializers = initializers
        stored = {name for name, _ in initializers}
        self._input_names = [name for name, _, _ in inputs if name not in stored]
        self._run: Callable[..., list[Tensor]] | None = None

    def _message(self, store: Callable[[Tensor], dict[str, object]] | None = None) -> Any:
        model = onnx.ModelProto()
        model.CopyFrom(self._skeleton)
        for name, tensor in self._initializers:
            if store is None or tensor.nbytes < _SMALLEST_EXTERNAL:
                _fill(model.graph.initializer.add(), name, tensor)
                continue
            message = _fill(model.graph.initializer.add(), name, tensor, with_data=False)
            message.data_location = onnx.TensorProto.EXTERNAL
            for key, value in store(tensor).items():
                message.external_data.add(key=key, value=str(value))
        return model

    def _fits_one_file(self) -> bool:
        weights = sum(x.nbytes + len(name) + _MOST_OVERHEAD for name, x in self._initializers)
        return bool(self._skeleton.ByteSize() + weights <= _LARGEST_MESSAGE)

    @property
    def model_proto(self) -> Any:
        """The model as an `onnx.ModelProto`, with its weights."""
        return self._message()

    def __call__(self, *args: Any, **kwargs: Any) -> list[Tensor]:
        """Runs the model in ONNX Runtime. It takes a tensor for each input, in order or by name, nested or not."""
        from rushlight.onnx._runtime import RuntimeBackend

        if self._run is None:
            self._run = RuntimeBackend()._start(self)
        rest = [kwargs.pop(name) for name in self._input_names if name in kwargs]
        return self._run(*(x for x in tree_leaves((args, rest, kwargs)) if isinstance(x, Tensor)))

    def optimize(self) -> None:
        """Does nothing more, as `export` has already folded constants and dropped what is not needed."""

    def save(self, destination: File, *, external_data: bool | None = None) -> None:
        """Writes to a path, which is replaced in one step, or to a binary file.

        With `external_data`, the weights go to a second file, whose name ends in ".data". By default they do if one
        file could not hold them.
        """
        if not external_data and self._fits_one_file():
            with created(destination) as file:
                file.write(self._message().SerializeToString())
            return
        if external_data is False:
            raise ValueError("the model needs external data, because one file holds less than 2 GiB")
        if not isinstance(destination, str | bytes | os.PathLike):
            raise ValueError("external data goes into a second file beside the model's, so that needs a path")
        path = os.fsdecode(destination) + ".data"
        # Neither file is replaced before both are written.
        with created(destination) as file, created(path) as data:

            def store(tensor: Tensor) -> dict[str, object]:
                if tensor.nbytes >= _SMALLEST_ALIGNED:
                    data.write(bytes(-data.tell() % _ALIGNMENT))
                offset = data.tell()
                return {"location": os.path.basename(path), "offset": offset, "length": data.write(_bytes_of(tensor))}

            file.write(self._message(store).SerializeToString())
            file.flush()
