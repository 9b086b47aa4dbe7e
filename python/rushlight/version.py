"""The version of this package, and of what it was built with."""

from rushlight import _gpu

__version__ = "0.1.0"
cuda: str | None = _gpu.backend and _gpu.backend.toolkit_version()
hip: str | None = None
