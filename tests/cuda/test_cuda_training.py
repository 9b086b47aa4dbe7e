"""Whole training steps on the GPU give the CPU's losses and weights, and never leave the GPU."""

import copy
import pathlib
import re

import pytest
from gpu import assert_close, backend, never_through_the_cpu, sample

import rushlight as torch
from rushlight import nn
from rushlight._bench.gpt_model import GPT
from rushlight.nn import functional as F
from rushlight.vision.models.resnet import Bottleneck


def resnet():
    """Every kind of layer that ResNet-50 has, few and narrow."""
    shortcut = nn.Sequential(nn.Conv2d(8, 16, 1, 2, bias=False), nn.BatchNorm2d(16))
    stem = nn.Conv2d(3, 8, 7, 2, 3, bias=False), nn.BatchNorm2d(8), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 10)
    model = nn.Sequential(*stem, Bottleneck(8, 4, 2, shortcut), Bottleneck(16, 4), *head)
    return model, sample(4, 3, 24, 24), torch.arange(4), lambda weights: torch.optim.SGD(weights, 0.01, 0.9, 0, 1e-4)


class WordModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.lstm, self.decode = nn.Embedding(11, 6), nn.LSTM(6, 8, 2, dropout=0.2), nn.Linear(8, 11)

    def forward(self, words):
        return self.decode(F.dropout(self.lstm(self.embed(words))[0], 0.2, self.training))


def lstm():
    words = torch.randint(11, (6, 3))
    return WordModel(), words[:-1], words[1:], lambda weights: torch.optim.SGD(weights, 0.5)


def gpt():
    text = torch.randint(13, (2, 9))
    return GPT(13, 8, 16, 2, 2), text[:, :-1], text[:, 1:], lambda weights: torch.optim.AdamW(weights, 1e-2, eps=1e-3)


def gpt_that_counts_on_the_gpu():
    return *gpt()[:3], lambda weights: torch.optim.AdamW(weights, 1e-2, eps=1e-3, fused=True)


def train(recipe, device, steps=2, wrap=lambda step: step, precision=None):
    torch.manual_seed(0)
    model, inputs, targets, make_optimizer = recipe()
    model, inputs, targets = model.to(device), inputs.to(device), targets.to(device)
    optimizer, scaler = (
        make_optimizer(model.parameters()),
        torch.GradScaler(device, 256, enabled=precision is torch.float16),
    )

    @wrap
    def step():
        with torch.autocast(device, precision, enabled=precision is not None):
            loss = F.cross_entropy(model(inputs).flatten(0, -2), targets.flatten())
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(model.parameters(), 5.0)
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        return loss

    # Both devices draw the same numbers from the same place in a seed's stream.
    torch.manual_seed(1)
    with torch.device(device):
        return model, [step().item() for _ in range(steps)]


def assert_same_training(got, want):
    assert got[1] == pytest.approx(want[1], rel=1e-4)
    for ours, theirs in zip(got[0].state_dict().values(), want[0].state_dict().values(), strict=True):
        assert ours.is_cuda
        assert_close(ours, theirs, 1e-3)


@pytest.mark.parametrize("recipe", [resnet, lstm, gpt])
def test_a_step_stays_on_the_gpu(recipe):
    with never_through_the_cpu():
        got = train(recipe, "cuda")
    assert_same_training(got, train(recipe, "cpu"))


def test_a_convolutional_network_keeps_one_layout_throughout():
    before = torch._C._layout_conversions()
    model, _ = train(resnet, "cuda")
    assert torch._C._has_hidden_layout(model[0].weight) and torch._C._layout_conversions() == before


