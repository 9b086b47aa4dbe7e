"""Operations whose forward and backward passes are written in Python."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ClassVar

from rushlight import _C, _spans
from rushlight._C import Tensor
from rushlight.autograd.grad_mode import no_grad

__all__ = ["Function", "FunctionCtx", "once_differentiable"]


class FunctionCtx(_C._FunctionContext):
    """What a Function's forward pass leaves for its backward pass. It also takes any attribute."""

    needs_input_grad: tuple[bool, ...]
    _function: ClassVar[type[Function]]
    _to_save: tuple[Tensor | None, ...] = ()
    _dirty: tuple[Tensor, ...] = ()
    _non_differentiable: tuple[Tensor, ...] = ()

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keeps tensors for `saved_tensors`, until a backward pass frees the graph."""
        self._to_save = tensors

    def mark_dirty(self, *tensors: Tensor) -> None:
        """Declares the inputs that the forward pass changes in place. It must also return them."""
        self._dirty = tensors

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        """Declares the outputs that have no gradient."""
        self._non_differentiable = tensors

    def _backward(self, *grads: Tensor | None) -> Any:
        function = self._function
        return (function.backward if function.vjp is Function.vjp else function.vjp)(self, *grads)

    def _finish(self, args: tuple[Any, ...], results: tuple[Any, ...]) -> tuple[Any, ...]:
        marks = self._to_save, self._dirty, self._non_differentiable
        # The graph owns this object, so keeping outputs here would make a cycle.
        self._to_save = self._dirty = self._non_differentiable = ()
        return tuple(_C._record_function(self, args, results, *marks))


class Function:
    """The base of an operation with its own gradient. Define `forward` and `backward`, and call `apply`.

    `forward(ctx, *args)` runs without recording. `backward(ctx, *grads)` gets a gradient for each output, and returns
    one, or None, for each argument. If `setup_context(ctx, inputs, output)` is defined, `forward` takes no ctx.

    >>> class StraightThrough(torch.autograd.Function):
    ...     @staticmethod
    ...     def forward(ctx, x):
    ...         return x.round()
    ...
    ...     @staticmethod
    ...     def backward(ctx, grad):
    ...         return grad
    >>> x = torch.tensor([0.3], requires_grad=True)
    >>> torch.autograd.grad(StraightThrough.apply(x), x)
    (tensor([1.]),)
    """

    _context_class: ClassVar[type[FunctionCtx]] = FunctionCtx

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls._context_class = type(f"{cls.__name__}Backward", (FunctionCtx,), {"_function": cls})

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise RuntimeError(f"a Function is not called through an instance. Use {type(self).__name__}.apply(...).")

    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError("a Function must implement forward")

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        raise NotImplementedError("this Function does not implement setup_context")

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Any) -> Any:
        raise NotImplementedError("a Function must implement backward or vjp to be differentiated")

    vjp = backward

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Runs the forward pass, and records it as one step of the graph."""
        for observe in _observers:
            observe(cls)
        takes_context = cls.setup_context is Function.setup_context
        if kwargs or not takes_context:
            args = _positional_arguments(cls.forward, takes_context, args, kwargs)
        ctx = cls._context_class()
        ctx.needs_input_grad = tuple(isinstance(arg, Tensor) and arg.requires_grad for arg in args)
        was_enabled = _C.is_grad_enabled()
        ticket = _C._begin_span(_spans.OPERATOR, cls.__name__) if _C._is_profiling() else 0
        try:
            try:
                _C._set_grad_enabled(False)
                if takes_context:
                    output = cls.forward(ctx, *args)
                else:
                    output = cls.forward(*args)
                    cls.setup_context(ctx, args, output)
            finally:
                _C._set_grad_enabled(was_enabled)
            return ctx._finish(args, output) if isinstance(output, tuple) else ctx._finish(args, (output,))[0]
        finally:
            if ticket:
                _C._end_span(ticket)


# Each is told of every Function that is applied. `graph.capture` adds one, as a graph cannot hold a custom backward.
_observers: list[Callable[[type[Function]], None]] = []


def _positional_arguments(
    forward: Callable[..., Any], takes_context: bool, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, ...]:
    """The arguments in the order of `forward`'s parameters, with its defaults, which is the order of the gradients."""
    import inspect

    context = (None,) if takes_context else ()
    bound = inspect.signature(forward).bind(*context, *args, **kwargs)
    bound.apply_defaults()
    if bound.kwargs:
        raise TypeError(f"apply: a Function cannot have keyword-only arguments, but got {sorted(bound.kwargs)}")
    return bound.args[len(context) :]


class _Undifferentiable(Function):
    """Passes on the first argument's tensors, with a history that leads to the other arguments and raises."""

    @staticmethod
    def forward(ctx: FunctionCtx, results: tuple[Any, ...], *sources: Any) -> tuple[Any, ...]:
        return tuple(result.detach() if isinstance(result, Tensor) else result for result in results)

    @staticmethod
    def backward(ctx: FunctionCtx, *grad_outputs: Any) -> Any:
        raise RuntimeError("cannot differentiate twice through a Function whose backward is @once_differentiable")


def once_differentiable(backward: Callable[..., Any]) -> Callable[..., Any]:
    """Decorates a `backward` that is not written in differentiable operations, so that a second derivative raises."""

    @functools.wraps(backward)
    def wrapper(ctx: FunctionCtx, *grads: Any) -> Any:
        with no_grad():
            output = backward(ctx, *grads)
        if not _C.is_grad_enabled():
            return output
        results = output if isinstance(output, tuple) else (output,)
        return _Undifferentiable.apply(results, *grads, *ctx.saved_tensors)

    return wrapper
