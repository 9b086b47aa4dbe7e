"""Settings of the back ends."""

from rushlight.backends import cpu, cudnn, mps

__all__ = ["cpu", "cudnn", "mps"]
