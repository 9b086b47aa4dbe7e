"""Runs one sample in both frameworks and compares the outcomes."""

import dataclasses
from collections.abc import Callable

import numpy as np
import torch
from operator_cases import _flatten
from opinfo import entries
from opinfo.transfer import Arguments
from opinfo.unspecified import (
    FIRST_ORDER_ONLY,
    GROW_IN_PLACE,
    HIDE_THEIR_BASE,
    IGNORE_AUTOCAST,
    IGNORE_OUT,
    LOOSER,
    choices,
    specified_part,
)
from oracle import TOLERANCE, assert_matches, dtype_name, in_double, is_inexact, to_framework, to_numpy

import rushlight


def _is_tensor(value):
    return isinstance(value, torch.Tensor | rushlight.Tensor)


def _layout_name(tensor):
    return str(tensor.layout).split(".")[1]


def _outline(result):
    """All but the values."""
    return [
        (dtype_name(x), _layout_name(x), tuple(x.shape), x.requires_grad) if _is_tensor(x) else None
        for x in _flatten(result)
    ]


def _aliases(result, arguments):
    """Which results are an argument or a view of one, so that writing to them would reach it."""
    roots = {id(x if x._base is None else x._base) for x in arguments}
    return [id(x if x._base is None else x._base) in roots for x in _flatten(result) if _is_tensor(x)]


def _builtin_type(error):
    return next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")


def _is_close_at_scale(got, want):
    """A 16-bit sum that cancels is as inexact as its terms, for whose size the largest element stands."""
    if want.element_size() > 2 or _outline(got.detach()) != _outline(want.detach()):
        return False
    got, expected = in_double(to_numpy(got)), in_double(to_numpy(want))
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    rtol, atol = TOLERANCE[dtype_name(want)], torch.finfo(want.dtype).eps * scale
    return np.allclose(got, expected, rtol=rtol, atol=max(atol, rtol), equal_nan=True)


def _gradients(framework, outputs, leaves, orders):
    """For each order, the gradients of a seeded random projection of the order before."""
    rng, found = np.random.default_rng(0), []
    for order in range(orders):
        outputs = [output.to_dense() for output in _flatten(outputs) if _is_tensor(output)]
        # Odd sixteenths are never zero, and are exact in every dtype, so the widened run gets the same seeds.
        seeds = [(2 * rng.integers(-8, 8, tuple(x.shape)) + 1) / 16 for x in outputs]
        seeds = [seed + 1j * (0.5 - seed) if x.is_complex() else seed for seed, x in zip(seeds, outputs, strict=True)]
        seeds = [to_framework(framework, seed, dtype_name(x)) for seed, x in zip(seeds, outputs, strict=True)]
        pairs = [(output, seed) for output, seed in zip(outputs, seeds, strict=True) if output.requires_grad]
        again = order + 1 < orders
        outputs, seeds = [output for output, _ in pairs], [seed.requires_grad_(again) for _, seed in pairs]
        grads = [None] * len(leaves)
        if outputs:
            grads = framework.autograd.grad(outputs, leaves, seeds, create_graph=again, allow_unused=True)
        outputs = [framework.zeros_like(x) if grad is None else grad for x, grad in zip(leaves, grads, strict=True)]
        found.append(outputs)
        leaves = leaves + seeds
    return found


