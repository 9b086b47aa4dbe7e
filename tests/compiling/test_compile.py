"""What could go stale under a compiler. Each program runs compiled here and eagerly in PyTorch."""

import copy
import os
import pickle
import random
import shutil
import signal
import subprocess
import threading

import numpy as np
import pytest
import torch
from oracle import assert_matches, to_framework

import rushlight
from rushlight.compiler import graphs


def data(m, *shape, seed=0, dtype="float32"):
    return to_framework(m, np.random.default_rng(seed).uniform(-1, 1, shape), dtype)


def compiled(m, function):
    return rushlight.compile(function) if m is rushlight else function


def network(m):
    nn = m.nn
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(True), nn.Flatten(), nn.Linear(72, 4))
    with m.no_grad():
        for seed, parameter in enumerate(model.parameters()):
            parameter.copy_(data(m, *parameter.shape, seed=seed) * 0.5)
    return model


def like_pytorch(scenario):
    def test():
        assert_matches(scenario(rushlight), scenario(torch), 1e-4)

    return test


@like_pytorch
def test_shapes_dtypes_strides_and_numbers_may_change(m):
    function = compiled(m, lambda x, scale: (x * scale + 1).relu().sum(0))
    inputs = [data(m, 4, 3), data(m, 5, 3), data(m, 3, 4).t(), data(m, 4, 3, dtype="float64"), data(m, 9, 3)[2:6]]
    return [function(x, scale) for x in inputs for scale in (2, 2.0, -0.0, 0.0, True, data(m))]


@like_pytorch
def test_branches_and_loops_on_data(m):
    @lambda function: compiled(m, function)
    def function(x):
        rounds = 0
        while x.abs().max() < 10:
            x, rounds = x * 2, rounds + 1
        return (x + 1 if x.sum() > 0 else x - 1)[x > 0] * rounds + float(x.mean())

    return [function(data(m, 6, seed=seed)) for seed in range(5)]


@like_pytorch
def test_python_state_is_read_and_changed_on_every_call(m):
    state, seen, dice = {"calls": 0}, [], random.Random(0)

    def function(x):
        state["calls"] += 1
        seen.append(x * state["calls"])
        state["total"] = state.get("total", 0) + x * dice.random()
        return state["total"] + len(seen)

    function = compiled(m, function)
    return [function(data(m, 3)) for _ in range(4)], seen


@like_pytorch
def test_every_way_of_changing_a_weight_is_noticed(m):
    model, x = network(m).eval(), data(m, 2, 3, 5, 5)
    fast = compiled(m, model)
    conv, norm = model[0], model[1]
    changes = [
        lambda: conv.weight.mul_(1.5),
        lambda: conv.weight.data.add_(0.25),
        lambda: conv.weight.data[0, 0, 0].zero_(),
        lambda: norm.running_var.__setitem__(1, 4.0),
        lambda: setattr(conv.weight, "data", conv.weight * 2),
        lambda: setattr(conv, "bias", m.nn.Parameter(data(m, 8, seed=9))),
        lambda: setattr(norm, "eps", 0.5),
        lambda: model.load_state_dict(network(m).state_dict()),
        lambda: model.train()(x),
        lambda: model.eval(),
        lambda: norm.running_mean.untyped_storage().fill_(0),
        lambda: arrays.append(conv.weight.detach().numpy()),
        lambda: arrays[0].fill(0.125),
    ]
    arrays, results = [], []
    with m.no_grad():
        for change in changes:
            fast(x)
            change()
            results.append(fast(x))
    return results


@like_pytorch
def test_a_weight_is_written_by_a_kernel_that_splits_the_graph(m):
    model, x = network(m).eval(), data(m, 2, 3, 5, 5)

    def function(value):
        result = model(x)
        model[1].weight[m.tensor([0, 3])] = value
        return result

    with m.no_grad():
        return list(map(compiled(m, function), [2.0, -3.0, 5.0]))


