"""Residual networks: ResNet, ResNeXt and Wide ResNet.

The benchmark also runs this file on PyTorch, by rewriting its one import of the framework. So it uses only names that
both have.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight import Tensor, nn

__all__ = [
    "BasicBlock",
    "Bottleneck",
    "ResNet",
    "resnet18",
    "resnet34",
    "resnet50",
    "resnet101",
    "resnet152",
    "resnext50_32x4d",
    "resnext101_32x8d",
    "resnext101_64x4d",
    "wide_resnet50_2",
    "wide_resnet101_2",
]

_NormLayer = Callable[[int], nn.Module]

_STEM_WIDTH = 64


def _convolution(
    inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1, dilation: int = 1
) -> nn.Conv2d:
    """Padded so that only the stride changes the image's size, and without a bias, which the norm would cancel."""
    return nn.Conv2d(inputs, outputs, size, stride, dilation * (size // 2), dilation, groups, bias=False)


class _Block(nn.Module):
    """`relu(branch(x) + shortcut(x))`, where the shortcut is `downsample` if there is one."""

    #: The output has this many times `planes` channels.
    expansion: int

    def _branch(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        total = self._branch(x)
        total += x if self.downsample is None else self.downsample(x)
        activated: Tensor = self.relu(total)
        return activated


class BasicBlock(_Block):
    """A residual block of two 3x3 convolutions."""

    expansion = 1

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        downsample: nn.Module | None = None,
        groups: int = 1,
        base_width: int = _STEM_WIDTH,
        dilation: int = 1,
        norm_layer: _NormLayer | None = None,
    ) -> None:
        super().__init__()
        if (groups, base_width) != (1, _STEM_WIDTH):
            raise ValueError(f"a BasicBlock needs groups=1 and base_width=64, but got {groups} and {base_width}")
        if dilation > 1:
            raise NotImplementedError(f"a BasicBlock cannot be dilated, but got dilation={dilation}")
        norm = norm_layer or nn.BatchNorm2d
        self.stride = stride
        self.conv1, self.bn1 = _convolution(inplanes, planes, 3, stride), norm(planes)
        self.relu = nn.ReLU(inplace=True)
        self.conv2, self.bn2 = _convolution(planes, planes, 3), norm(planes)
        self.downsample = downsample

    def _branch(self, x: Tensor) -> Tensor:
        x = self.relu(self.bn1(self.conv1(x)))
        residual: Tensor = self.bn2(self.conv2(x))
        return residual


class Bottleneck(_Block):
    """A residual block that narrows by a 1x1 convolution, applies a 3x3 one with the stride, and widens again."""

    expansion = 4

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        downsample: nn.Module | None = None,
        groups: int = 1,
        base_width: int = _STEM_WIDTH,
        dilation: int = 1,
        norm_layer: _NormLayer | None = None,
    ) -> None:
        super().__init__()
        norm = norm_layer or nn.BatchNorm2d
        inner, outputs = groups * (planes * base_width // _STEM_WIDTH), planes * self.expansion
        self.stride = stride
        self.conv1, self.bn1 = _convolution(inplanes, inner, 1), norm(inner)
        self.conv2, self.bn2 = _convolution(inner, inner, 3, stride, groups, dilation), norm(inner)
        self.conv3, self.bn3 = _convolution(inner, outputs, 1), norm(outputs)
        self.relu = nn.ReLU(inplace=True)
        self.downsample = downsample

    def _branch(self, x: Tensor) -> Tensor:
        x = self.relu(self.bn1(self.conv1(x)))
        x = self.relu(self.bn2(self.conv2(x)))
        residual: Tensor = self.bn3(self.conv3(x))
        return residual


class ResNet(nn.Module):
    """A stem, four stages with `layers` blocks each, and a linear classifier over the pooled features.

    `zero_init_residual` starts every block as its shortcut alone. `replace_stride_with_dilation` says, for each of the
    last three stages, whether to dilate its filters instead of halving the image.
    """

    def __init__(
        self,
        block: type[BasicBlock | Bottleneck],
        layers: Sequence[int],
        num_classes: int = 1000,
        zero_init_residual: bool = False,
        groups: int = 1,
        width_per_group: int = _STEM_WIDTH,
        replace_stride_with_dilation: Sequence[bool] | None = None,
        norm_layer: _NormLayer | None = None,
    ) -> None:
        super().__init__()
        dilates = (False,) * 3 if replace_stride_with_dilation is None else replace_stride_with_dilation
        if len(dilates) != 3:
            raise ValueError(f"replace_stride_with_dilation needs 3 entries, but got {dilates}")
        if len(layers) != 4:
            raise ValueError(f"layers needs the depths of 4 stages, but got {layers}")
        self._norm_layer = norm_layer or nn.BatchNorm2d
        self.groups = groups
        self.base_width = width_per_group
        # What the stages so far have left for the next one.
        self.inplanes = _STEM_WIDTH
        self.dilation = 1

        self.conv1, self.bn1 = _convolution(3, _STEM_WIDTH, 7, stride=2), self._norm_layer(_STEM_WIDTH)
        self.relu = nn.ReLU(inplace=True)
        self.maxpool = nn.MaxPool2d(3, stride=2, padding=1)
        for stage, (depth, dilate) in enumerate(zip(layers, (False, *dilates), strict=True)):
            blocks = self._make_layer(block, _STEM_WIDTH << stage, depth, 2 if stage > 0 else 1, dilate)
            self.add_module(f"layer{stage + 1}", blocks)
        self.avgpool = nn.AdaptiveAvgPool2d((1, 1))
        self.fc = nn.Linear(self.inplanes, num_classes)

        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight, mode="fan_out", nonlinearity="relu")
            elif zero_init_residual and isinstance(module, _Block):
                scale = (module.bn3 if isinstance(module, Bottleneck) else module.bn2).weight
                if scale is not None:
                    nn.init.zeros_(scale)

    def _make_layer(
        self, block: type[BasicBlock | Bottleneck], planes: int, blocks: int, stride: int = 1, dilate: bool = False
    ) -> nn.Sequential:
        """The next stage. Only its first block changes the image's size and the number of channels."""
        inputs, outputs, entry_dilation = self.inplanes, planes * block.expansion, self.dilation
        self.inplanes = outputs
        if dilate:
            self.dilation, stride = self.dilation * stride, 1
        shortcut = None
        if (stride, inputs) != (1, outputs):
            shortcut = nn.Sequential(_convolution(inputs, outputs, 1, stride), self._norm_layer(outputs))
        shared: dict[str, Any] = {"groups": self.groups, "base_width": self.base_width, "norm_layer": self._norm_layer}
        return nn.Sequential(
            block(inputs, planes, stride, shortcut, dilation=entry_dilation, **shared),
            *(block(outputs, planes, dilation=self.dilation, **shared) for _ in range(blocks - 1)),
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.maxpool(self.relu(self.bn1(self.conv1(x))))
        for stage in (self.layer1, self.layer2, self.layer3, self.layer4):
            x = stage(x)
        logits: Tensor = self.fc(self.avgpool(x).flatten(1))
        return logits


_DEPTHS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3), 101: (3, 4, 23, 3), 152: (3, 8, 36, 3)}


