"""Settings of the CPU back end."""

import sys
import types

from rushlight import _C

__all__ = ["allow_winograd", "get_cpu_capability"]

allow_winograd: bool
"""Whether float32 3x3 convolutions may use Winograd's method, which is faster and rounds differently."""


def get_cpu_capability() -> str:
    """The vector instructions that the kernels use: "AVX512", "AVX2", "NEON" or "DEFAULT"."""
    return _C._instruction_set()


class _Settings(types.ModuleType):
    @property
    def allow_winograd(self) -> bool:
        return _C._allows_winograd()

    @allow_winograd.setter
    def allow_winograd(self, allowed: bool) -> None:
        _C._allow_winograd(allowed)


sys.modules[__name__].__class__ = _Settings
