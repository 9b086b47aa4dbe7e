"""Runs a module's backward hooks, from two nodes that are put in the graph on either side of its forward pass."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from rushlight._C import Tensor, is_grad_enabled
from rushlight.autograd import Function

if TYPE_CHECKING:
    from rushlight.nn.modules._hooks import Hook
    from rushlight.nn.modules.module import Module

Gradients = tuple[Tensor | None, ...]
Visit = Callable[[Gradients], Gradients]


class _Tap(Function):
    """Passes tensors on unchanged, and their gradients back through `visit`."""

    @staticmethod
    def forward(ctx: Any, visit: Visit, zeros_for_none: bool, *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.visit = visit
        ctx.set_materialize_grads(zeros_for_none)
        ctx.mark_non_differentiable(*(tensor for tensor in tensors if not tensor.requires_grad))
        return tensors

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> Gradients:
        return (None, None, *ctx.visit(grads))


def _tap(values: tuple[Any, ...], visit: Visit, zeros_for_none: bool) -> tuple[Any, ...] | None:
    """`values` with their gradients led through `visit`, which gets one for each. None if none will have any."""
    places = [i for i, value in enumerate(values) if isinstance(value, Tensor)]
    if not is_grad_enabled() or not any(values[i].requires_grad for i in places):
        return None
    count = len(values)

    def visit_in_place(grads: Gradients) -> Gradients:
        known = dict(zip(places, grads, strict=True))
        visited = visit(tuple(known.get(i) for i in range(count)))
        return tuple(visited[i] for i in places)

    tapped = dict(zip(places, _Tap.apply(visit_in_place, zeros_for_none, *(values[i] for i in places)), strict=True))
    return tuple(tapped.get(i, value) for i, value in enumerate(values))


def _replacement(returned: Any, grads: Gradients, kind: str) -> Gradients:
    if returned is None:
        return grads
    if len(returned) != len(grads):
        raise RuntimeError(f"a backward {kind} returned {len(returned)} gradients, but was given {len(grads)}")
    return tuple(returned)


class GradientWatch:
    """The backward hooks of one call."""

    def __init__(self, module: Module, before: list[Hook], after: list[Hook]) -> None:
        self.module = module
        self.before = before
        self.after = after
        self.input_count = 0
        self.inputs_are_tapped = False
        self.grad_output: Gradients | None = None

    def enter(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        tapped = _tap(args, self._visit_inputs, zeros_for_none=True)
        self.input_count = len(args)
        self.inputs_are_tapped = tapped is not None
        return tapped or args

    def leave(self, output: Any) -> Any:
        if isinstance(output, Tensor):
            return self.leave((output,))[0]
        if not isinstance(output, tuple):
            warnings.warn(
                f"backward hooks need a module to return a Tensor or a tuple, but got {type(output).__name__}",
                stacklevel=5,
            )
            return output
        tapped = _tap(output, self._visit_outputs, zeros_for_none=False)
        if tapped is None:
            return output
        return tapped if type(output) is tuple else type(output)(*tapped)

    def _visit_outputs(self, grad_output: Gradients) -> Gradients:
        for hook in self.before:
            grad_output = _replacement(hook(self.module, grad_output), grad_output, "pre-hook")
        self.grad_output = grad_output
        if not self.inputs_are_tapped and any(g is not None for g in self._visit_inputs((None,) * self.input_count)):
            raise RuntimeError("a backward hook returned gradients, but no input of its module requires one")
        return grad_output

    def _visit_inputs(self, grad_input: Gradients) -> Gradients:
        grad_output, self.grad_output = self.grad_output, None
        # A second derivative can reach the inputs without having passed the outputs.
        if grad_output is not None:
            for hook in self.after:
                grad_input = _replacement(hook(self.module, grad_input, grad_output), grad_input, "hook")
        return grad_input
