"""Streams, events, pinned memory and graphs. The simulation runs work as late as it may, so each missing wait shows."""

import threading

import pytest
from both import run_script
from gpu import assert_close, backend, sample, simulated_only, two_devices

import rushlight as torch
from rushlight import cuda


def full(value, count=1000):
    return torch.full((count,), float(value), device="cuda")


@simulated_only
def test_the_simulation_shows_a_missing_wait():
    x, side = full(1), cuda.Stream()
    cuda.synchronize()
    with cuda.stream(side):
        x.add_(1)
    assert x[0].item() == 1 and not side.query()
    cuda.current_stream().wait_stream(side)
    assert x[0].item() == 2 and side.query()


def test_events_order_streams_and_time_them():
    x, side = full(1), cuda.Stream(priority=-1)
    start, end = cuda.Event(enable_timing=True), cuda.Event(enable_timing=True)
    assert start.query() and start.device is None and side.priority == -1
    start.record()
    with side:
        assert cuda.current_stream() == side != cuda.default_stream()
        start.wait()
        y = x * 3
        end.record()
    assert cuda.current_stream() == cuda.default_stream()
    end.synchronize()
    assert y[0].item() == 3 and start.elapsed_time(end) >= 0
    with pytest.raises(ValueError, match="enable_timing"):
        side.record_event().elapsed_time(end)


def test_the_current_stream_belongs_to_its_thread():
    seen = []
    with cuda.Stream():
        thread = threading.Thread(target=lambda: seen.append(cuda.current_stream()))
        thread.start()
        thread.join()
    assert seen == [cuda.default_stream()]


@pytest.mark.parametrize("records", [True, pytest.param(False, marks=simulated_only)])
def test_record_stream_keeps_memory_from_being_reused(records):
    x, side = full(1), cuda.Stream()
    side.wait_stream(cuda.current_stream())
    with side:
        y = x + 1
    if records:
        x.record_stream(side)
    del x
    assert full(7)[0].item() == 7
    side.synchronize()
    assert y[0].item() == (2 if records else 8)


def test_backward_runs_on_the_streams_of_the_forward_pass():
    x, streams, seen = sample(50).cuda().requires_grad_(), [cuda.Stream(), cuda.Stream()], []
    parts = []
    for power, stream in enumerate(streams, 2):
        stream.wait_stream(cuda.current_stream())
        with stream:
            parts.append(x**power)
            parts[-1].register_hook(lambda _: seen.append(cuda.current_stream()))
        cuda.current_stream().wait_stream(stream)
    (parts[0] * parts[1]).sum().backward()
    assert seen == streams[::-1] and cuda.current_stream() == cuda.default_stream()
    assert_close(x.grad, 5 * sample(50) ** 4)


@two_devices
def test_values_and_gradients_cross_between_devices():
    x, seen = sample(4, 6).to("cuda:1").requires_grad_(), []
    y = x * 2
    y.register_hook(lambda _: seen.append(cuda.current_device()))
    z = y.t().to("cuda:0", torch.float64)
    (z * z).cpu().sum().backward()
    assert (z.device.index, x.grad.device.index, seen, cuda.current_device()) == (0, 1, [1], 0)
    assert_close(x.grad, 8 * sample(4, 6))
    with pytest.raises(RuntimeError, match="same device.*cuda:1|cuda:1.*cuda:0"):
        z + y.t()
    with cuda.device(1):
        assert torch.ones(1, device="cuda").device == x.device == z.cuda().device and x.cuda() is x


@simulated_only
def test_a_compiled_graph_makes_no_later_change_of_layout_wait():
    script = """
        import rushlight as torch
        x = torch.ones(2, 2, 3, 3, device="cuda")
        compiled = torch.compile(lambda x: x.softmax(0).softmax(1).softmax(2).softmax(3).softmax(0).softmax(1))
        for _ in range(8):
            compiled(x)
        y = torch.nn.functional.conv2d(x, x, padding=1)
        before = torch._C._layout_conversions()
        y.view(-1).neg()
        print(torch._C._cuda.Graph.replay_count() > 0, torch._C._layout_conversions() > before)
        print(torch.cuda.current_stream().query())
    """
    assert run_script(script).split() == ["True", "True", "False"]


