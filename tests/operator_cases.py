"""The harness behind tests/operators: one row checks an operator against PyTorch in every way that applies.

    test_add = check_cases(case("add", Data(3, 4), Data(4), alpha=2, dtypes=ALL))

A row compares values, dtypes and shapes for each dtype and each arrangement of the inputs in memory; the strides of
results; gradients of the first and second order; and the in-place and `out=` forms. Where PyTorch raises for a dtype,
the row must leave that dtype out. `refusal` rows compare the type of the exception instead.
"""

import dataclasses
import functools
import types
from collections.abc import Callable

import numpy as np
import pytest
import torch
from both import in_hidden_layout
from oracle import TOLERANCE, assert_matches, is_inexact, to_framework

import rushlight

WIDE_FLOATS = ("float32", "float64")
FLOATS = (*WIDE_FLOATS, "float16", "bfloat16")
INTEGERS = ("uint8", "int8", "int16", "int32", "int64")
NUMBERS = (*FLOATS, *INTEGERS)
ALL = (*NUMBERS, "bool")
COMPLEX = ("complex64", "complex128")
ARRANGEMENTS = ("contiguous", "gapped", "reversed", "hidden")


class Data:
    """A tensor argument: seeded uniform values, or the given `values`. It has the row's dtype unless `dtype` is set."""

    def __init__(self, *shape, low=-3.0, high=3.0, values=None, dtype=None, grad=True):
        self.shape, self.low, self.high, self.values, self.dtype, self.grad = shape, low, high, values, dtype, grad

    def __repr__(self):
        return "x".join(map(str, self.shape if self.values is None else np.shape(self.values))) or "0d"

    def array(self, rng, dtype):
        if self.values is not None:
            return np.array(self.values)
        if dtype == "bool":
            return rng.random(self.shape) < 0.5
        if dtype in FLOATS:
            return rng.uniform(self.low, self.high, self.shape)
        if dtype in COMPLEX:
            return rng.uniform(self.low, self.high, self.shape) + 1j * rng.uniform(self.low, self.high, self.shape)
        low = max(self.low, 0) if dtype.startswith("u") else self.low
        return rng.integers(np.ceil(low), max(np.ceil(self.high), np.ceil(low) + 1), self.shape)


def ints(*values, dtype="int64"):
    """A tensor argument that holds these integers, whatever the row's dtype."""
    return Data(values=values, dtype=dtype)


def places(*shape, high):
    """A tensor argument of seeded indices below `high`."""
    return Data(*shape, low=0, high=high, dtype="int64")


class Named:
    """An attribute of the framework as an argument, such as Named("float64")."""

    def __init__(self, name):
        self.name = name

    def __repr__(self):
        return self.name


def _arrange(framework, tensor, arrangement):
    shape = tuple(tensor.shape)
    if arrangement == "gapped":
        return framework.zeros(*shape, 2, dtype=tensor.dtype).select(-1, 1).copy_(tensor)
    if arrangement == "reversed":
        order = tuple(reversed(range(len(shape))))
        return framework.zeros(shape[::-1], dtype=tensor.dtype).permute(order).copy_(tensor)
    if arrangement == "hidden" and framework is rushlight and len(shape) > 2:
        return in_hidden_layout(tensor)
    return tensor


def _flatten(result):
    return [leaf for item in result for leaf in _flatten(item)] if isinstance(result, tuple | list) else [result]


def _differentiable(results):
    return [item for item in _flatten(results) if getattr(item, "requires_grad", False)]


