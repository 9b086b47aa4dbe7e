"""Questions about a tensor that follow from what the extension tells of it. Most are also methods."""

from __future__ import annotations

from typing import TypeGuard

from rushlight import _tensor_types
from rushlight._C import Tensor, _is_pinned
from rushlight._keywords import numpy_keywords

__all__ = [
    "get_device",
    "is_complex",
    "is_floating_point",
    "is_inference",
    "is_nonzero",
    "is_same_size",
    "is_signed",
    "is_tensor",
    "numel",
    "typename",
]


def is_tensor(obj: object, /) -> TypeGuard[Tensor]:
    """Whether the object is a tensor."""
    return isinstance(obj, Tensor)


@numpy_keywords
def is_floating_point(input: Tensor) -> bool:
    """Whether the tensor's dtype is a floating-point type."""
    return Tensor.is_floating_point(input)


@numpy_keywords
def is_complex(input: Tensor) -> bool:
    """Whether the tensor's dtype is a complex type."""
    return Tensor.is_complex(input)


@numpy_keywords
def is_signed(input: Tensor) -> bool:
    """Whether the tensor's dtype has negative values."""
    return Tensor.is_signed(input)


@numpy_keywords
def numel(input: Tensor) -> int:
    """The number of elements in the tensor."""
    return Tensor.numel(input)


@numpy_keywords
def get_device(input: Tensor) -> int:
    """The index of the tensor's GPU, or -1."""
    return Tensor.get_device(input)


@numpy_keywords
def is_nonzero(input: Tensor) -> bool:
    """Whether the tensor's only element is not zero. Raises unless there is exactly one."""
    return Tensor.__bool__(input)


@numpy_keywords
def is_same_size(input: Tensor, other: Tensor) -> bool:
    """Whether both tensors have the same shape."""
    return Tensor.size(input) == Tensor.size(other)


@numpy_keywords
def is_inference(input: Tensor) -> bool:
    """Always False: `inference_mode` makes ordinary tensors."""
    return False


def is_pinned(self: Tensor) -> bool:
    """Whether a GPU can copy the memory while the host goes on."""
    return _is_pinned(self)


def dim_order(self: Tensor) -> tuple[int, ...]:
    """The dimensions in the order that the strides give them in memory, outermost first."""
    if self.is_contiguous():
        return tuple(range(self.dim()))
    # Where sizes of 1 make strides tie, such a dimension lies inside the other.
    return tuple(sorted(range(self.dim()), key=lambda dim: (-self.stride()[dim], self.shape[dim] == 1)))


def typename(obj: object, /) -> str:
    """What `Tensor.type()` gives for a tensor, and otherwise the dotted name of a class, or of the object's class."""
    if isinstance(obj, Tensor):
        return _tensor_types.type_name(obj)
    named = obj if hasattr(obj, "__qualname__") else type(obj)
    module = getattr(named, "__module__", None)
    return ("" if module in (None, "builtins") else f"{module}.") + str(getattr(named, "__qualname__", ""))
