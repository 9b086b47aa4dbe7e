"""The marks in models that were written for PyTorch's quantization. `quantize` finds such places by itself."""

from __future__ import annotations

from rushlight._C import Tensor
from rushlight.nn.modules.module import Module


class _Stub(Module):
    def __init__(self, qconfig: None = None) -> None:
        super().__init__()
        if qconfig is not None:
            raise NotImplementedError(f"there are no configurations of observers, but qconfig is {qconfig!r}")

    def forward(self, x: Tensor) -> Tensor:
        return x


class QuantStub(_Stub):
    """Returns its input. It marks where PyTorch would begin to compute in integers."""


class DeQuantStub(_Stub):
    """Returns its input. It marks where PyTorch would go back to floating point."""