def test_a_blocking_copy_takes_the_values_that_the_host_had():
    for source in (torch.ones(10), torch.ones(10).pin_memory(), torch.ones(2_000_000)):
        copy = source.cuda()
        source.zero_()
        assert copy[-1].item() == 1


def test_pinned_memory_is_not_reused_while_a_copy_is_under_way():
    source = torch.ones(300, pin_memory=True)
    assert source.is_pinned() and source[5:].is_pinned() and source.pin_memory() is source
    assert not source.clone().is_pinned()
    copy = source.to("cuda", non_blocking=True)
    del source
    target = torch.zeros(300, pin_memory=True)
    target.copy_(copy * 2, non_blocking=True)
    assert not backend.is_simulated() or target.sum() == 0
    cuda.synchronize()
    assert target.sum() == 600


def test_a_loader_pins_its_batches():
    loader = torch.utils.data.DataLoader([{"x": torch.ones(2), "name": "a"}] * 4, batch_size=2, pin_memory=True)
    assert [(batch["x"].is_pinned(), batch["name"]) for batch in loader] == [(True, ["a", "a"])] * 2


@pytest.mark.parametrize(
    "make_optimizer",
    [lambda params: torch.optim.SGD(params, 0.1), lambda params: torch.optim.AdamW(params, 0.1, capturable=True)],
    ids=["SGD", "AdamW"],
)
def test_a_graph_replays_a_training_step(make_optimizer):
    def build():
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Linear(5, 7), torch.nn.ReLU(), torch.nn.Linear(7, 1)).cuda()
        return model, make_optimizer(model.parameters())

    def step(model, optimizer, x):
        optimizer.zero_grad()
        loss = model(x).square().mean()
        loss.backward()
        optimizer.step()
        return loss

    recorded, eager, x, graph = build(), build(), torch.zeros(3, 5, device="cuda"), cuda.CUDAGraph()
    # The first step makes the optimizer's state.
    step(*recorded, x), step(*eager, x)
    with cuda.graph(graph):
        assert cuda.is_current_stream_capturing()
        loss = step(*recorded, x)
    assert not cuda.is_current_stream_capturing()
    for seed in range(3):
        x.copy_(sample(3, 5, seed=seed))
        graph.replay()
        assert_close(loss, step(*eager, x))


def test_each_replay_draws_the_numbers_that_eager_mode_would():
    graph = cuda.CUDAGraph()
    with cuda.graph(graph):
        drawn = torch.rand(9, device="cuda") + torch.rand(9, device="cuda")
    torch.manual_seed(3)
    replayed = [(graph.replay(), drawn.tolist())[1] for _ in range(2)]
    torch.manual_seed(3)
    assert replayed == [(torch.rand(9, device="cuda") + torch.rand(9, device="cuda")).tolist() for _ in range(2)]
    assert replayed[0] != replayed[1]


def adam_step(x):
    x.requires_grad_().grad = torch.ones_like(x)
    torch.optim.Adam([x]).step()


@pytest.mark.parametrize(
    ("work", "words"),
    [
        (lambda x: x.sum().item(), "host cannot read"),
        (lambda x: x.copy_(torch.ones(1000)), "pinned"),
        (lambda x: torch.fft.rfft(x), "would run on the CPU"),
        (adam_step, "steps on the CPU"),
    ],
)
def test_a_graph_refuses_what_a_replay_would_not_repeat(work, words):
    x, graph = full(1), cuda.CUDAGraph()
    with pytest.raises(RuntimeError, match=words), cuda.graph(graph):
        work(x)
    with pytest.raises(RuntimeError, match="not been captured"):
        graph.replay()
    assert (x * 2).sum().item() == 2000
