"""The affine map of a fully connected layer."""

from rushlight._C.ops import linear

__all__ = ["linear"]
