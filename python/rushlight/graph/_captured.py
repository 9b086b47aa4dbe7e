"""A module that runs a captured graph."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from typing import Any, NoReturn, Self

from rushlight import _C
from rushlight._C import Tensor
from rushlight.autograd.function import Function
from rushlight.autograd.grad_mode import set_grad_enabled
from rushlight.graph._tracing import DynamicAxes, Program, Traced
from rushlight.nn.modules.module import Module


class _WithoutBackward(Function):
    """Passes results on, and raises if their gradient is asked for."""

    @staticmethod
    def forward(ctx: Any, functions: list[str], count: int, *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.functions = functions
        return tuple(tensor.clone() for tensor in tensors[:count])

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> NoReturn:
        raise NotImplementedError(
            f"this graph has no gradient: it holds the forward pass of {', '.join(ctx.functions)}, but not the backward"
        )


def _share_weights(source: Module, target: Module) -> None:
    """Gives `target` the same parameters and buffers under the same paths, in modules that do nothing."""
    target._parameters.update(source._parameters)
    target._buffers.update(source._buffers)
    target._non_persistent_buffers_set.update(source._non_persistent_buffers_set)
    for name, child in source._modules.items():
        holder = Module()
        if child is not None:
            _share_weights(child, holder)
        if holder._parameters or holder._buffers or holder._modules:
            target._modules[name] = holder


class CapturedModule(Module):
    """What `capture` returns. It has the model's own parameters and buffers, under the same names."""

    def __init__(self, program: Program, traced: Traced) -> None:
        super().__init__()
        self._graph, self._outputs, self._functions = traced
        self._inputs = program.form
        self._contiguous = [example.is_contiguous() for example in program.examples]
        self._captured_mode = program.module.training if any(program.module.children()) or program.weights else None
        self.training = program.module.training
        _share_weights(program.module, self)

    def _weights(self) -> list[Tensor]:
        """The graph's last inputs."""
        found = []
        for name in self._graph.weight_names():
            *path, leaf = name.split(".")
            holder: Any = self
            for part in path:
                holder = holder._modules[part]
            found.append(holder._parameters[leaf] if leaf in holder._parameters else holder._buffers[leaf])
        return found

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Takes the arguments that the model was captured with. Only their tensors may differ."""
        given = self._inputs.flatten(args, kwargs)
        # Which operators give views, and so what the graph writes to, depends on the strides.
        inputs = [x.contiguous() if was else x for x, was in zip(given, self._contiguous, strict=True)]
        copies = [(x, copy, copy._version) for x, copy in zip(given, inputs, strict=True) if copy is not x]
        inputs += self._weights()
        with set_grad_enabled(_C.is_grad_enabled() and not self._functions):
            results = self._graph.run(inputs)
        for x, copy, version in copies:
            if copy._version != version:
                x.copy_(copy)
        if self._functions and _C.is_grad_enabled():
            results = _WithoutBackward.apply(self._functions, len(results), *results, *inputs)
        return self._outputs.build(results)

    def train(self, mode: bool = True) -> Self:
        """Changes nothing but the flag, and warns of that: dropout and normalisation stay as they were captured."""
        if self._captured_mode not in (None, mode) and mode != self.training:
            kept = "training" if self._captured_mode else "evaluation"
            warnings.warn(
                f"a captured graph stays in {kept} mode. Capture the model again for the other.", stacklevel=2
            )
        return super().train(mode)

    def operators(self) -> list[tuple[str, str]]:
        """For each step, the name of its operator and the path of the module that called it."""
        return [(name, scope) for name, scope, _ in self._graph.steps()]

    def dot(self) -> str:
        """The graph as a picture, in Graphviz's language."""
        return self._graph.dot("")

    def __str__(self) -> str:
        return self._graph.text()

    def __repr__(self) -> str:
        return f"CapturedModule({len(self._graph.steps())} steps on {', '.join(self._graph.input_names())})"


def capture(
    model: Callable[..., Any],
    example_inputs: Any = (),
    dynamic_axes: DynamicAxes | None = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
) -> CapturedModule:
    """A module that makes the same operator calls as a module or function does, without its Python code.

    `example_inputs` is a tuple of positional arguments, or the only one. `dynamic_axes` maps an input's name or number
    to its dimensions that may have other sizes: a list, or a dict that names each. Axes of one name have one size.
    The model is called several times. If a graph could not stand for it, this raises an error that names the line.
    """
    program = Program(model, example_inputs, kwargs)
    return CapturedModule(program, program.trace(dynamic_axes or {}))
