import numpy as np
import pytest
import torch
from both import in_hidden_layout, on_both
from oracle import to_framework

import rushlight

SHAPES = [(), (1,), (7,), (40,), (1001,), (2, 3), (3, 25), (6, 200), (40, 30), (2, 2, 3), (11, 10, 10), (2, 1, 2, 2)]
OPTIONS = [
    {},
    {"profile": "short"},
    {"precision": 0},
    {"precision": 9, "linewidth": 37},
    {"sci_mode": True},
    {"sci_mode": False},
    {"threshold": 5, "edgeitems": 1},
    {"threshold": 0, "edgeitems": 2, "linewidth": 5},
    {"threshold": float("inf"), "linewidth": 200},
]


@pytest.fixture(autouse=True)
def restore_options():
    yield
    for fw in (rushlight, torch):
        fw.set_printoptions(profile="default")
        fw.set_default_dtype(fw.float32)


def assert_same_text(make):
    assert repr(make(rushlight)) == repr(make(torch)).replace("torch.", "rushlight.")


def random_values(rng, shape):
    values = np.array(rng.choice([rng.normal(size=shape), rng.uniform(1, 9, shape)]) * 10.0 ** rng.integers(-6, 10))
    if rng.random() < 0.3:
        values = np.array(values.round())
    if rng.random() < 0.3:
        values = np.where(rng.random(shape) < 0.3, rng.choice([0, -0.0, np.nan, np.inf, -np.inf], shape), values)
    return values


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_text_is_pytorchs(options):
    rng = np.random.default_rng(0)
    for fw in (rushlight, torch):
        fw.set_printoptions(**options)
    for shape in SHAPES:
        for dtype in ("float32", "float32", "float32", "float64", "float16", "bfloat16"):
            values, needs_grad = random_values(rng, shape), bool(rng.random() < 0.3)
            assert_same_text(lambda fw: to_framework(fw, values, dtype).requires_grad_(needs_grad))
        for dtype in ("bool", "int8", "int64", "uint64"):
            values = rng.integers(-2, 3, shape) * 10 ** rng.integers(0, 5, shape)
            assert_same_text(lambda fw: to_framework(fw, np.array(values).astype(dtype)))


def test_facts_wrap_where_pytorchs_do():
    for width in range(20, 70):
        for fw in (rushlight, torch):
            fw.set_printoptions(linewidth=width)
        assert_same_text(lambda fw: fw.ones(3, requires_grad=True) * 2)
        assert_same_text(lambda fw: fw.ones(2, 3, dtype=fw.double, requires_grad=True) * 2)


@pytest.mark.parametrize("default", ["float32", "float64"])
@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_tensors_without_values(default, device):
    for fw in (rushlight, torch):
        fw.set_default_dtype(getattr(fw, default))
    for shape in ((), (2,), (0,), (0, 3), (2, 0, 1)):
        for dtype in ("float32", "int64", "bool"):
            assert_same_text(lambda fw: fw.ones(shape, dtype=getattr(fw, dtype), device=device))


def test_views_subclasses_and_gaps_without_edges():
    assert_same_text(lambda fw: fw.tensor([[1.5, 2, 3]]).expand(2000, 3).t())
    assert_same_text(lambda fw: type("Image", (fw.Tensor,), {})([[1, 2], [3, 4]]))
    rushlight.set_printoptions(edgeitems=0)
    assert repr(rushlight.ones(2000)) == "tensor([...])"


def test_printing_keeps_a_hidden_layout():
    plain = rushlight.tensor(np.arange(120.0).reshape(2, 3, 4, 5))
    hidden = in_hidden_layout(plain)
    assert (repr(hidden), repr(hidden.view(-1))) == (repr(plain), repr(plain.view(-1)))
    assert rushlight._C._has_hidden_layout(hidden)


@pytest.mark.parametrize("options", [{"precision": -1}, {"linewidth": float("nan")}, {"profile": "long"}])
def test_bad_options_change_nothing(options):
    with pytest.raises(ValueError):
        rushlight.set_printoptions(**options, sci_mode=True)
    assert repr(rushlight.tensor(0.5)) == "tensor(0.5000)"


@on_both
def test_format(fw):
    assert f"{fw.tensor(1.5, requires_grad=True):.2f} {fw.tensor(3):03d} {fw.tensor([1])}" == "1.50 003 tensor([1])"
    with pytest.raises(TypeError):
        f"{fw.tensor([1.5]):.2f}"
