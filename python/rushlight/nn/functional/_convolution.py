"""Convolutions."""

from rushlight._C.ops import conv1d, conv2d

__all__ = ["conv1d", "conv2d"]
