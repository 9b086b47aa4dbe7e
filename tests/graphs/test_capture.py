"""A captured graph does what its model does, on other values too, or else capturing raises."""

import copy
import inspect
import threading

import numpy as np
import pytest

import rushlight as rl
from rushlight import nn
from rushlight.graph import capture
from rushlight.nn import functional as F
from rushlight.testing import assert_close


@pytest.fixture(autouse=True)
def seeded():
    rl.manual_seed(0)


def network():
    block = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(inplace=True))
    return nn.Sequential(block, nn.Flatten(), nn.Dropout(0.5), nn.Linear(36, 2))


def line_of(function, offset=0):
    return f"test_capture.py:{inspect.getsourcelines(function)[1] + offset} "


def test_steps_are_the_calls_with_their_modules():
    captured = capture(network().eval(), rl.randn(2, 3, 5, 5))
    expected = [("conv2d", "0.0"), ("batch_norm", "0.1"), ("relu_", "0.2"), ("flatten", "1"), ("linear", "3")]
    assert captured.operators() == expected
    assert "weight %3.bias: " in str(captured) and "# 0.1" in str(captured)
    assert captured.dot().startswith("digraph") and "conv2d" in captured.dot()


def test_training_matches_and_capturing_leaves_no_trace():
    model = network()
    twin, state = copy.deepcopy(model), rl.get_rng_state()
    captured = capture(model, rl.ones(4, 3, 5, 5))
    assert rl.equal(state, rl.get_rng_state())
    assert_close(captured.state_dict(), twin.state_dict(), rtol=0, atol=0)
    for seed in range(3):
        x = rl.randn(4, 3, 5, 5)
        for module in (captured, twin):
            rl.manual_seed(seed)
            module(x).square().sum().backward()
            rl.optim.SGD(module.parameters(), lr=0.01).step()
    assert_close(model.state_dict(), twin.state_dict())
    with pytest.warns(UserWarning, match="stays in training mode"):
        captured.eval()


def test_tied_weights_and_copies():
    model = nn.Sequential(nn.Embedding(7, 4), nn.Linear(4, 7, bias=False))
    model[1].weight = model[0].weight
    tokens = rl.tensor([1, 5, 2])
    captured = capture(model, tokens)
    assert list(captured.state_dict()) == ["0.weight", "1.weight"] and len(list(captured.parameters())) == 1
    other = copy.deepcopy(captured)
    other.load_state_dict({name: 2 * value for name, value in model.state_dict().items()})
    assert_close(other(tokens), 4 * model(tokens))
    assert_close(captured(tokens), model(tokens))


def test_nested_arguments_and_results():
    def function(pair, scale=1.0, *, extra):
        return {"sum": pair[0] + pair[1] * scale, "rest": [extra["x"], None, "word"]}

    a, b, c = rl.randn(3, 2)
    captured = capture(function, ([a, b], 2.0), kwargs={"extra": {"x": c}})
    result = captured([b, c], extra={"x": a}, scale=2.0)
    assert_close(result["sum"], b + 2 * c)
    assert rl.equal(result["rest"][0], a) and result["rest"][1:] == [None, "word"]
    with pytest.raises(ValueError, match="scale=2.0, but got 3.0"):
        captured([a, b], 3.0, extra={"x": c})
    with pytest.raises(TypeError, match="other arguments"):
        captured([a], 2.0, extra={"x": c})
    with pytest.raises(TypeError, match="captured for the arguments"):
        captured([a, b], 2.0)
    with pytest.raises(TypeError, match="is a object"):
        capture(lambda x: (x, object()), a)


def test_other_shapes_and_dtypes_raise():
    captured = capture(lambda x: x / x.size(0), rl.ones(2, 3))
    for wrong in (rl.ones(3, 3), rl.ones(2), rl.ones(2, 3, 1), rl.ones(2, 3).double()):
        with pytest.raises(RuntimeError, match="the graph was captured for x"):
            captured(wrong)


def test_an_input_passed_twice_is_two_inputs():
    x, y = rl.randn(2, 5, 8)
    attention = nn.MultiheadAttention(8, 2).eval()
    assert_close(capture(attention, (x, x, x))(x, y, y), attention(x, y, y))


def through_views(x):
    y = x.clone()
    row = y[1]
    y[:, ::2] *= 2
    y.t()[0].add_(row.sum())
    y.view(-1)[3:5] = 7
    y.chunk(2, 1)[1].clamp_(-0.5, 0.5)
    y.diagonal().zero_()
    return y, row + 1


