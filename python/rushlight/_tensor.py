"""The methods of Tensor that are written in Python."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from rushlight import _C, _copying, _sparse_tensors, _tensor_queries, _tensor_storage, _tensor_types, autograd
from rushlight._C import Tensor
from rushlight._gpu import usable

# Kinds of device and of tensor that programs ask about, and that Rushlight does not have.
_ABSENT_KINDS = ("ipu", "maia", "mkldnn", "mps", "mtia", "nested", "quantized", "vulkan", "xla", "xpu")

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _method(name: str) -> Callable[[_Function], _Function]:
    def attach(function: _Function) -> _Function:
        function.__name__, function.__qualname__ = name, f"Tensor.{name}"
        function.__module__ = Tensor.__module__
        setattr(Tensor, name, function)
        return function

    return attach


@_method("backward")
def _backward(
    self: Tensor,
    gradient: Tensor | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Tensor | Iterable[Tensor] | None = None,
) -> None:
    """Adds this tensor's gradient to the `grad` of the leaves that it depends on. See `autograd.backward`."""
    autograd.backward(self, gradient, retain_graph, create_graph, inputs=inputs)


@_method("type")
def _type(self: Tensor, dtype: _C.dtype | type | str | None = None, non_blocking: bool = False) -> Any:
    """The name of the tensor's type, or the tensor converted to a dtype, a class such as FloatTensor, or its name."""
    if dtype is None:
        return _tensor_types.type_name(self)
    if isinstance(dtype, type):
        dtype = f"rushlight.{dtype.__name__}"
    if isinstance(dtype, str):
        return self.to(*_tensor_types.parse_type(dtype), non_blocking)
    return self.to(dtype, non_blocking)


@_method("cuda")
def _cuda(
    self: Tensor,
    device: _C.device | str | int | None = None,
    non_blocking: bool = False,
    memory_format: _C.memory_format = _C.preserve_format,
) -> Tensor:
    """This tensor on a GPU. Raises if there is none."""
    place = _C.device("cuda" if device is None else device)
    if place.type != "cuda":
        raise RuntimeError(f"cuda: expected a CUDA device, but got {place}")
    return self.to(place, non_blocking=non_blocking, memory_format=memory_format)


@_method("pin_memory")
def _pin_memory(self: Tensor) -> Tensor:
    """This tensor in memory that a GPU can copy while the host goes on. Raises if there is no GPU."""
    return self if _C._is_pinned(self) else _C._pinned_copy(self)


@_method("record_stream")
def _record_stream(self: Tensor, stream: Any) -> None:
    """Keeps the memory from being reused until `stream` has done the work that it has when this tensor ends."""
    if not self.is_cuda:
        raise RuntimeError(f"record_stream: expected a tensor on a GPU, but this one is on {self.device}")
    usable().record_stream(self, stream._queue)


def _write_results(name: str, function: Callable[..., Any], target: Tensor, *others: Tensor) -> Tensor:
    if any(tensor.requires_grad for tensor in (target, *others)):
        raise RuntimeError(f"{name} is not differentiable, but a tensor requires grad. Call it on tensor.detach().")
    if target.is_meta:
        return target
    columns = (tensor.expand_as(target).flatten().tolist() for tensor in (target, *others))
    return target.copy_(target.new_tensor(list(map(function, *columns))).view(target.shape))


@_method("apply_")
def _apply(self: Tensor, callable: Callable[..., Any]) -> Tensor:
    """Replaces each element with what a Python function gives for it, which is slow."""
    return _write_results("apply_", callable, self)


@_method("map_")
def _map(self: Tensor, other: Tensor, callable: Callable[..., Any]) -> Tensor:
    """As `apply_`, but the function is also given the element of `other`."""
    return _write_results("map_", callable, self, other)


@_method("map2_")
def _map2(self: Tensor, x: Tensor, y: Tensor, callable: Callable[..., Any]) -> Tensor:
    """As `apply_`, but the function is also given the elements of `x` and `y`."""
    return _write_results("map2_", callable, self, x, y)


@_method("__format__")
def _format(self: Tensor, format_spec: str) -> str:
    if self.dim() == 0 and not self.is_meta:
        return format(self.item(), format_spec)
    return object.__format__(self, format_spec)


_method("to_sparse")(_sparse_tensors.to_sparse)
_method("__reduce_ex__")(_copying.reduce)
_method("__copy__")(_copying.shallow_copy)
_method("__deepcopy__")(_copying.deep_copy)

_method("is_set_to")(_tensor_storage.is_set_to)
_method("is_shared")(_tensor_storage.is_shared)
_method("set_")(_tensor_storage.set_)
_method("share_memory_")(_tensor_storage.share_memory_)
_method("storage")(_tensor_storage.storage)
_method("untyped_storage")(_tensor_storage.untyped_storage)

_method("dim_order")(_tensor_queries.dim_order)
_method("is_inference")(_tensor_queries.is_inference)
_method("is_nonzero")(_tensor_queries.is_nonzero)
_method("is_pinned")(_tensor_queries.is_pinned)
_method("is_same_size")(_tensor_queries.is_same_size)

for _kind in _ABSENT_KINDS:
    setattr(Tensor, f"is_{_kind}", False)

# Python 2's names for division, which programs still call outright.
Tensor.__div__, Tensor.__idiv__ = Tensor.__truediv__, Tensor.__itruediv__  # type: ignore[attr-defined]


@_method("__rdiv__")
def _divide_into(self: Tensor, other: Tensor | float) -> Tensor:
    """`other / self`."""
    return self.reciprocal() * other
