"""A model gives the same results when a back end runs parts of it."""

import copy
import random

import pytest

import rushlight as rl
from rushlight import nn
from rushlight._bench.gpt_model import GPT
from rushlight.graph import Backend, delegate
from rushlight.nn import functional as F
from rushlight.onnx import RuntimeBackend
from rushlight.onnx._exporting import writing
from rushlight.testing import assert_close


@pytest.fixture(autouse=True)
def seeded():
    rl.manual_seed(0)


class Choosy(Backend):
    """Runs what it accepts with Rushlight's kernels, and gives copies as another engine would."""

    def __init__(self, accepts):
        self.accepts, self.parts = accepts, []

    def supports(self, step):
        return self.accepts(step)

    def prepare(self, part):
        self.parts.append(part)
        return lambda *inputs: [x.clone(memory_format=rl.contiguous_format) for x in part(*inputs)]


def names(module):
    return [name for name, _ in module.operators()]


def test_a_back_end_can_translate_steps():
    class Affine(Backend):
        def supports(self, step):
            return step.operator in ("linear", "leaky_relu") and step.scope != "3"

        def prepare(self, part):
            assert [(x.dtype, x.shape) for x in part.inputs] == [(rl.float32, (None, 3))]
            linear, activation = (step.arguments for step in part.steps)
            assert activation["input"] is part.steps[0].results[0]
            weight, bias = linear["weight"].constant.clone(), linear["bias"].constant.clone()
            return lambda x: [F.leaky_relu(x @ weight.T + bias, activation["negative_slope"])]

    model = nn.Sequential(nn.Linear(3, 4), nn.LeakyReLU(0.3, inplace=True), nn.Tanh(), nn.Linear(4, 2))
    delegated = delegate(model, rl.randn(2, 3), Affine(), {0: [0]})
    assert names(delegated) == ["Affine", "tanh", "linear"] and "  | " in str(delegated)
    x = rl.randn(5, 3)
    assert_close(delegated(x), model(x))


def test_parts_are_few_and_form_no_cycle():
    def function(x):
        a = x.exp()
        return a * a.sin() + x.cos().tanh()

    backend = Choosy(lambda step: step.operator != "sin")
    delegated = delegate(function, rl.randn(3), backend)
    assert names(delegated) == ["Choosy", "sin", "Choosy"]
    assert [[step.operator for step in part.steps] for part in backend.parts] == [
        ["exp"],
        ["mul", "cos", "tanh", "add"],
    ]


@pytest.mark.parametrize("seed", range(30))
def test_random_programs_with_writes_and_draws(seed):
    chance = random.Random(seed)
    moves = [
        lambda m, a, b: a * b.tanh(),
        lambda m, a, b: a.t(),
        lambda m, a, b: a.add_(b.sin()),
        lambda m, a, b: a[1:].mul_(0.5).sum() + b,
        lambda m, a, b: F.dropout(a, 0.5) + rl.rand_like(b),
        lambda m, a, b: m.norm(a),
        lambda m, a, b: a + m.norm.running_mean[None],
        lambda m, a, b: m.state.add_(a.cos()) - b,
        lambda m, a, b: (a + b).as_strided((4, 4), (1, 4)),
    ]
    plan = [
        (chance.choice(moves[:-1] if seed % 3 else [*moves[:2], moves[-1]]), chance.random(), chance.random())
        for _ in range(12)
    ]

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm = nn.BatchNorm1d(4)
            self.register_buffer("state", rl.zeros(4, 4))

        def forward(self, x):
            values = [x]
            for move, first, second in plan:
                values.append(move(self, values[int(first * len(values))], values[int(second * len(values))]))
            return values

    model, twin = Model(), Model()
    delegated = delegate(model, rl.randn(4, 4), Choosy(lambda step: chance.random() < 0.7))
    for call in range(2):
        x, results = rl.randn(4, 4), []
        for module in (delegated, twin):
            rl.manual_seed(call)
            with rl.no_grad():
                results.append((module(own := x.clone()), own, module.state_dict()))
        assert_close(*results, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    "results", [lambda x: x, lambda x: [], lambda x: [1], lambda x: [x.double()], lambda x: [x[1:]]]
)
def test_wrong_results_raise(results):
    class Faulty(Choosy):
        def prepare(self, part):
            return results

    with pytest.raises((TypeError, RuntimeError), match="Faulty"):
        delegate(rl.exp, rl.ones(3), Faulty(lambda step: True))(rl.ones(3))