def through_data(x):
    y = x + 1
    y.data.mul_(2)
    y.unsqueeze_(0).transpose_(1, 2)
    return y + x.data.t()


def to_a_literal(x):
    total = rl.tensor([1.0, 2.0, 3.0, 4.0])
    total[1:] += x[0, 1:]
    return total, rl.tensor([5, 6])


def to_out(x):
    out = rl.empty(0)
    rl.add(x, 1, out=out)
    return rl.mul(out, x, out=out)


def by_masks(x):
    y = x.clone()
    y[y > 0] = 3
    y[rl.tensor([True, False, True])] += 1
    return y[:, rl.arange(4) > 1], y[[0, 2]], y.long().add_(x > 0), x.half().mul_(x)


def to_the_input(x):
    x[0].relu_()
    return x.to(x.dtype).contiguous().view(-1).mul_(2) + 1


WRITERS = [through_views, through_data, to_a_literal, to_out, by_masks, to_the_input]


@pytest.mark.parametrize("function", WRITERS)
def test_writes(function):
    example = rl.randn(3, 4)
    kept = example.clone()
    captured = capture(function, example)
    assert rl.equal(example, kept)
    without_writes = captured._graph.without_writes()
    assert all(not name.endswith("_") for name, *_ in without_writes.steps()[:-1])
    for _ in range(2):
        x = rl.randn(3, 4)
        theirs, ours, functional = x.clone(), x.t().contiguous().t(), x.clone()
        expected, result = function(theirs), captured(ours)
        assert_close(result, expected)
        assert_close(without_writes.run([functional]), list(expected) if isinstance(expected, tuple) else [expected])
        assert_close((ours, functional), (theirs, theirs))
        result[-1].zero_()


def test_gradients_stop_where_the_model_stops_them():
    def function(x):
        with rl.no_grad():
            scale = x.sum()
        return (x * scale * x.data * x.detach()).sum()

    x = rl.randn(4, requires_grad=True)
    with rl.no_grad():
        captured = capture(function, x)
    assert_close(rl.autograd.grad(captured(x), x), rl.autograd.grad(function(x), x))


def test_a_custom_backward_is_not_silently_lost():
    class Reverse(rl.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x

        @staticmethod
        def backward(ctx, grad):
            return -grad

    x = rl.randn(3, requires_grad=True)
    result = capture(lambda x: Reverse.apply(x) * 2, x)(x)
    assert_close(result, 2 * x)
    with pytest.raises(NotImplementedError, match="Reverse"):
        result.sum().backward()


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * x.sum().item(),
        lambda x: x if x.sum() > 0 else -x,
        lambda x: x + x.tolist()[0],
        lambda x: rl.from_numpy(np.sin(x.numpy())),
        lambda x: rl.tensor([x[0], x[1]]),
        lambda x: x[x.argmax()],
        lambda x: x + 1 if len(x[x > 0]) else x - 1,
        lambda x: rl.bincount(x.abs().long()),
        lambda x: rl.unique(x),
        lambda x: x[: x.long().abs().max()],
        lambda x: x * rl.equal(x, x.abs()),
        lambda x: x * float(rl.rand(())),
        lambda x: rl.zeros(3).add_(x).tolist(),
        lambda x: x.narrow(0, x.argmax(), 1),
        lambda x: x * len(str(x)),
        lambda x: rl.rand(3, generator=rl.Generator()),
    ],
)
def test_reading_values_names_the_line(function):
    with pytest.raises(RuntimeError, match=f"cannot capture a graph: the code at .*{line_of(function)}"):
        capture(function, rl.tensor([1.0, -2.0, 1.0]))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[x > 0],
        lambda x: x.masked_select(x > 0).sum() / max(len(x.nonzero()), 1),
        lambda x: x[x > 0] + (2 * x)[x > 0] + rl.arange(len(rl.where(x > 0)[0])),
        lambda x: x[x[:, 0] > 0].view(-1, 2) * len(x),
        lambda x: x.clone().index_put_((x > 0,), x[x > 0] * 2),
    ],
)
@pytest.mark.parametrize("example", [-rl.ones(3, 4), rl.arange(12.0).view(3, 4) - 3])
@pytest.mark.parametrize("is_dynamic", [False, True])
def test_shapes_may_follow_masks(function, example, is_dynamic):
    captured = capture(function, example, {0: [0]} if is_dynamic else None)
    rows = 7 if is_dynamic else 3
    for x in (rl.randn(rows, 4).relu(), rl.zeros(rows, 4), rl.ones(rows, 4)):
        assert_close(captured(x), function(x))


