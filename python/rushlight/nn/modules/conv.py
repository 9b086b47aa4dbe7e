"""Convolution layers."""

from __future__ import annotations

from typing import Any

from rushlight import _C
from rushlight._C import Tensor
from rushlight.nn import functional as F
from rushlight.nn.modules import _text
from rushlight.nn.modules._weights import Device, DType, draw_by_fan_in, new_parameter
from rushlight.nn.modules.module import Module
from rushlight.nn.modules.utils import _ntuple, _Sizes
from rushlight.nn.parameter import Parameter

__all__ = ["Conv1d", "Conv2d"]

_PADDING_MODES = ("zeros", "reflect", "replicate", "circular")


class _ConvNd(Module):
    _rank: int

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: _Sizes,
        stride: _Sizes = 1,
        padding: _Sizes | str = 0,
        dilation: _Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__()
        per_dimension = _ntuple(self._rank)
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.kernel_size = per_dimension(kernel_size)
        self.stride = per_dimension(stride)
        self.padding = padding if isinstance(padding, str) else per_dimension(padding)
        self.dilation = per_dimension(dilation)
        self.groups = groups
        self.padding_mode = padding_mode
        self.transposed = False
        self.output_padding = per_dimension(0)
        self._check_settings()
        # Kernels read weights with the input channels innermost. Born in that order, they are never repacked.
        shape = (out_channels, in_channels // groups, *self.kernel_size)
        self.weight = Parameter(_C.ops._empty_channels_last(shape, dtype=dtype, device=device))
        self.register_parameter("bias", new_parameter((out_channels,), device, dtype) if bias else None)
        self.reset_parameters()

    def _check_settings(self) -> None:
        if self.groups <= 0:
            raise ValueError(f"groups must be a positive integer, but got {self.groups}")
        for name in ("in_channels", "out_channels"):
            if getattr(self, name) % self.groups != 0:
                raise ValueError(f"{name} must be divisible by groups, but got {_text.settings(self, name, 'groups')}")
        if isinstance(self.padding, str) and self.padding not in ("same", "valid"):
            raise ValueError(f"padding must be sizes, 'same' or 'valid', but got {self.padding!r}")
        if self.padding == "same" and set(self.stride) != {1}:
            raise ValueError(f"padding='same' needs a stride of 1, but got {self.stride}")
        if self.padding_mode not in _PADDING_MODES:
            raise ValueError(f"padding_mode must be one of {_PADDING_MODES}, but got {self.padding_mode!r}")

    def reset_parameters(self) -> None:
        draw_by_fan_in(self.weight, self.bias)

    def _padded(self, input: Tensor) -> tuple[Tensor, Any]:
        """The input with any padding other than zeros applied, and the padding that is left to the convolution."""
        if self.padding_mode == "zeros" or self.padding == "valid":
            return input, self.padding
        if isinstance(self.padding, str):
            totals = [step * (size - 1) for step, size in zip(self.dilation, self.kernel_size, strict=True)]
        else:
            totals = [2 * side for side in self.padding]
        sides = [side for total in reversed(totals) for side in (total // 2, total - total // 2)]
        return F.pad(input, sides, mode=self.padding_mode), 0

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        raise NotImplementedError

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        rank = self._rank
        return _text.joined(
            self.in_channels,
            self.out_channels,
            _text.settings(self, "kernel_size", "stride", padding=(0,) * rank, dilation=(1,) * rank, groups=1),
            "bias=False" if self.bias is None else "",
            _text.settings(self, padding_mode="zeros"),
        )


class Conv1d(_ConvNd):
    """Cross-correlates `[batch, channels, length]` with learned filters."""

    _rank = 1

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        input, padding = self._padded(input)
        return F.conv1d(input, weight, bias, self.stride, padding, self.dilation, self.groups)


class Conv2d(_ConvNd):
    """Cross-correlates `[batch, channels, height, width]` with learned filters."""

    _rank = 2

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        input, padding = self._padded(input)
        return F.conv2d(input, weight, bias, self.stride, padding, self.dilation, self.groups)