def test_the_runtime_takes_a_whole_model():
    model = GPT(50, 16, 32, 4, 2).eval()
    delegated = delegate(model, rl.randint(50, (1, 8)), RuntimeBackend(), {"tokens": [0, 1]})
    assert names(delegated) == ["RuntimeBackend"]
    for shape in [(1, 16), (3, 5)]:
        tokens = rl.randint(50, shape)
        assert_close(delegated(tokens), model(tokens), rtol=1e-4, atol=1e-4)
    with pytest.raises(NotImplementedError, match="no gradient"):
        delegated(tokens).sum().backward()


def test_what_the_runtime_lacks_runs_here():
    weight = rl.randn(2, 2, 3, dtype=rl.float64)

    def function(x):
        y = rl.lgamma(x.abs() + 1).view(len(x), 2, -1).softmax(2)
        return F.conv1d(y.double(), weight).relu().bfloat16() * len(x)

    delegated = delegate(function, rl.randn(2, 8), RuntimeBackend(), {"x": [0]})
    assert {"RuntimeBackend", "lgamma", "conv1d"} <= set(names(delegated)) and "_softmax" not in names(delegated)
    x = rl.randn(5, 8)
    assert_close(delegated(x), function(x))


def test_changed_weights_are_noticed():
    model, x = nn.Sequential(nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3)).eval(), rl.randn(1, 2, 5, 5)
    delegated = delegate(model, x, RuntimeBackend())
    shared = []
    changes = [
        lambda: model[0].weight.data.mul_(2),
        lambda: model.load_state_dict({name: value + 1 for name, value in model.state_dict().items()}),
        lambda: setattr(model[0].bias, "data", rl.randn(3)),
        lambda: shared.append(model[1].running_mean.numpy()),
        lambda: shared[0].fill(7),
    ]
    for change in changes:
        change()
        assert_close(delegated(x), model(x), rtol=1e-4, atol=1e-4)
    other = copy.deepcopy(delegated)
    other.get_parameter("1.bias").data.add_(1)
    assert_close(other(x), delegated(x) + 1, rtol=1e-4, atol=1e-4)


def test_unchanged_weights_are_prepared_once():
    backend, x = Choosy(lambda step: True), rl.randn(2, 3)
    delegated = delegate(nn.Linear(3, 3), x, backend)
    assert_close(delegated(x), delegated(x))
    assert len(backend.parts) == 1


def test_a_part_beyond_one_file(monkeypatch):
    monkeypatch.setattr(writing, "_LARGEST_MESSAGE", 100)
    model, x = nn.Linear(40, 40), rl.randn(2, 40)
    assert_close(delegate(model, x, RuntimeBackend())(x), model(x))


def test_bad_back_ends():
    with pytest.raises(ValueError, match="lacks the providers .'TensorrtExecutionProvider'."):
        RuntimeBackend(["TensorrtExecutionProvider", "CPUExecutionProvider"])
    with pytest.raises(ValueError, match="options for each"):
        RuntimeBackend(provider_options=[{}, {}])
    with pytest.raises(ValueError, match="opset_version"):
        delegate(rl.exp, rl.ones(2), RuntimeBackend(opset_version=3))
    with pytest.raises(TypeError, match="Backend"):
        delegate(rl.exp, rl.ones(2), "onnxruntime")