def test_a_swallowed_fault_still_raises():
    def function(x):
        try:
            return x * x.max().item()
        except RuntimeError:
            return x

    with pytest.raises(RuntimeError, match=line_of(function, 2)):
        capture(function, rl.ones(2))


def test_values_that_follow_from_shapes_may_be_read():
    def function(x):
        assert rl.ones_like(x).all() and rl.jit.is_tracing()
        return x * rl.arange(4).max().item()

    assert capture(function, rl.ones(2))(rl.tensor([1.0, 2.0])).tolist() == [3, 6]


def test_operators_may_check_values_themselves():
    x, y = rl.rand(2, 5)
    captured = capture(F.binary_cross_entropy, (x, y), {0: {0: "n"}, 1: {0: "n"}})
    assert_close(captured(y[:3], x[:3]), F.binary_cross_entropy(y[:3], x[:3]))
    with pytest.raises(RuntimeError):
        captured(x + 2, y)


def test_a_weight_that_is_read_is_guarded():
    class Scaled(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("scale", rl.tensor(2.0))
            self.register_buffer("kept", rl.tensor([True, False, True]))

        def forward(self, x):
            return x[self.kept] * float(self.scale + 1)

    x = rl.arange(3.0)
    for name in ("scale", "kept"):
        model = Scaled()
        captured = capture(model, x)
        assert captured(x + 1).tolist() == [3, 9]
        getattr(model, name).fill_(1)
        with pytest.raises(RuntimeError, match=f"{line_of(Scaled.forward, 1)}read the value of a weight"):
            captured(x)


class Stateful(nn.Module):
    def __init__(self, step):
        super().__init__()
        self.register_buffer("buffer", rl.zeros(3))
        self.plain, self.count, self.step = rl.zeros(3), 0, step

    def forward(self, x):
        self.step(self, x)
        return x + self.buffer + self.plain + self.count


@pytest.mark.parametrize(
    "step",
    [
        lambda self, x: setattr(self, "count", self.count + 1),
        lambda self, x: setattr(self, "count", np.random.default_rng().random()),
        lambda self, x: setattr(self, "plain", self.plain * 0 + x),
        lambda self, x: setattr(self, "buffer", self.buffer + 1),
        lambda self, x: setattr(self.buffer, "data", self.buffer + x),
        lambda self, x: self.plain.add_(1),
        lambda self, x: self.plain.add_(x),
    ],
)
def test_state_outside_buffers_raises(step):
    with pytest.raises(RuntimeError, match="cannot capture a graph"):
        capture(Stateful(step), rl.ones(3))


def test_state_in_buffers_and_caches_are_followed():
    captured = capture(Stateful(lambda self, x: self.buffer.add_(x)), rl.ones(3))
    assert [captured(rl.ones(3))[0].item() for _ in range(3)] == [2, 3, 4]

    def fill_cache(self, x):
        if not hasattr(self, "is_filled"):
            self.is_filled, self.plain = True, rl.tensor([1.0, 2.0, 3.0]).mul_(2)

    assert capture(Stateful(fill_cache), rl.ones(3))(rl.zeros(3)).tolist() == [2, 4, 6]


def test_work_on_another_thread_or_in_numpy_raises():
    def on_a_thread(x):
        results = []
        thread = threading.Thread(target=lambda: results.append(x * 2))
        thread.start()
        thread.join()
        return results[0] + 1

    def through_numpy(x):
        offsets = rl.zeros(3)
        offsets.numpy()[0] = 1
        return x + offsets

    for function in (on_a_thread, through_numpy):
        with pytest.raises(RuntimeError, match="cannot capture a graph"):
            capture(function, rl.ones(3))


def test_autocast_and_compile():
    model, x = network().eval(), rl.randn(2, 3, 5, 5)
    with rl.autocast("cpu"):
        lowered, expected = capture(model, x), model(x)
    assert_close(lowered(x), expected)
    captured = capture(rl.compile(model), x)
    assert len(captured.operators()) == 5
    assert_close(rl.compile(captured)(-x), model(-x))
    assert_close(capture(captured, x)(-x), model(-x))


def test_errors_of_the_model_pass_through():
    def interrupted(x):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        capture(interrupted, rl.ones(2))
    with pytest.raises(IndexError):
        capture(lambda x: x[5], rl.ones(2))
    assert not rl.jit.is_tracing()
