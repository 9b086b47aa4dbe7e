"""The recorded graph."""

from rushlight import _C

__all__ = ["Node"]

Node = _C._Node