@dataclasses.dataclass
class Case:
    target: str | Callable
    args: tuple
    kwargs: dict
    dtypes: tuple
    orders: int
    tolerance: float | None
    strides: bool
    raises: bool = False

    def __str__(self):
        name = self.target if isinstance(self.target, str) else f"line{self.target.__code__.co_firstlineno}"
        words = [*map(repr, self.args), *(f"{key}={value!r}" for key, value in self.kwargs.items())]
        return f"{name}({','.join(words)})".replace(" ", "")

    def function(self, framework, name=None):
        name = name or self.target
        if callable(name):
            return functools.partial(name, framework)
        return functools.reduce(getattr, name.split("."), framework)

    def arguments(self, framework, dtype, arrangement="contiguous", leaves=None):
        """The call's arguments. With `leaves`, floating-point data requires grad and is collected there."""
        rng = np.random.default_rng(0)

        def make(spec):
            if isinstance(spec, Named):
                return getattr(framework, spec.name)
            if type(spec) in (tuple, list):
                return type(spec)(map(make, spec))
            if not isinstance(spec, Data):
                return spec
            own = spec.dtype or dtype
            tensor = _arrange(framework, to_framework(framework, spec.array(rng, own), own), arrangement)
            if leaves is not None and spec.grad and is_inexact(tensor):
                leaves.append(tensor.detach().requires_grad_())
                return leaves[-1]
            return tensor

        return make(list(self.args)), {key: make(value) for key, value in self.kwargs.items()}

    def run(self, framework, dtype, arrangement="contiguous", leaves=None, in_place=None):
        args, kwargs = self.arguments(framework, dtype, arrangement, leaves)
        if in_place and leaves is not None:
            args[0] = args[0].clone()
        result = self.function(framework, in_place)(*args, **kwargs)
        assert not in_place or result is args[0]
        return result

    def compare(self, ours, theirs, label):
        floats = [item for item in _flatten(theirs) if isinstance(item, torch.Tensor) and is_inexact(item)]
        loosest = max((TOLERANCE[str(item.dtype).split(".")[1]] for item in floats), default=0)
        assert_matches(ours, theirs, self.tolerance and max(self.tolerance, loosest), label)

    def check_values(self, dtype):
        for arrangement in ARRANGEMENTS:
            ours, theirs = self.run(rushlight, dtype, arrangement), self.run(torch, dtype, arrangement)
            self.compare(ours, theirs, f"{dtype}, {arrangement}")
            for got, want in zip(_flatten(ours), _flatten(theirs), strict=True):
                if self.strides and arrangement in ("contiguous", "hidden") and isinstance(want, torch.Tensor):
                    assert got.is_contiguous() == want.is_contiguous(), f"strides for {dtype}, {arrangement}"

    def gradients(self, framework, dtype, arrangement, orders, in_place=None):
        leaves, found = [], []
        outputs = self.run(framework, dtype, arrangement, leaves, in_place)
        rng = np.random.default_rng(1)
        for order in range(orders):
            outputs = _flatten(outputs)
            seeds = [rng.uniform(-1, 1, tuple(getattr(output, "shape", ()))) for output in outputs]
            pairs = [(output, seed) for output, seed in zip(outputs, seeds, strict=True) if _differentiable(output)]
            pairs = [(output, seed + 1j * np.cos(5 * seed) if output.is_complex() else seed) for output, seed in pairs]
            seeds = [to_framework(framework, seed).to(output.dtype).requires_grad_() for output, seed in pairs]
            outputs, grads = [output for output, _ in pairs], [None] * len(leaves)
            if outputs:
                grads = framework.autograd.grad(
                    outputs, leaves, seeds, create_graph=order + 1 < orders, allow_unused=True
                )
            outputs = [framework.zeros_like(x) if grad is None else grad for x, grad in zip(leaves, grads, strict=True)]
            found.append(outputs)
            # The next order also differentiates with respect to the incoming gradients.
            leaves = leaves + seeds
        return found

    def check_gradients(self, in_place=None):
        for dtype in (dtype for dtype in self.dtypes if dtype in WIDE_FLOATS + COMPLEX):
            for orders in sorted({1, self.orders if dtype in ("float64", "complex128") else 1}):
                for arrangement in ("contiguous", "reversed", "hidden"):
                    ours = self.gradients(rushlight, dtype, arrangement, orders, in_place)
                    theirs = self.gradients(torch, dtype, arrangement, orders)
                    self.compare(ours, theirs, f"gradients for {dtype}, {arrangement}, in place: {in_place}")

    def check_other_forms(self):
        if not isinstance(self.target, str) or self.target.count(".") > self.target.startswith("Tensor."):
            return
        name, dtype = self.target.removeprefix("Tensor."), self.dtypes[0]
        want = self.run(torch, dtype)
        if not isinstance(want, torch.Tensor):
            return
        first = self.arguments(torch, dtype)[0][0] if self.args else None
        fits = isinstance(first, torch.Tensor) and (first.shape, first.dtype) == (want.shape, want.dtype)
        if fits and hasattr(rushlight.Tensor, f"{name}_"):
            for arrangement in ARRANGEMENTS:
                got = self.run(rushlight, dtype, arrangement, in_place=f"Tensor.{name}_")
                self.compare(got, want, f"in place, {arrangement}")
            if self.orders:
                self.check_gradients(f"Tensor.{name}_")
        function = self.function(rushlight)
        if name == self.target and not isinstance(function, types.FunctionType) and want._base is None:
            if not all(not refuses for *_, refuses in getattr(function, "_signatures", [(True,)])):
                return
            args, kwargs = self.arguments(rushlight, dtype)
            for shape in ((0,), tuple(want.shape)):
                out = rushlight.empty(shape, dtype=getattr(rushlight, str(want.dtype).split(".")[1]))
                assert function(*args, **kwargs, out=out) is out
                self.compare(out, want, "out=")

    def check_refusal(self):
        with pytest.raises(Exception) as theirs:
            self.run(torch, self.dtypes[0])
        expected = next(kind for kind in type(theirs.value).__mro__ if kind.__module__ == "builtins")
        with pytest.raises(expected):
            self.run(rushlight, self.dtypes[0])

    def check(self):
        if self.raises:
            self.check_refusal()
            return
        for dtype in self.dtypes:
            self.check_values(dtype)
        if self.orders:
            self.check_gradients()
        self.check_other_forms()


def case(target, *args, dtypes=FLOATS, orders=2, tolerance=None, strides=True, **kwargs):
    """A row. `target` is a dotted name below the package, or a function of the framework's module and the arguments.

    `orders` is how many orders of gradient to compare. `tolerance` can only loosen the one for each dtype.
    """
    return Case(target, args, kwargs, tuple(dtypes), orders, tolerance, strides)


class _ByDifferences(Case):
    def check(self):
        args, kwargs = self.arguments(rushlight, "float64", leaves=[])

        def function(*args):
            rushlight.manual_seed(0)
            return self.function(rushlight)(*args, **kwargs)

        assert rushlight.autograd.gradcheck(function, args) and rushlight.autograd.gradgradcheck(function, args)


def by_differences(target, *args, **kwargs):
    """A row whose two orders of gradient are checked by finite differences, where PyTorch has no second one."""
    return _ByDifferences(target, args, kwargs, ("float64",), 2, None, False)


def refusal(target, *args, dtypes=("float32",), **kwargs):
    """A row for a call that PyTorch refuses. Rushlight must raise the same type of exception."""
    return Case(target, args, kwargs, tuple(dtypes), 0, None, strides=False, raises=True)


def check_cases(*rows):
    """A test function with one test for each row."""

    @pytest.mark.parametrize("row", rows, ids=str)
    def test(row):
        row.check()

    test.rows = rows
    return test
