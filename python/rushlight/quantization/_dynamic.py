"""Dynamic quantization by swapping modules, for models that cannot be captured, such as those that generate text."""

from __future__ import annotations

import copy

from rushlight import _C
from rushlight._C import Tensor
from rushlight.nn.modules.activation import MultiheadAttention
from rushlight.nn.modules.linear import Linear
from rushlight.nn.modules.module import Module
from rushlight.quantization._settings import Layers, lies_under, logger, narrow_weights, paths_of


class _QInt8:
    """PyTorch's name for what `quantize_dynamic` makes. No tensor has it: quantized weights are plain int8."""

    def __repr__(self) -> str:
        return "rushlight.qint8"


qint8 = _QInt8()


class DynamicLinear(Module):
    """A linear layer for inference, with int8 weights, that quantizes each row of its input as it comes."""

    weight_int8: Tensor
    weight_scales: Tensor
    bias: Tensor | None

    def __init__(self, layer: Linear, reduce_range: bool | None = None) -> None:
        super().__init__()
        if not layer.weight.isfinite().all():
            raise ValueError("a weight that is not finite cannot be quantized")
        self.in_features, self.out_features = layer.in_features, layer.out_features
        self._is_narrow = narrow_weights(reduce_range)
        values, scales = _C.ops._quantize_weight(layer.weight, self._is_narrow)
        self.register_buffer("weight_int8", values)
        self.register_buffer("weight_scales", scales)
        self.register_buffer("bias", None if layer.bias is None else layer.bias.detach().clone())

    @property
    def weight(self) -> Tensor:
        """A floating-point copy of the weight."""
        return self.weight_int8 * self.weight_scales[:, None]

    def forward(self, input: Tensor) -> Tensor:
        scales = self.weight_scales.float()
        return _C.ops._dynamic_int8_linear(input, self.weight_int8, scales, self.bias, self._is_narrow)

    def get_extra_state(self) -> Tensor:
        """Whether the weights have 7 bits, which a state dict from another processor may say otherwise."""
        return _C.tensor(self._is_narrow)

    def set_extra_state(self, state: Tensor) -> None:
        self._is_narrow = bool(state)

    def extra_repr(self) -> str:
        return f"in_features={self.in_features}, out_features={self.out_features}, bits={8 - self._is_narrow}"


def quantize_dynamic(
    model: Module,
    qconfig_spec: Layers | None = None,
    dtype: object = qint8,
    mapping: None = None,
    inplace: bool = False,
    *,
    exclude: Layers = (),
    reduce_range: bool | None = None,
) -> Module:
    """The model in evaluation mode, with each `Linear` replaced by a `DynamicLinear`. It is a copy unless `inplace`.

    `qconfig_spec` limits that to some names, classes or modules, and `exclude` leaves some out.
    """
    if dtype not in (qint8, _C.int8) or mapping is not None or isinstance(qconfig_spec, dict):
        raise NotImplementedError("quantize_dynamic offers only int8, with no mapping and no dict of configurations")
    chosen, excluded = paths_of(model, [""] if qconfig_spec is None else qconfig_spec), paths_of(model, exclude)
    modules = dict(model.named_modules(remove_duplicate=False))
    # Attention reads its projection's weight, and never calls it.
    excluded |= {path for path, module in modules.items() if isinstance(module, MultiheadAttention)}
    layers = [path for path, module in modules.items() if type(module) is Linear]
    layers = [path for path in layers if lies_under(path, chosen) and not lies_under(path, excluded)]
    if idle := [path for path in chosen - excluded if not any(lies_under(layer, [path]) for layer in layers)]:
        if not layers or not all(isinstance(modules.get(path), Linear) for path in idle):
            path = min(idle)
            culprit = f"{type(modules[path]).__name__ if path in modules else 'weight'} {path!r}" if path else "model"
            raise ValueError(f"only Linear layers can be quantized dynamically, and the {culprit} has none")

    model = (model if inplace else copy.deepcopy(model)).eval()
    replacements: dict[Module, Module] = {}
    for path in layers:
        layer = model.get_submodule(path)
        if isinstance(layer, Linear):
            if layer not in replacements:
                replacements[layer] = DynamicLinear(layer, reduce_range).eval()
                replacements[layer]._forward_pre_hooks, replacements[layer]._forward_hooks = (
                    layer._forward_pre_hooks,
                    layer._forward_hooks,
                )
            if path:
                model.set_submodule(path, replacements[layer])
    logger.info("Quantized %d linear layers dynamically", len(replacements))
    return replacements.get(model, model)