@like_pytorch
def test_training_with_validation_between(m):
    model, x = network(m), data(m, 4, 3, 5, 5)
    fast, optimizer, results = compiled(m, model), m.optim.SGD(model.parameters(), 0.01, momentum=0.9), []
    for step in range(4):
        if step % 2:
            optimizer.zero_grad()
        fast.train()(x).square().mean().backward()
        optimizer.step()
        with m.no_grad():
            results.append(fast.eval()(x))
    return results, list(model.state_dict().values())


@like_pytorch
def test_a_whole_training_step(m):
    model, x = network(m), data(m, 4, 3, 5, 5)
    optimizer = m.optim.SGD(model.parameters(), 0.05, momentum=0.9, weight_decay=0.1)

    def step(x):
        optimizer.zero_grad()
        loss = m.nn.functional.cross_entropy(model(x), m.tensor([0, 1, 2, 3]))
        loss.backward()
        m.nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
        return loss

    step = compiled(m, step)
    return [step(x) for _ in range(4)], list(model.state_dict().values())


@like_pytorch
def test_writes_and_aliases(m):
    def function(a, b):
        before = b * 2
        a.add_(1)
        view = (b + before)[1:]
        view.mul_(3)
        return before, b * 2, view, a[0]

    function, x, y = compiled(m, function), data(m, 3, 2), data(m, 3, 2, seed=1)
    results = [*function(x, y), *function(x, x), *function(x[:2], x[1:])]
    results[3].add_(1)
    return results, x, y


@like_pytorch
def test_equal_results_stay_apart(m):
    first, second, third = compiled(m, lambda x: (x + 1, x + 1, x.clone()))(x := data(m, 3))
    first.zero_()
    third.zero_()
    return first, second, x


@like_pytorch
def test_numpy_writes_in_the_middle(m):
    array = np.ones(3, np.float32)
    shared = m.from_numpy(array)

    def function(x):
        early, old = shared * 2, x + 1
        array[:] = 7
        x.numpy()[0] = 5
        np.asarray(made := x * 3)[1] = -1
        return early, old, shared * 2, x + 1, made + 1

    return compiled(m, function)(data(m, 3))


@like_pytorch
def test_another_thread_reads_and_writes_in_the_middle(m):
    def function(x):
        doubled, later = x * 2, []
        for work in (lambda: later.append(doubled + 1), lambda: x.zero_()):
            pending = x + 3
            thread = threading.Thread(target=work)
            thread.start()
            thread.join()
        return pending, later, x + 3

    return compiled(m, function)(data(m, 70000))


