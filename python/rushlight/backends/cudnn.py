"""Settings for NVIDIA's cuDNN. `enabled` has no effect, as a GPU has no other kernels for what cuDNN computes."""

import contextlib
import sys
import types
from collections.abc import Iterator

from rushlight import _gpu

__all__ = ["allow_tf32", "benchmark", "deterministic", "enabled", "flags", "is_available", "version"]

enabled: bool = True
benchmark: bool = False
deterministic: bool = False
allow_tf32: bool = True


class _Switches(types.ModuleType):
    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        _gpu.set_switch(f"cudnn.{name}", value)


_module = sys.modules[__name__]
_module.__class__ = _Switches


def is_available() -> bool:
    """Whether this build has the CUDA back end, and cuDNN is installed."""
    return version() is not None


def version() -> int | None:
    """Such as 91900 for 9.19.0, or None if cuDNN is not available."""
    try:
        return None if _gpu.backend is None else int(_gpu.backend.cudnn_version())
    except RuntimeError:
        return None


@contextlib.contextmanager
def flags(
    enabled: bool = False,
    benchmark: bool = False,
    benchmark_limit: int = 10,
    deterministic: bool = False,
    allow_tf32: bool = True,
) -> Iterator[None]:
    """Changes the settings for the length of a block."""
    chosen = {"enabled": enabled, "benchmark": benchmark, "deterministic": deterministic, "allow_tf32": allow_tf32}
    earlier = {name: globals()[name] for name in chosen}
    for name, value in chosen.items():
        setattr(_module, name, value)
    try:
        yield
    finally:
        for name, value in earlier.items():
            setattr(_module, name, value)
