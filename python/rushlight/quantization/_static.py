"""Quantization as a pass over the model's graph."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from rushlight import _C
from rushlight._C import Tensor
from rushlight.autograd.grad_mode import no_grad
from rushlight.graph._captured import CapturedModule
from rushlight.graph._standalone import assemble
from rushlight.graph._tracing import DynamicAxes, Program
from rushlight.nn.modules.module import Module
from rushlight.quantization._settings import Layers, lies_under, logger, narrow_weights, paths_of

_METHODS = ("minmax", "entropy", "dynamic")


def _as_call(batch: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if isinstance(batch, Mapping):
        return (), dict(batch)
    return tuple(batch) if isinstance(batch, tuple | list) else (batch,), {}


def _check_suits(model: Module, batch: Any) -> None:
    args, kwargs = _as_call(batch)
    try:
        inspect.signature(model.forward).bind(*args, **kwargs)
    except TypeError as error:
        raise TypeError(
            f"a batch of calibration_data does not suit {type(model).__name__}.forward: {error}. "
            "If it has labels too, pass inputs_of=lambda batch: batch[0]."
        ) from None


def _trace(model: Module, batch: Any, dynamic_axes: DynamicAxes | None) -> tuple[Program, Any]:
    program = Program(model, *_as_call(batch))

    def trace(axes: DynamicAxes) -> Any:
        return program.trace(axes, _C._quantizer_keeps(), is_frozen=True)

    modes = [(module, module.training) for module in model.modules()]
    try:
        model.eval()
        with no_grad():
            if dynamic_axes is None:
                sizes = [example.shape[:1] for example in program.examples]
                try:
                    return program, trace(
                        {i: {0: "batch"} for i, size in enumerate(sizes) if size and size == sizes[0]}
                    )
                except RuntimeError as error:
                    logger.info("The quantized model will take only the first batch's size: %s", error)
            return program, trace(dynamic_axes or {})
    finally:
        for module, mode in modes:
            module.training = mode


def quantize(
    model: Module,
    calibration_data: Iterable[Any] | Tensor,
    *,
    method: str = "minmax",
    exclude: Layers = (),
    inputs_of: Callable[[Any], Any] | None = None,
    dynamic_axes: DynamicAxes | None = None,
    reduce_range: bool | None = None,
) -> CapturedModule:
    """A copy of the model in evaluation mode whose convolutions and linear layers compute in int8.

    Each batch of `calibration_data` is the model's argument, a tuple or list of its arguments, or a dict of keywords;
    `inputs_of` can pick these from a batch that also has labels. `method` chooses the activations' ranges: "minmax",
    "entropy", or "dynamic", which needs only one batch and quantizes only linear layers. `exclude` has names, classes
    or modules that stay in floating point. By default only the batch may vary; `dynamic_axes` is as in `graph.capture`.
    `reduce_range` keeps weights to 7 bits, which is the default on processors that need it.
    """
    if not isinstance(model, Module):
        raise TypeError(f"quantize expects a Module, but got {type(model).__name__}")
    if method not in _METHODS:
        raise ValueError(f"there is no method {method!r}: expected one of {', '.join(_METHODS)}")
    excluded = paths_of(model, exclude)
    batches = iter([calibration_data] if isinstance(calibration_data, Tensor | Mapping) else calibration_data)
    batches = batches if inputs_of is None else map(inputs_of, batches)
    if (first := next(batches, None)) is None:
        raise ValueError("calibration_data has no batches")

    _check_suits(model, first)
    program, traced = _trace(model, first, dynamic_axes)
    weights = [program.weights[name].detach() for name in traced.graph.weight_names()]
    quantizer = _C._Quantizer(
        traced.graph, weights, lambda scope, name: lies_under(scope, excluded) or lies_under(name, excluded), method
    )
    count = 0
    for batch in () if method == "dynamic" else itertools.chain([first], batches):
        inputs = zip(program.form.flatten(*_as_call(batch)), traced.graph.contiguous_inputs(), strict=True)
        quantizer.observe([x.contiguous() if was_contiguous else x for x, was_contiguous in inputs])
        count += 1
    is_narrow = narrow_weights(reduce_range)
    graph, weights, report = quantizer.finish(is_narrow)
    if not report:
        raise ValueError("the model has no float32 convolution or linear layer to quantize, apart from excluded ones")
    for line in report:
        logger.debug("%s", line)
    logger.info("Quantized %d layers to %d-bit weights (%s, %d batches)", len(report), 8 - is_narrow, method, count)
    return assemble(graph, weights, program.form, traced.outputs)
