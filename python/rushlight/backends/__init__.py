"""Settings of the back ends."""

from rushlight.backends import cpu

__all__ = ["cpu"]
