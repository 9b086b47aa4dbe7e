"""Allocates and initialises the parameters of the built-in layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from rushlight import _C
from rushlight._C import Tensor
from rushlight.nn import init
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter

Device: TypeAlias = "_C.device | str | int | None"
DType: TypeAlias = "_C.dtype | None"


def new_parameter(shape: Sequence[int], device: Device, dtype: DType) -> Parameter:
    return Parameter(_C.ops.empty(shape, device=device, dtype=dtype))


def draw_by_fan_in(weight: Tensor, bias: Tensor | None) -> None:
    """Draws both uniformly within 1 / sqrt(the inputs that one output sees)."""
    fan_in, _ = init._calculate_fan_in_and_fan_out(weight)
    bound = fan_in**-0.5 if fan_in > 0 else 0.0
    init.uniform_(weight, -bound, bound)
    if bias is not None:
        init.uniform_(bias, -bound, bound)


def register_scale_and_shift(
    norm: Module, shape: Sequence[int], affine: bool, bias: bool, device: Device, dtype: DType
) -> None:
    norm.register_parameter("weight", new_parameter(shape, device, dtype) if affine else None)
    norm.register_parameter("bias", new_parameter(shape, device, dtype) if affine and bias else None)


def reset_scale_and_shift(norm: Module) -> None:
    if norm.weight is not None:
        init.ones_(norm.weight)
    if norm.bias is not None:
        init.zeros_(norm.bias)
