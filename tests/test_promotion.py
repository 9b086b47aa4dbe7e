"""The dtype of a result, for every pair of dtypes and every way in which an operand can have one."""

import itertools
import operator

import pytest
import torch
from operator_cases import ALL
from oracle import assert_matches

import rushlight

OPERANDS = [*itertools.product(ALL, [(2,), ()]), (True, None), (3, None), (2.5, None)]
FUNCTIONS = {
    "add": lambda m, a, b: a + b,
    "mul": lambda m, a, b: a * b,
    "div": lambda m, a, b: a / b,
    "lt": lambda m, a, b: a < b,
    "where": lambda m, a, b: m.where(m.arange(2) > 0, a, b),
    "add_": lambda m, a, b: operator.iadd(a, b),
}


def outcome(m, function, *operands):
    made = [what if shape is None else m.full(shape, 3, dtype=getattr(m, what)) for what, shape in operands]
    try:
        return function(m, *made)
    except RuntimeError:
        return "refused"


@pytest.mark.parametrize("name", FUNCTIONS)
def test_pointwise_operators_promote_as_pytorch_does(name):
    for pair in itertools.product(OPERANDS, repeat=2):
        ours, theirs = (outcome(m, FUNCTIONS[name], *pair) for m in (rushlight, torch))
        assert_matches(ours, theirs, label=str(pair))


@pytest.mark.parametrize(("name", "shape"), [("cat", (2,)), ("stack", (2,)), ("stack", ())])
def test_joining_promotes_as_pytorch_does(name, shape):
    for a, b in itertools.product(ALL, repeat=2):
        ours, theirs = (
            outcome(m, lambda m, *pair: getattr(m, name)(pair), (a, shape), (b, shape)) for m in (rushlight, torch)
        )
        assert_matches(ours, theirs, label=f"{a} and {b}")
