"""Running parts of a model on another engine."""

from __future__ import annotations

import abc
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rushlight import _C
from rushlight._C import Tensor
from rushlight.graph._captured import CapturedModule
from rushlight.graph._parts import Part, Step
from rushlight.graph._tracing import DynamicAxes, Program


class Backend(abc.ABC):
    """An engine that runs parts of a graph. `delegate` takes one."""

    @abc.abstractmethod
    def supports(self, step: Step) -> bool:
        """Whether a part may have this step."""

    @abc.abstractmethod
    def prepare(self, part: Part) -> Callable[..., Sequence[Tensor]]:
        """A function from a tensor for each of the part's inputs to one for each of its outputs. It changes no input.

        It may keep the values of the weights, because the part is prepared again when one of them changes.
        """

    def _keeps(self) -> _C._Keeps | None:
        """Which composites are steps. By default all are, as the model calls them."""
        return None


class _Seen:
    """Tells whether a weight still has the values that it had."""

    def __init__(self, weight: Tensor) -> None:
        self._state = self._state_of(weight)
        # Memory that was shared, as with NumPy, can change without a sign.
        self._copy = weight.detach().clone() if self._state[0] is None else None

    @staticmethod
    def _state_of(weight: Tensor) -> tuple[Any, ...]:
        return _C._stamp(weight), weight.storage_offset(), weight.stride()

    def matches(self, weight: Tensor) -> bool:
        if self._state != self._state_of(weight):
            return False
        return self._copy is None or self._copy.equal(weight) or self._copy.allclose(weight, 0, 0, equal_nan=True)


class _Delegated:
    """Runs a part. It is given the part's inputs and then its weights."""

    def __init__(self, backend: Backend, graph: _C._Graph, weights: Sequence[Tensor]) -> None:
        self._backend, self._graph, self._count = backend, graph, len(graph.input_names())
        self._prepared = self._prepare(weights)

    def _prepare(self, weights: Sequence[Tensor]) -> tuple[Callable[..., Sequence[Tensor]], Part, list[_Seen]]:
        part = Part(self._graph, weights)
        return self._backend.prepare(part), part, [_Seen(weight) for weight in weights]

    def __call__(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        function, part, seen = self._prepared
        weights = tensors[self._count :]
        if not all(map(_Seen.matches, seen, weights)):
            function, part, seen = self._prepared = self._prepare(weights)
        results = function(*(tensor.detach() for tensor in tensors[: self._count]))
        name = type(self._backend).__name__
        if not isinstance(results, Sequence) or len(results) != len(part.outputs):
            raise TypeError(f"{name} must give a list of {len(part.outputs)} tensors for this part:\n{part}")
        for result, value in zip(results, part.outputs, strict=True):
            if not isinstance(result, Tensor):
                raise TypeError(f"{name} must give tensors, but gave a {type(result).__name__}")
            is_alike = (result.dtype, result.device.type, result.dim()) == (
                value.dtype,
                value.device.type,
                len(value.shape),
            )
            if not is_alike or any(
                size not in (None, got) for size, got in zip(value.shape, result.shape, strict=True)
            ):
                raise RuntimeError(f"{name} gave {result.dtype} {list(result.shape)} on {result.device} for {value}")
        return list(results)


def delegate(
    model: Callable[..., Any],
    example_inputs: Any,
    backend: Backend,
    dynamic_axes: DynamicAxes | None = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
) -> CapturedModule:
    """Captures a model as `capture` does, and has `backend` run the steps that it supports, in as few parts as can be.

    The result is for inference: asking for a gradient through it raises.
    """
    if not isinstance(backend, Backend):
        raise TypeError(f"expected a graph.Backend, but got {backend!r}")
    program = Program(model, example_inputs, kwargs)
    traced = program.trace(dynamic_axes or {}, backend._keeps())

    def weights_of(graph: _C._Graph) -> list[Tensor]:
        return [program.weights[name] for name in graph.weight_names()]

    name = type(backend).__name__
    graph = _C._delegate(
        traced.graph,
        name,
        lambda step: bool(backend.supports(Part(step, weights_of(step)).steps[0])),
        lambda part: _Delegated(backend, part, weights_of(part)),
    )
    return CapturedModule(program, traced._replace(graph=graph, functions=[f"the parts that {name} runs"]))
