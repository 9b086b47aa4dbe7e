"""Presents a model to the tracer as a function from tensors to tensors."""

from __future__ import annotations

import contextlib
import os
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from types import FrameType
from typing import Any, NamedTuple, TypeAlias

from rushlight import _C
from rushlight._C import Tensor
from rushlight.autograd import function
from rushlight.graph._nesting import CallForm, Nesting, distinct
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import is_lazy
from rushlight.utils import _pytree

Axes: TypeAlias = Mapping[int, str] | Sequence[int]
DynamicAxes: TypeAlias = Mapping[Any, Axes]

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def named_axes(name: str, rank: int, axes: Axes) -> dict[int, str]:
    """The name of each dynamic dimension of a tensor, counted from the front."""
    if isinstance(axes, str) or not isinstance(axes, Mapping | Sequence):
        raise TypeError(f"the dynamic axes of {name} must be a list of dimensions or a dict of names, not {axes!r}")
    found = {}
    for dim in axes:
        if not isinstance(dim, int) or not -rank <= dim < rank:
            raise ValueError(f"{name} has {rank} dimensions, so {dim!r} cannot be a dynamic axis of it")
        label = axes[dim] if isinstance(axes, Mapping) else f"{name}_dim_{dim % rank}"
        if not isinstance(label, str) or not label:
            raise TypeError(f"the name of a dynamic axis must be a string, but got {label!r} for {name}")
        found[dim % rank] = label
    return found


class Traced(NamedTuple):
    graph: _C._Graph
    outputs: Nesting
    #: What the graph has only the forward pass of, such as the autograd Functions that the model applied.
    functions: list[str]


class Program:
    """A model or a function, with example arguments."""

    def __init__(self, model: Callable[..., Any], args: Any, kwargs: Mapping[str, Any] | None = None) -> None:
        if not callable(model):
            raise TypeError(f"expected a module or a function, but got {type(model).__name__}")
        args = args if type(args) is tuple else (args,)
        self.model = model
        owner = model if isinstance(model, Module) else getattr(model, "__self__", None)
        self.module = owner if isinstance(owner, Module) else Module()
        self.form = CallForm(model.forward if isinstance(model, Module) else model, args, kwargs or {})
        self.examples = self.form.flatten(args, kwargs or {})
        self.weights: dict[str, Tensor] = dict(self.module.named_parameters()) | dict(self.module.named_buffers())
        for name, weight in self.weights.items():
            if is_lazy(weight):
                raise RuntimeError(f"{name} has no shape yet. Call the model once before it is captured.")
        self.input_names = distinct(self.form.nesting.names(), self.weights)
        self._scopes = {id(module): path for path, module in self.module.named_modules()}

    def trace(self, dynamic_axes: DynamicAxes, keeps: _C._Keeps | None = None, is_frozen: bool = False) -> Traced:
        """`keeps` and `is_frozen` are as in src/graph/trace.h."""
        outputs: dict[str, Nesting] = {}
        functions: dict[str, None] = {}

        def run(tensors: tuple[Tensor, ...]) -> tuple[list[Tensor], str]:
            args, kwargs = self.form.build(tensors)
            result = self.model(*args, **kwargs)
            outputs["last"] = nesting = Nesting(result, "results")
            return [leaf for leaf in _pytree.tree_leaves(result) if isinstance(leaf, Tensor)], str(nesting)

        def note(applied: type) -> None:
            if _C._is_tracing():
                functions[applied.__name__] = None

        examples = list(zip(self.input_names, self.examples, strict=True))
        axes = self._numbered(dynamic_axes)
        function._observers.append(note)
        try:
            # They would be about sizes that the user never gave.
            with warnings.catch_warnings(action="ignore") if axes else contextlib.nullcontext():
                graph = _C._trace(run, examples, list(self.weights.items()), axes, self._locate, keeps, is_frozen)
        finally:
            function._observers.remove(note)
        return Traced(graph, outputs["last"], list(functions))

    def _numbered(self, dynamic_axes: DynamicAxes) -> list[tuple[int, int, str]]:
        found = {}
        for key, axes in dynamic_axes.items():
            place = self.input_names.index(key) if key in self.input_names else key
            if not isinstance(place, int) or not 0 <= place < len(self.examples):
                raise ValueError(f"dynamic_axes names {key!r}, but the inputs are {self.input_names}")
            for dim, label in named_axes(self.input_names[place], self.examples[place].dim(), axes).items():
                found[place, dim] = label
        return [(place, dim, label) for (place, dim), label in sorted(found.items())]

    def _locate(self) -> tuple[str, str]:
        """The path of the innermost module that is running, and the innermost line that is not Rushlight's own."""
        scope = place = None
        innermost = ""
        frame: FrameType | None = sys._getframe(1)
        while frame is not None and frame.f_code is not Program.trace.__code__ and (scope is None or place is None):
            code = frame.f_code
            if scope is None and code.co_argcount > 0 and code.co_varnames[0] == "self":
                scope = self._scopes.get(id(frame.f_locals.get("self")))
            if place is None and not code.co_filename.startswith(_PACKAGE):
                place = f"{code.co_filename}:{frame.f_lineno}"
            if not innermost and code.co_filename != __file__:
                innermost = f"{code.co_filename}:{frame.f_lineno}"
            frame = frame.f_back
        return scope or "", place or innermost
