"""The tensors in a file: inline, in files beside it, or sparse."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import numpy

import rushlight
from rushlight import _C
from rushlight._C import Tensor
from rushlight.onnx._package import onnx


def from_array(array: Any, element_type: int) -> Tensor:
    """A copy in the dtype that stands for the element type, which NumPy may know only through `ml_dtypes`."""
    dtype = _C._onnx_dtype(element_type)
    assert dtype is not None
    through = "float32" if dtype is _C.bfloat16 else str(dtype).rpartition(".")[2]
    # A clone, because the compiler derives nothing ahead of time from memory that is shared with NumPy.
    return rushlight.from_numpy(numpy.require(array, through, ["C", "A", "W"])).to(dtype, copy=True)


def _external_bytes(proto: Any, source: Path | None) -> bytes:
    entries = {entry.key: entry.value for entry in proto.external_data}
    location: str = entries.get("location", "")
    if source is None:
        raise ValueError(f"its data is in the file {location!r}, so the model must be loaded by its path")
    path = (source.parent / location).resolve()
    # A model hub's cache links each file of a model to one folder of blobs, and so the model's real folder counts too.
    homes = (source.parent.resolve(), source.resolve().parent)
    if Path(location).is_absolute() or not any(map(path.is_relative_to, homes)):
        raise ValueError(f"its data is said to be in {location!r}, which is outside the model's folder")
    if not path.is_file():
        raise FileNotFoundError(f"the tensor {proto.name!r} has its data in {str(path)!r}, but there is no such file")
    size = path.stat().st_size
    offset = int(entries.get("offset", 0))
    length = int(entries.get("length", size - offset))
    if offset < 0 or length < 0 or offset + length > size:
        raise ValueError(f"{length} bytes at offset {offset} are not within the {size} bytes of {location!r}")
    with path.open("rb") as file:
        file.seek(offset)
        return file.read(length)


def _dense_array(proto: Any, source: Path | None) -> Any:
    if any(size < 0 for size in proto.dims):
        raise ValueError(f"its shape is {list(proto.dims)}")
    if proto.data_location == onnx.TensorProto.EXTERNAL:
        proto = onnx.TensorProto(dims=proto.dims, data_type=proto.data_type, raw_data=_external_bytes(proto, source))
    return onnx.numpy_helper.to_array(proto)


def _sparse_array(proto: Any, source: Path | None) -> Any:
    values, indices = _dense_array(proto.values, source), _dense_array(proto.indices, source)
    shape = tuple(proto.dims)
    if indices.dtype.kind != "i" or values.ndim != 1 or indices.shape not in (values.shape, (len(values), len(shape))):
        raise ValueError(f"indices of shape {indices.shape} do not suit values of shape {values.shape}")
    if indices.size and (indices.min() < 0 or (indices >= (shape if indices.ndim == 2 else math.prod(shape))).any()):
        raise ValueError(f"an index is outside its shape {list(shape)}")
    dense = numpy.zeros(shape, values.dtype)
    dense.flat[numpy.ravel_multi_index(tuple(indices.T), shape) if indices.ndim == 2 else indices] = values
    return dense


def element_type_of(proto: Any) -> int:
    return int(proto.values.data_type if isinstance(proto, onnx.SparseTensorProto) else proto.data_type)


def read_tensor(proto: Any, name: str, source: Path | None) -> Tensor:
    """`source` is the model's file, if it has one."""
    try:
        array = (_sparse_array if isinstance(proto, onnx.SparseTensorProto) else _dense_array)(proto, source)
    except (ValueError, TypeError) as error:
        raise ValueError(f"cannot read the tensor {name!r}: {error}") from None
    return from_array(array, element_type_of(proto))