def _build(depth: int, options: dict[str, Any], **fixed: int) -> ResNet:
    # `progress` only concerns downloads, and there are none.
    options.pop("progress", None)
    if options.pop("weights", None) is not None or options.pop("pretrained", False):
        raise NotImplementedError(
            "Rushlight ships no pretrained weights. Build the model with weights=None, then call "
            "model.load_state_dict(state_dict) with tensors under torchvision's or timm's names."
        )
    for name, value in fixed.items():
        if options.setdefault(name, value) != value:
            raise ValueError(f"this model has {name}={value}, but got {options[name]}")
    return ResNet(Bottleneck if depth >= 50 else BasicBlock, _DEPTHS[depth], **options)


def resnet18(**kwargs: Any) -> ResNet:
    """ResNet-18. Keywords go to `ResNet`."""
    return _build(18, kwargs)


def resnet34(**kwargs: Any) -> ResNet:
    """ResNet-34. Keywords go to `ResNet`."""
    return _build(34, kwargs)


def resnet50(**kwargs: Any) -> ResNet:
    """ResNet-50. Keywords go to `ResNet`."""
    return _build(50, kwargs)


def resnet101(**kwargs: Any) -> ResNet:
    """ResNet-101. Keywords go to `ResNet`."""
    return _build(101, kwargs)


def resnet152(**kwargs: Any) -> ResNet:
    """ResNet-152. Keywords go to `ResNet`."""
    return _build(152, kwargs)


def resnext50_32x4d(**kwargs: Any) -> ResNet:
    """ResNeXt-50 with 32 groups of 4 channels in the first stage. Keywords go to `ResNet`."""
    return _build(50, kwargs, groups=32, width_per_group=4)


def resnext101_32x8d(**kwargs: Any) -> ResNet:
    """ResNeXt-101 with 32 groups of 8 channels in the first stage. Keywords go to `ResNet`."""
    return _build(101, kwargs, groups=32, width_per_group=8)


def resnext101_64x4d(**kwargs: Any) -> ResNet:
    """ResNeXt-101 with 64 groups of 4 channels in the first stage. Keywords go to `ResNet`."""
    return _build(101, kwargs, groups=64, width_per_group=4)


def wide_resnet50_2(**kwargs: Any) -> ResNet:
    """ResNet-50 with bottlenecks twice as wide. Keywords go to `ResNet`."""
    return _build(50, kwargs, width_per_group=128)


def wide_resnet101_2(**kwargs: Any) -> ResNet:
    """ResNet-101 with bottlenecks twice as wide. Keywords go to `ResNet`."""
    return _build(101, kwargs, width_per_group=128)
