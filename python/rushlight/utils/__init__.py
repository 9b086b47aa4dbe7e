"""The modules that PyTorch keeps under this name."""

from rushlight.utils import dlpack, hooks

__all__ = ["dlpack", "hooks"]
