"""Python threads that share tensors and models, against NumPy or one thread. The thread sanitizer runs these too.

Tensors are large enough that kernels give up the GIL.
"""

import copy
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rushlight
from rushlight import nn
from rushlight.testing import assert_close

THREADS = 4


def at_once(work):
    barrier = threading.Barrier(THREADS)

    def start(index):
        barrier.wait()
        return work(index)

    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(start, range(THREADS)))


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.image = nn.Sequential(
            *(nn.Conv2d(3, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU(), nn.Conv2d(32, 32, 3, padding=1)),
            *(nn.MaxPool2d(2), nn.Conv2d(32, 32, 3, padding=1, groups=32), nn.GELU()),
        )
        self.attention = nn.TransformerEncoderLayer(32, 2, 64, dropout=0, batch_first=True)
        self.lstm, self.head = nn.LSTM(32, 16, batch_first=True), nn.Linear(16, 5)

    def forward(self, images):
        steps = self.attention(self.image(images).flatten(2).transpose(1, 2))
        return self.head(self.lstm(steps)[0][:, -1]).log_softmax(1)


@pytest.fixture
def model():
    rushlight.manual_seed(0)
    return Network().eval()


@pytest.fixture
def batches():
    return [rushlight.randn(3 + index % 2, 3, 20, 20) for index in range(THREADS)]


@pytest.mark.parametrize(
    "prepare",
    [
        pytest.param(lambda model, example: model, id="eager"),
        pytest.param(lambda model, example: rushlight.compile(model), id="compiled"),
        pytest.param(lambda model, example: rushlight.graph.capture(model, example, {"images": [0]}), id="captured"),
    ],
)
def test_inference_on_one_model(model, batches, prepare):
    want = [copy.deepcopy(model)(batch).detach() for batch in batches]
    shared = prepare(model, batches[0])
    infer = rushlight.no_grad()(lambda index: [shared(batches[index]) for _ in range(3)])
    assert_close(at_once(infer), [[output] * 3 for output in want], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("prepare", [lambda model: model, rushlight.compile], ids=["eager", "compiled"])
def test_backward_passes_add_up_in_shared_weights(model, batches, prepare):
    alone = copy.deepcopy(model)
    for batch in batches * 2:
        alone(batch)[:, 0].sum().backward()
    shared = prepare(model)
    at_once(lambda index: [shared(batches[index])[:, 0].sum().backward() for _ in range(2)])
    assert_close([p.grad for p in model.parameters()], [p.grad for p in alone.parameters()], rtol=1e-3, atol=1e-4)


def test_passes_through_one_retained_graph(model, batches):
    output, weights = model(batches[0]), list(model.parameters())
    gradients = lambda index: rushlight.autograd.grad(output[:, index].sum(), weights, retain_graph=True)
    assert_close(at_once(gradients), [gradients(index) for index in range(THREADS)])


def test_each_thread_trains_its_own_model_on_shared_data(model, batches):
    def train(_):
        own = copy.deepcopy(model).train()
        optimizer = rushlight.optim.SGD(own.parameters(), lr=0.01, momentum=0.9)
        for batch in batches[:2]:
            optimizer.zero_grad()
            own(batch)[:, 0].sum().backward()
            optimizer.step()
        return own.state_dict()

    assert_close(at_once(train), [train(0)] * THREADS)


def test_readers_race_the_conversion_of_a_hidden_layout():
    values = np.random.default_rng(0).standard_normal((4, 16, 32, 32), np.float32)
    readers = [lambda x: x.view(-1) * 2, lambda x: x * 2, lambda x: x.numpy() * 2, lambda x: rushlight.cat([x]) * 2]
    conversions = rushlight._C._layout_conversions()
    for _ in range(10):
        hidden = nn.functional.conv2d(rushlight.tensor(values), rushlight.eye(16).view(16, 16, 1, 1))
        for result in at_once(lambda index: readers[index](hidden)):
            np.testing.assert_array_equal(np.asarray(result).ravel(), 2 * values.ravel())
    assert rushlight._C._layout_conversions() >= conversions + 10


def test_threads_draw_different_parts_of_one_random_stream():
    draw = lambda _: rushlight.rand(100_000).numpy().tobytes()
    rushlight.manual_seed(0)
    together = at_once(draw)
    rushlight.manual_seed(0)
    assert sorted(together) == sorted(map(draw, range(THREADS)))