@pytest.mark.parametrize("precision", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("recipe", [resnet, lstm, gpt])
def test_mixed_precision_stays_on_the_gpu(recipe, precision):
    with never_through_the_cpu():
        _, losses = train(recipe, "cuda", precision=precision)
    assert losses == pytest.approx(train(recipe, "cpu")[1], rel=3e-2)


def test_the_scaler_skips_a_step_that_overflows():
    weight = torch.ones(3, device="cuda", requires_grad=True)
    optimizer, scaler = torch.optim.SGD([weight], 1), torch.GradScaler(init_scale=2.0**16)
    for expected in (1, 0):
        optimizer.zero_grad()
        scaler.scale(weight.half().float().sum()).backward()
        scaler.step(optimizer)
        scaler.update()
        assert weight.tolist() == [expected] * 3 and scaler.get_scale() == 2.0**15


@pytest.mark.parametrize("recipe", [resnet, lstm, gpt, gpt_that_counts_on_the_gpu])
def test_a_compiled_step_is_replayed_as_a_graph(recipe):
    before = backend.Graph.replay_count()
    with never_through_the_cpu():
        got = train(recipe, "cuda", 8, torch.compile)
    assert backend.Graph.replay_count() > before
    assert_same_training(got, train(recipe, "cpu", 8))


def test_a_compiled_step_in_mixed_precision_is_replayed():
    before = backend.Graph.replay_count()
    with never_through_the_cpu():
        _, losses = train(gpt, "cuda", 8, torch.compile, torch.bfloat16)
    assert backend.Graph.replay_count() > before
    assert losses == pytest.approx(train(gpt, "cpu", 8)[1], rel=5e-2)


def test_a_compiled_model_infers_without_leaving_the_gpu():
    class Towers(nn.Module):
        def __init__(self):
            super().__init__()
            self.images, self.tables = resnet()[0].eval(), nn.ModuleList(nn.Embedding(5, 3) for _ in range(2))

        def forward(self, images, words):
            return self.images(images), torch.cat([table(words) for table in self.tables], 1)

    model, inputs = Towers().requires_grad_(False), (sample(2, 3, 24, 24), torch.arange(4))
    compiled = torch.compile(copy.deepcopy(model).cuda())
    with never_through_the_cpu():
        for _ in range(4):
            results = compiled(*(x.cuda() for x in inputs))
    for got, want in zip(results, model(*inputs), strict=True):
        assert_close(got, want)


def test_a_replay_leaves_earlier_results_alone():
    layers = nn.Sequential(*(nn.Sequential(nn.Linear(4, 4), nn.Softmax(1)) for _ in range(4))).requires_grad_(False)
    compiled, x, kept = torch.compile(copy.deepcopy(layers).cuda()), torch.empty(2, 4, device="cuda"), {}
    before = backend.Graph.replay_count()
    for seed in range(16):
        result = compiled(x.copy_(sample(2, 4, seed=seed)))
        if seed % 5 == 4:
            kept[seed] = result
        del result
    assert backend.Graph.replay_count() > before
    for seed, result in kept.items():
        assert_close(result, layers(sample(2, 4, seed=seed)), 1e-6)


def test_the_demo_learns_made_up_images(monkeypatch):
    import fashion_mnist

    # The simulation is slow.
    monkeypatch.setattr(fashion_mnist, "BATCH", 4 if backend.is_simulated() else 32)
    torch.manual_seed(0)
    labels = torch.arange(2 * fashion_mnist.BATCH) % 2
    data = torch.utils.data.TensorDataset(sample(2, 1, 28, 28)[labels], labels)
    with never_through_the_cpu():
        network, curves = fashion_mnist.train(data, data, 3, "cuda")
    assert next(network.parameters()).is_cuda and curves.losses[-1] < curves.losses[0] / 2


def test_the_docs_list_how_each_operator_runs():
    text = (pathlib.Path(__file__).parents[2] / "docs/cuda.md").read_text()
    for way, heading in (
        ("kernel", "With a GPU kernel"),
        ("composite", "By decomposition"),
        ("cpu", "Through the CPU"),
    ):
        listed = re.findall(r"`(\w+)`", text.partition(f"### {heading}\n\n")[2].partition("\n\n")[0])
        assert listed == sorted(name for name, how in backend.kernel_table().items() if how == way), (
            "run tools/list_cuda_operators.py"
        )
