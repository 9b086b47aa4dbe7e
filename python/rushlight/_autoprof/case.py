"""What a row of the table says, and the points at which it can be measured."""

from __future__ import annotations

from typing import Literal, NamedTuple

SIZES = ("small", "medium", "large")
LAYOUTS = ("contiguous", "transposed")
PASSES = ("forward", "backward")

# What two libraries must agree on, beyond the shapes and dtypes of the results: all "values"; those of the "first"
# result, where the others are not unique; "magnitudes", where signs are not; "moments" of random draws; only "shapes".
Agreement = Literal["values", "first", "magnitudes", "moments", "shapes"]


class Case(NamedTuple):
    """One call of an operator, at any size."""

    # The name under `torch`, such as "sum", "Tensor.view" or "nn.functional.relu".
    operator: str
    # Python source in the names of inputs.py. It is evaluated beforehand, so only the operator itself is timed.
    arguments: str
    agreement: Agreement = "values"
    # Whether the first argument may be transposed in memory, and whether the result has a gradient to time.
    transposes: bool = True
    differentiates: bool = True
    # The peer's operator and arguments, where it has none of this name. Empty if it has nothing of the kind.
    counterpart: tuple[str, ...] | None = None

    def __str__(self) -> str:
        return f"{self.operator}({self.arguments})"

    @property
    def name(self) -> str:
        return self.operator.rpartition(".")[2]

    @property
    def is_in_place(self) -> bool:
        if self.name.startswith("__"):
            return self.name in ("__setitem__", "__iadd__", "__imul__")
        return self.name.endswith("_")
