"""Looking at what was compiled."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight import _C
from rushlight.compiler._wrappers import Plans


class CompiledGraph:
    """A stretch of kernels that a compiled function has run. `graphs` gives them."""

    def __init__(self, plan: _C._Plan) -> None:
        self._plan = plan

    @property
    def is_backward(self) -> bool:
        """Whether it was captured in a backward pass that began outside the function."""
        return self._plan.is_backward

    @property
    def runs(self) -> int:
        """How often it had run when `graphs` was called."""
        return self._plan.runs

    @property
    def peak_bytes(self) -> int:
        """The most memory that its results and temporaries take at once, without the kernels' scratch."""
        return self._plan.peak_bytes

    def operators(self, optimized: bool = True) -> list[str]:
        """The name of each step that runs on every call, after the passes or before them."""
        return self._plan.operators(optimized)

    def text(self, optimized: bool = True) -> str:
        """One line for each step, after the passes or before them."""
        return self._plan.text(optimized)

    def dot(self, optimized: bool = True) -> str:
        """The same as a picture, in Graphviz's language."""
        return self._plan.dot(optimized)

    def __str__(self) -> str:
        return self.text()

    def __repr__(self) -> str:
        kind = "backward" if self.is_backward else "forward"
        before, after = len(self.operators(False)), len(self.operators())
        return f"<CompiledGraph, {kind}: {before} steps as captured, {after} optimized>"


def graphs(compiled: Callable[..., Any]) -> list[CompiledGraph]:
    """The graphs that a compiled module or function has needed so far, oldest first."""
    plans = getattr(compiled, "_compiled_plans", None)
    if not isinstance(plans, Plans):
        raise TypeError(f"expected a module or function that compile returned, but got {type(compiled).__name__}")
    return [CompiledGraph(plan) for plan in sorted(plans.native.plans(), key=lambda plan: plan.number)]