@like_pytorch
def test_hooks_custom_functions_and_second_derivatives(m):
    class Cube(m.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x * x

        @staticmethod
        def backward(ctx, grad):
            return 3 * grad * ctx.saved_tensors[0] ** 2 * (2 if grad.sum() > 0 else 1)

    kept = []

    def function(x):
        inner = x.sin() * 2
        inner.retain_grad()
        inner.register_hook(lambda grad: grad * 0.5)
        kept.append(inner)
        return Cube.apply(inner).sum()

    x = data(m, 5).requires_grad_()
    (first,) = m.autograd.grad(compiled(m, function)(x), x, create_graph=True)
    first.square().sum().backward()
    return first, x.grad, kept[0].grad


@like_pytorch
def test_a_caught_error_takes_its_branch(m):
    def function(x, index):
        try:
            return x[index * 2] + 1
        except IndexError:
            return x - 1

    return [compiled(m, function)(data(m, 4), m.tensor([index])) for index in (1, 3)]


def test_random_operators_draw_afresh_and_as_they_would_eagerly():
    def function(x):
        rushlight.rand(5)
        dropped = rushlight.nn.functional.dropout(x, 0.5) + rushlight.rand_like(x) - rushlight.rand_like(x)
        state = rushlight.get_rng_state()
        noise = rushlight.randn(64)
        rushlight.set_rng_state(state)
        return dropped, noise - rushlight.randn(64), rushlight.rand(2, generator=rushlight.default_generator)

    def calls(function):
        rushlight.manual_seed(3)
        return [function(rushlight.ones(64)) for _ in range(2)]

    first, second = calls(rushlight.compile(function))
    assert not rushlight.equal(first[0], second[0]) and not first[1].any()
    rushlight.testing.assert_close([first, second], calls(function))


def test_a_failed_kernel_spoils_only_what_depends_on_it():
    table, total, kept = rushlight.ones(3, 2), rushlight.zeros(2), []

    @rushlight.compile
    def function(index):
        rows = rushlight.nn.functional.embedding(index, table)
        kept[:] = [rows * 2, table * 5]
        total.add_(rows[0])

    with pytest.raises(IndexError, match="embedding"):
        function(rushlight.tensor([3]))
    with pytest.raises(RuntimeError, match="the compiled call that was to compute it failed"):
        kept[0].tolist()
    assert kept[1].tolist() == [[5, 5]] * 3 and total.tolist() == [0, 0]
    function(rushlight.tensor([2]))
    assert total.tolist() == [1, 1]


def test_work_before_an_exception_is_done():
    @rushlight.compile
    def function(x):
        x.add_(1)
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        function(x := rushlight.zeros(1))
    assert x.item() == 1


def test_threads_share_a_compiled_model():
    model, inputs = network(rushlight).eval().requires_grad_(False), [data(rushlight, n, 3, 5, 5) for n in range(1, 5)]
    fast, results = rushlight.compile(model), {}
    threads = [threading.Thread(target=lambda x=x: results.update({x: [fast(x) for _ in range(30)]})) for x in inputs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    rushlight.testing.assert_close([results[x] for x in inputs], [[model(x)] * 30 for x in inputs])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forking_while_another_thread_runs_a_graph():
    layer, x = rushlight.nn.Linear(256, 256).requires_grad_(False), rushlight.ones(1024, 256)
    fast, has_run, must_stop = rushlight.compile(layer), threading.Event(), threading.Event()

    def serve():
        while not must_stop.is_set():
            fast(x)
            has_run.set()

    thread = threading.Thread(target=serve)
    thread.start()
    has_run.wait()
    if (child := os.fork()) == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(30)
            layer.weight.zero_()
            os._exit(0 if fast(x)[0].equal(layer.bias) else 1)
        finally:
            os._exit(1)
    must_stop.set()
    thread.join()
    assert os.waitpid(child, 0)[1] == 0


def test_a_loop_does_not_keep_every_batch():
    batch, held = rushlight.ones(1 << 22), []

    @rushlight.compile
    def function():
        total = 0
        for _ in range(40):
            total = total + copy.deepcopy(batch).amax()
            held.append(rushlight._C._memory_stats()["in_use"])
        return total

    assert function().item() == 40 and max(held) - held[0] < 20 * batch.nbytes


def test_integers_that_are_not_indices_do_not_split_the_graph():
    fast = rushlight.compile(lambda x: rushlight.cat([x + 1, x]).sum(0).amax() * 2)
    assert fast(rushlight.arange(6).view(2, 3)).item() == 32 and len(graphs(fast)) == 1


def test_a_stance_suspends_compiling():
    fast, x = rushlight.compile(lambda x: x + 1), rushlight.ones(())
    with rushlight.compiler.set_stance("force_eager"):
        assert fast(x).item() == 2
    eager = rushlight.compiler.set_stance("force_eager")(fast)
    assert eager(x).item() == 2 and graphs(fast) == []
    assert fast(x).item() == 2 and len(graphs(fast)) == 1
    with pytest.raises(NotImplementedError, match="fail_on_recompile"):
        rushlight.compiler.set_stance("fail_on_recompile")


def test_one_graph_each_way_serves_repeated_calls():
    fast, batches = rushlight.compile(network(rushlight), fullgraph=True), data(rushlight, 12, 3, 5, 5)
    for batch in batches.split(4):
        fast.zero_grad()
        fast(batch).sum().backward()
    assert [(graph.is_backward, graph.runs) for graph in graphs(fast)] == [(False, 3), (True, 3)]
    rushlight.compiler.reset()
    assert graphs(fast) == []


def test_dead_repeated_and_constant_work_leaves_the_call():
    layer = rushlight.nn.Linear(3, 3, bias=False).requires_grad_(False)

    @rushlight.compile
    def function(x):
        x.cumsum(0)
        return x.softmax(0) @ x.softmax(0) @ layer.weight.flip(0)

    function(data(rushlight, 3, 3))
    (graph,) = graphs(function)
    before, after = graph.operators(optimized=False), graph.operators()
    assert [before.count(name) for name in ("_running_sum", "_softmax", "flip")] == [1, 2, 1]
    assert [after.count(name) for name in ("_running_sum", "_softmax", "flip")] == [0, 1, 0]
    assert "flip(" in graph.text().partition("# on each call")[0]


def test_memory_is_freed_after_its_last_use():
    @rushlight.compile
    def function(x):
        steps = [x]
        for _ in range(10):
            steps.append(steps[-1].cumsum(0))
        return steps[-1]

    function(x := rushlight.zeros(1000))
    assert graphs(function)[0].peak_bytes == 2 * x.nbytes


@pytest.mark.parametrize("optimized", [False, True])
def test_the_picture_has_each_step(optimized):
    fast = rushlight.compile(network(rushlight))
    fast(data(rushlight, 2, 3, 5, 5))
    (graph,) = graphs(fast)
    picture = graph.dot(optimized)
    assert picture.startswith("digraph") and all(f'label="{name}' in picture for name in graph.operators(optimized))
    if shutil.which("dot"):
        assert "<svg" in subprocess.run(["dot", "-Tsvg"], input=picture, text=True, capture_output=True).stdout


def test_fullgraph_raises_on_the_line_that_splits():
    def function(x):
        doubled = x * 2
        return doubled if doubled.sum() > 0 else x

    with pytest.raises(RuntimeError, match="fullgraph") as caught:
        rushlight.compile(function, fullgraph=True)(rushlight.ones(2))
    assert "doubled.sum() > 0" in str(caught.traceback[-1].statement)


def test_disable_and_nesting():
    inner, eager = rushlight.compile(lambda x: x.cumsum(0)), rushlight.compiler.disable(lambda x: x.flip(0))
    outer = rushlight.compile(lambda x: inner(eager(x + 1)))
    assert outer(rushlight.tensor([1.0, 2.0])).tolist() == [3, 5]
    assert [graph.operators(False) for graph in graphs(outer)] == [["add"], ["_running_sum"]] and graphs(inner) == []


def test_a_compiled_module_stands_for_its_original():
    model, x = network(rushlight), data(rushlight, 2, 3, 5, 5)
    model.note = 1
    fast = rushlight.compile(model, mode="max-autotune", dynamic=True).eval()
    fast.note += 1
    assert fast._orig_mod is model and model.note == 2 and not model.training and not fast.training
    assert list(fast.state_dict()) == [f"_orig_mod.{name}" for name in model.state_dict()]
    model.compile()
    for twin in (copy.deepcopy(fast), pickle.loads(pickle.dumps(fast)), copy.deepcopy(model)):
        rushlight.testing.assert_close(twin(x), fast(x))
        assert len(graphs(twin)) == 1


@pytest.mark.parametrize("settings", [{"backend": "tvm"}, {"mode": "quick"}, {"options": {"triton.cudagraphs": True}}])
def test_unknown_settings_are_refused(settings):
    with pytest.raises(RuntimeError):
        rushlight.compile(abs, **settings)
