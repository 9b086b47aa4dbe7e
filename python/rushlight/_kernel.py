"""Kernels in index notation. docs/kernels.md describes the language."""

from __future__ import annotations

from typing import Any

from rushlight import _C
from rushlight.compiler._wrappers import Plans


class Kernel:
    """What `kernel` returns. `parameters` and `outputs` name its arguments and its results, in order."""

    def __init__(self, source: str) -> None:
        if not isinstance(source, str):
            raise TypeError(f"kernel expects its source as a string, but got {type(source).__name__}")
        self._definition = _C._IndexNotation(source)
        self._compiled_plans = Plans(fullgraph=False)
        self.source = source
        self.__name__ = self._definition.name
        self.parameters = tuple(self._definition.parameters)
        self.outputs = tuple(self._definition.outputs)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if kwargs or len(args) != len(self.parameters):
            args = self._in_order(args, kwargs)
        results = self._compiled_plans.call(self._definition.evaluate, args, {})
        return results[0] if len(results) == 1 else tuple(results)

    def _in_order(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        rest = self.parameters[len(args) :]
        if len(args) > len(self.parameters):
            fault = f"got {len(args)} arguments"
        elif surplus := [name for name in kwargs if name not in rest]:
            fault = f"got {surplus[0]!r} {'twice' if surplus[0] in self.parameters else 'as well'}"
        elif missing := [name for name in rest if name not in kwargs]:
            fault = f"did not get {', '.join(map(repr, missing))}"
        else:
            return (*args, *(kwargs[name] for name in rest))
        raise TypeError(f"{self.__name__} takes ({', '.join(self.parameters)}), but {fault}")

    def __reduce__(self) -> tuple[Any, ...]:
        return kernel, (self.source,)

    def __repr__(self) -> str:
        return f"<{self.__name__}({', '.join(self.parameters)}) -> ({', '.join(self.outputs)})>"


def kernel(source: str) -> Kernel:
    """A differentiable function from statements in index notation, whose ranges follow from the arguments' sizes.

    >>> linear = rushlight.kernel("out(b, o) +=! x(b, i) * w(o, i)")
    >>> linear(rushlight.ones(2, 3), w=rushlight.ones(1, 3))
    tensor([[3.],
            [3.]])
    """
    return Kernel(source)
