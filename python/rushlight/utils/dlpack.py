"""Sharing memory with other libraries through DLPack."""

from rushlight import _C
from rushlight._C import from_dlpack

__all__ = ["from_dlpack", "to_dlpack"]


def to_dlpack(tensor: _C.Tensor) -> object:
    """A capsule that shares the tensor's memory, and that can be consumed once."""
    return tensor.detach().__dlpack__()
