"""The modules that PyTorch keeps under this name."""

from rushlight.utils import checkpoint, dlpack, hooks

__all__ = ["checkpoint", "dlpack", "hooks"]