@dataclasses.dataclass
class Replay:
    """One way to run an entry's samples. `path` replaces the entry's own operator, and `out` passes `out=`."""

    entry: object
    orders: int = 0
    arrangement: str | None = None
    path: str | None = None
    out: bool = False

    def _function(self, framework) -> Callable:
        return entries.find(framework, self.path) if self.path else entries.operator(self.entry, framework)

    def _call(self, arguments):
        framework, args, kwargs = arguments.framework, list(arguments.args), arguments.kwargs
        function = self._function(framework)
        if self.path and self.path.endswith("_") and not self.path.endswith("__"):
            args[0] = args[0].clone()
            result = function(*args, **kwargs)
            assert result is args[0], "an in-place method returns its tensor"
            return result
        result = function(*args, **kwargs)
        if not self.out or (framework is torch and self.entry.name in IGNORE_OUT):
            return result
        outs = [framework.empty(0, dtype=tensor.dtype) for tensor in _flatten(result)]
        function(*args, **kwargs, out=outs[0] if _is_tensor(result) else tuple(outs))
        return outs[0] if _is_tensor(result) else tuple(outs)

    def _outcome(self, framework, sample, widened=False):
        arguments = Arguments(framework, sample, arrangement=self.arrangement, widened=widened)
        result = self._call(arguments)
        outcome = {"outline": _outline(result), "result": specified_part(self.entry, arguments, result)}
        outcome["aliases"] = _aliases(result, arguments.tensors)
        # Rushlight conjugates at once, into a new tensor.
        outcome["is conjugate view"] = any(x.is_conj() for x in _flatten(result) if _is_tensor(x))
        outcome["contiguous"] = [x.to_dense().is_contiguous() for x in _flatten(result) if _is_tensor(x)]
        outcome["choices"] = choices(self.entry, arguments, result)
        # Shows both a write that should not happen, and one that should, such as to running statistics.
        outcome["arguments afterwards"] = arguments.tensors
        if arguments.leaves:
            # PyTorch has no second derivatives for sparse arguments.
            is_strided = all(_layout_name(leaf) == "strided" for leaf in arguments.leaves)
            orders = self.orders if is_strided and self.entry.name not in FIRST_ORDER_ONLY else min(self.orders, 1)
            outcome["gradients"] = _gradients(framework, outcome["result"], arguments.leaves, orders)
        return outcome

    def check(self, sample):
        if self.path in GROW_IN_PLACE and sample.broadcasts_input:
            assert isinstance(self._error(rushlight, sample), RuntimeError)
            return
        state = torch.get_rng_state() if entries.may_draw(self.entry) else None
        oracle = self
        try:
            theirs = self._outcome(torch, sample)
        except Exception as error:
            # Not every sample suits every form: a broadcast can't be done in place, nor a view taken of any strides.
            # Where Rushlight manages all the same, it owes the result of the plain form.
            oracle = Replay(self.entry, self.orders)
            theirs = oracle._outcome(torch, sample)
            if isinstance(self._error(rushlight, sample), _builtin_type(error)):
                return
        ours = self._outcome(rushlight, sample)
        assert ours["outline"] == theirs["outline"], f"{ours['outline']} should be {theirs['outline']}"
        if self.entry.name not in HIDE_THEIR_BASE and not theirs["is conjugate view"]:
            assert ours["aliases"] == theirs["aliases"], f"results alias arguments: {ours['aliases']}"
        if oracle is self:
            pairs = zip(ours["contiguous"], theirs["contiguous"], strict=True)
            assert all(got or not want for got, want in pairs), "PyTorch's result is contiguous, so `view` must work"
        drew = state is not None and not torch.equal(state, torch.get_rng_state())
        if drew or self.entry.has_nondeterministic_output:
            return
        parts = ["result", "arguments afterwards"]
        if "gradients" in theirs and ours["choices"] == theirs["choices"]:
            parts.append("gradients")
        for part in parts:
            for index, (got, want) in enumerate(zip(_flatten(ours[part]), _flatten(theirs[part]), strict=True)):
                try:
                    assert_matches(got, want, label=f"{part}[{index}]")
                except AssertionError:
                    if not oracle._differs_by_rounding(got, want, sample, part, index):
                        raise

    def _differs_by_rounding(self, got, want, sample, part, index):
        if not (_is_tensor(want) and is_inexact(want)):
            return False
        if _is_close_at_scale(got, want):
            return True
        # Where PyTorch is the less exact, it is enough to match what it computes in float64. Where both overflow on
        # the way, that result is out of reach.
        try:
            exact = _flatten(self._outcome(torch, sample, widened=True)[part])[index]
            exact = torch.where(torch.from_numpy(np.asarray(to_numpy(got) == to_numpy(want))), want, exact)
            assert_matches(got, exact.to(want.dtype), LOOSER.get((self.entry.name, want.dtype)))
        except (AssertionError, RuntimeError, ValueError):
            return False
        return True

    def _error(self, framework, sample):
        try:
            self._outcome(framework, sample)
        except Exception as error:
            return error
        return None

    def check_reference(self, sample):
        """The sample is one of the suite's reference inputs, which mix in calls that fail."""
        if not self._error(torch, sample):
            self.check(sample)

    def _outline_under_autocast(self, framework, sample, enabled=True):
        arguments = Arguments(framework, sample)
        with framework.autocast("cpu", enabled=enabled):
            return _outline(self._call(arguments))

    def check_autocast(self, sample):
        """Compares the dtypes of the results."""
        settings = (True, False) if self.entry.name in IGNORE_AUTOCAST else (True,)
        try:
            allowed = [self._outline_under_autocast(torch, sample, enabled) for enabled in settings]
        except RuntimeError:
            return
        ours = self._outline_under_autocast(rushlight, sample)
        assert ours in allowed, f"{ours} should be {allowed[0]}"

    def check_error(self, sample):
        """The sample is one of the suite's error inputs, a few of which PyTorch itself accepts."""
        if theirs := self._error(torch, sample):
            ours = self._error(rushlight, sample)
            assert isinstance(ours, _builtin_type(theirs)), f"got {ours!r}, but PyTorch raises {theirs!r}"
