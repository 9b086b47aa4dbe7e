"""Numbers that a program computes from sizes follow the inputs along dynamic axes."""

import math

import numpy as np
import pytest

import rushlight as rl
from rushlight import nn
from rushlight.graph import capture
from rushlight.nn import functional as F
from rushlight.testing import assert_close

BOTH = {"x": {0: "batch", 1: "time"}}
SHAPES = [(1, 4), (2, 9), (7, 10), (5, 31), (3, 64), (11, 203)]

FOLLOWERS = [
    lambda x: x.view(x.size(0) * x.size(1), -1),
    lambda x: x.reshape(x.numel()),
    lambda x: x[:, : x.size(1) - 1] + x[:, 1:],
    lambda x: x[:, x.size(1) // 2],
    lambda x: x[:, : (x.size(1) + 2) // 3],
    lambda x: x[:, : int(x.size(1) * 0.75)],
    lambda x: x[:, : min(x.size(1), 20)],
    lambda x: x[:, : min(x.shape[:2])],
    lambda x: x + rl.arange(x.size(1))[:, None],
    lambda x: x * len(x),
    lambda x: x * (1 / x.size(1)),
    lambda x: x / math.sqrt(x.size(1)) + x.size(1) ** -0.5,
    lambda x: x * math.log(x.size(1)) + x.size(0) / x.size(1),
    lambda x: x / (x.size(0) * x.size(1) - 1.0),
    lambda x: x * rl.tensor([x.size(0), 2, x.size(1)]),
    lambda x: x.new_ones(2 * x.size(0) + x.size(1), x.size(1) % 4),
    lambda x: F.pad(x, (0, 0, 0, -x.size(1) % 8)).unflatten(1, (-1, 8)),
    lambda x: F.pad(x, (0, 0, max(16 - x.size(1), 0), 0)),
    lambda x: F.interpolate(x.transpose(1, 2), scale_factor=1.5, mode="linear"),
    lambda x: F.interpolate(F.max_pool1d(x.mT, 3, 2), size=x.size(1)),
    lambda x: x.chunk(2, 1),
    lambda x: x.flip(1)[:, rl.arange(x.size(1)).max().item()],
]


@pytest.mark.parametrize("example", [(1, 12), (4, 4)])
@pytest.mark.parametrize("function", FOLLOWERS, ids=lambda function: f"line{function.__code__.co_firstlineno}")
def test_numbers_follow_the_sizes(function, example):
    rl.manual_seed(0)
    captured = capture(function, rl.randn(*example, 3), BOTH)
    for shape in SHAPES:
        x = rl.randn(*shape, 3)
        assert_close(captured(x), function(x))


def test_the_other_axes_stay_fixed_and_names_bind():
    captured = capture(lambda x, y: x + y, (rl.ones(2, 3), rl.ones(2, 3)), {"x": {0: "n"}, "y": {0: "n"}})
    assert captured(rl.ones(0, 3), rl.ones(0, 3)).shape == (0, 3)
    with pytest.raises(RuntimeError, match="Only dynamic axes"):
        captured(rl.ones(2, 4), rl.ones(2, 4))
    with pytest.raises(RuntimeError, match="the axis 'n' has the size 5, but 1"):
        captured(rl.ones(5, 3), rl.ones(1, 3))


def test_axes_that_must_change_together_are_found():
    def function(past, new, mask):
        return (rl.cat([past, new], 1) * mask)[:, past.size(1) :] / len(mask)

    def inputs(batch, past, new):
        return rl.randn(batch, past), rl.randn(batch, new), rl.randn(batch, past + new)

    captured = capture(function, inputs(1, 4, 1), {name: [0, 1] for name in ("past", "new", "mask")})
    for sizes in [(3, 0, 5), (2, 17, 1), (6, 2, 2)]:
        given = inputs(*sizes)
        assert_close(captured(*given), function(*given))


def test_a_model_may_refuse_sizes():
    table = nn.Embedding(16, 4)

    def function(x):
        if x.size(1) > 16 or x.size(1) % 2:
            raise ValueError
        return (x + table(rl.arange(x.size(1)))).view(len(x), x.size(1) // 2, 8)

    captured = capture(function, rl.randn(2, 16, 4), BOTH)
    x = rl.randn(3, 6, 4)
    assert_close(captured(x), function(x))


def test_a_distant_crop_is_found():
    def function(x):
        x = x[-3000:]
        return x / len(x)

    x = rl.ones(5000)
    assert_close(capture(function, rl.ones(4), {0: [0]})(x), function(x))


def test_a_path_for_a_single_element_is_found():
    captured = capture(lambda x: x * 2 if x.numel() == 1 else x + 0, rl.ones(1, 3), BOTH)
    assert captured(rl.ones(1, 2)).sum() == 2
    with pytest.raises(RuntimeError, match="'time' is shorter than 2"):
        captured(rl.ones(1, 1))


def test_a_branch_on_a_size_limits_the_axis():
    def function(x):
        return x.sum() if len(x) == 1 else x[-100:] * 2 if len(x) > 100 else x + 1

    captured = capture(function, rl.ones(8), {0: [0]})
    for size in (2, 100):
        assert_close(captured(rl.ones(size)), function(rl.ones(size)))
    for size, words in [(1, "shorter than 2"), (101, "longer than 100")]:
        with pytest.raises(RuntimeError, match=words):
            captured(rl.ones(size))
    with pytest.raises(RuntimeError, match="other results than its graph at the sizes"):
        capture(function, rl.ones(1), {0: [0]})


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: sum(row for row in x), "test_dynamic_axes.py:.* takes another path"),
        (lambda x: x + 1 if len(x) % 2 else x - 1, "test_dynamic_axes.py:.* takes another path"),
        (lambda x: x + rl.from_numpy(np.arange(len(x))), "test_dynamic_axes.py:.* takes another path"),
        (lambda x: x * math.sin(len(x)), "test_dynamic_axes.py:.* gives mul a number for its other"),
        (lambda x: x[: len(x).bit_length()], "test_dynamic_axes.py:.* gives _subscript a number"),
        (lambda x: (x, len(x)), "takes another path"),
        (lambda x: x.view(2, 3), "fails when the dynamic axis 'n' has another size than 6"),
    ],
)
def test_what_cannot_follow_raises(function, words):
    with pytest.raises(RuntimeError, match=words):
        capture(function, rl.ones(6), {"x": {0: "n"}})


@pytest.mark.parametrize("axes", [{"y": [0]}, {1: [0]}, {"x": [2]}, {"x": {0: "n", 1: "n"}}])
def test_bad_axes(axes):
    with pytest.raises(ValueError):
        capture(lambda x: x, rl.ones(2, 3), axes)


def test_layers_train_at_other_sizes():
    rl.manual_seed(0)
    model = nn.Sequential(nn.TransformerEncoderLayer(8, 2, 16, 0.0, batch_first=True), nn.LSTM(8, 4, batch_first=True))
    captured = capture(model, rl.randn(1, 3, 8), {"input": [0, 1]})
    x = rl.randn(4, 7, 8)
    ours, theirs = (rl.autograd.grad(module(x)[0].sum(), model.parameters()) for module in (captured, model))
    assert_close(ours, theirs)
