import gc
import itertools
import threading
import weakref

import pytest
from both import leaf, on_both, run_script
from installation import IS_SANITIZED

import rushlight


@on_both
def test_gradients_accumulate_over_paths_and_passes(fw):
    x = leaf(fw, 1, 2)
    y = x * x
    (y + y * x + x).sum().backward()
    first = x.grad
    assert first.tolist() == [6, 17]
    fw.autograd.backward([x * 2, x.sum()], [fw.tensor([1.0, 10.0]), None])
    assert x.grad is first and first.tolist() == [9, 38] and first.dtype == fw.float64


@on_both
def test_a_graph_is_freed_unless_retained(fw):
    x = leaf(fw, 3)
    y, linear = x * x, x + 1
    y.backward(retain_graph=True)
    y.backward()
    linear.backward()
    linear.backward()
    assert x.grad.item() == 14
    with pytest.raises(RuntimeError, match="second time"):
        y.backward()


@on_both
@pytest.mark.filterwarnings("ignore:Using backward")
def test_create_graph_gives_every_order(fw):
    x = leaf(fw, 2)
    value, derivatives = x * x * x * x, []
    for _ in range(4):
        (value,) = fw.autograd.grad(value, x, create_graph=True)
        derivatives.append(value.item())
    assert derivatives == [32, 48, 48, 24] and x.grad is None
    (x * x * x).backward(create_graph=True)
    assert fw.autograd.grad(x.grad, x)[0].item() == 12


@on_both
def test_inputs_limit_a_pass(fw):
    x, w, unused = leaf(fw, 2), leaf(fw, 3), leaf(fw, 1, 1)
    middle = x * w
    out = middle * middle
    out.backward(inputs=[w, middle], retain_graph=True)
    assert (x.grad, w.grad.item(), middle.grad.item()) == (None, 24, 12)
    grads = fw.autograd.grad(out, [middle, x, x, out, unused], allow_unused=True, retain_graph=True)
    assert [g if g is None else g.item() for g in grads] == [12, 36, 36, 1, None]
    assert fw.autograd.grad(out, unused, materialize_grads=True, retain_graph=True)[0].tolist() == [0, 0]
    assert fw.autograd.grad(out, {"x": x}, retain_graph=True)["x"].item() == 36
    with pytest.raises(RuntimeError, match="not have been used"):
        fw.autograd.grad(out, unused)


@on_both
@pytest.mark.parametrize(
    ("refused", "error"),
    [
        (lambda fw, x: x.backward(), RuntimeError),
        (lambda fw, x: x.backward(fw.ones(3)), RuntimeError),
        (lambda fw, x: x.backward([1, 2]), TypeError),
        (lambda fw, x: x.detach().sum().backward(), RuntimeError),
        (lambda fw, x: x.sum().backward(inputs=[]), RuntimeError),
        (lambda fw, x: fw.autograd.grad(x.sum(), []), RuntimeError),
        (lambda fw, x: fw.autograd.grad(x.sum(), x.detach()), RuntimeError),
        (lambda fw, x: fw.autograd.grad(x.sum(), x, allow_unused=False, materialize_grads=True), ValueError),
        (lambda fw, x: x.add_(1), RuntimeError),
        (lambda fw, x: x.view(2).mul_(2), RuntimeError),
        (lambda fw, x: (x * 2).requires_grad_(False), RuntimeError),
        (lambda fw, x: x.view(2).detach_(), RuntimeError),
        (lambda fw, x: x.detach().retain_grad(), RuntimeError),
        (lambda fw, x: setattr(x, "grad", fw.ones(3, dtype=fw.double)), RuntimeError),
        (lambda fw, x: setattr(x, "grad", fw.ones(2)), RuntimeError),
    ],
)
def test_refusals_change_nothing(fw, refused, error):
    x = leaf(fw, 1, 2)
    with pytest.raises(error):
        refused(fw, x)
    assert x.tolist() == [1, 2] and x.grad is None and fw.is_grad_enabled()


@pytest.mark.parametrize("option", [{"is_grads_batched": True}, {"only_inputs": False}])
def test_unsupported_options_raise(option):
    x = leaf(rushlight, 1)
    with pytest.raises(NotImplementedError):
        rushlight.autograd.grad(x * 2, x, **option)


@on_both
@pytest.mark.parametrize("change", [lambda t: t.add_(1), lambda t: t.view(-1).zero_(), lambda t: t.detach().mul_(2)])
def test_changing_a_saved_tensor_is_detected(fw, change):
    x = leaf(fw, 1, 2)
    operand, result = x + 0, x.exp()
    product = operand * x
    for saved, root in ((operand, product), (result, result)):
        change(saved)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            root.sum().backward()


@on_both
def test_data_and_no_grad_change_a_leaf_unrecorded(fw):
    x = leaf(fw, 1, 2)
    y = (x * x).sum()
    x.data.mul_(10)
    y.backward()
    assert x.grad.tolist() == [20, 40] and x._version == 0
    with fw.no_grad():
        x -= x.grad
    assert x.is_leaf and x.tolist() == [-10, -20] and x._version == 1
    x.grad, x.data = None, fw.ones(3)
    (x * 2).sum().backward()
    assert (x.grad.tolist(), x.grad.dtype) == ([2, 2, 2], fw.float32)


@on_both
def test_writes_through_views_reach_the_base_and_its_other_views(fw):
    x, w = leaf(fw, 1, 2, 3, 4), leaf(fw, 5)
    base = x * 1
    other = base.narrow(0, 1, 2)
    base.view(2, 2).select(1, 0).mul_(w)
    (other * other).sum().backward()
    assert (x.grad.tolist(), w.grad.item()) == ([0, 4, 150, 0], 90)


@on_both
def test_detach_in_place(fw):
    x = leaf(fw, 2)
    y = x * 3
    before = y * 1
    assert y.detach_() is y and y.grad_fn is None and not y.requires_grad
    (before + y * x).backward()
    assert x.grad.item() == 9


def test_gradients_alias_neither_each_other_nor_the_seed():
    a, b = leaf(rushlight, 1, 2), leaf(rushlight, 3, 4)
    seed, middle = rushlight.ones(2, dtype=rushlight.double), a.view(2) + b
    middle.retain_grad()
    for _ in range(2):
        (middle + 0).backward(seed)
    a.backward(seed)
    assert [t.tolist() for t in (seed, a.grad, b.grad, middle.grad)] == [[1, 1], [3, 3], [2, 2], [2, 2]]
    assert len({t.data_ptr() for t in (seed, a.grad, b.grad, middle.grad)}) == 4


@on_both
def test_a_gradient_has_its_leafs_strides(fw):
    x = fw.ones(2, 3).t().requires_grad_()
    x.sum().backward()
    assert x.grad.stride() == x.stride()


@on_both
def test_reading_the_grad_of_a_non_leaf_warns(fw):
    with pytest.warns(UserWarning, match="not a leaf Tensor"):
        assert (leaf(fw, 1) * 2).grad is None


@on_both
def test_a_graph_that_is_dropped_frees_its_tensors(fw):
    x = leaf(fw, 1)
    y = x.exp()
    y.retain_grad()
    y.backward(retain_graph=True)
    watchers = weakref.ref(x), weakref.ref(y)
    del x, y
    assert [watcher() for watcher in watchers] == [None, None]


def test_steps_do_not_grow_memory():
    x = rushlight.ones(1 << 18, requires_grad=True)

    def step():
        (slope,) = rushlight.autograd.grad((x * x).exp().sum(), x, create_graph=True)
        slope.sum().backward()
        return rushlight._C._memory_stats()["in_use"]

    gc.collect()
    assert step() == step() == step()


def test_deep_graphs_need_no_stack():
    class Identity(rushlight.autograd.Function):
        forward = staticmethod(lambda ctx, x: x + 0)
        backward = staticmethod(lambda ctx, grad: grad)

    grads = []

    def run():
        for link in (lambda t: t * 1, lambda t: t.view(1), lambda t: t.view(1).add_(1), Identity.apply):
            start = leaf(rushlight, 0)
            total = start + 0
            for _ in range(40_000):
                total = link(total)
            total.backward(retain_graph=True)
            del total
            grads.append(start.grad.item())

    # A sanitizer makes each frame several times as large.
    previous = threading.stack_size((1024 if IS_SANITIZED else 256) << 10)
    try:
        thread = threading.Thread(target=run)
        thread.start()
    finally:
        threading.stack_size(previous)
    thread.join()
    assert grads == [1] * 4


def test_threads_accumulate_into_shared_weights():
    # Large enough that kernels give up the GIL.
    weight = rushlight.ones(100_000, requires_grad=True)

    def train():
        for _ in range(25):
            (weight * weight).sum().backward()

    threads = [threading.Thread(target=train) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert set(weight.grad.tolist()) == {200}


@pytest.mark.parametrize("make", [rushlight.empty, lambda n: rushlight.ones(1).expand(n) + 1])
@pytest.mark.parametrize("count", [1 << 50, 1 << 62])
def test_an_allocation_that_is_too_large_leaves_the_process_usable(make, count):
    with pytest.raises(RuntimeError):
        make(count)
    assert rushlight.ones(1 << 20).sum().item() == 1 << 20


def test_a_child_forked_after_threads_can_train():
    script = """
        import os, signal, rushlight
        rushlight.set_num_threads(2)
        def step():
            x = rushlight.ones(1 << 20, requires_grad=True)
            (x * x).sum().backward()
            return x.grad.sum().item()
        expected = step()
        if os.fork() == 0:
            signal.alarm(20)
            os._exit(step() != expected)
        print(os.wait()[1], step() == expected)
    """
    assert run_script(script) == "0 True"


def test_ctrl_c_stops_a_backward_pass():
    script = """
        import os, signal, threading, rushlight
        # A shell's background job inherits an order to ignore it.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        x = rushlight.ones(1, requires_grad=True).expand(1 << 20)
        y = x
        for _ in range(300):
            y = y * 1.0
        started = threading.Event()
        y.register_hook(lambda grad: started.set())
        threading.Thread(target=lambda: started.wait() and os.kill(os.getpid(), signal.SIGINT)).start()
        try:
            y.sum().backward()
        except KeyboardInterrupt:
            print(x._base.grad, rushlight.is_grad_enabled())
    """
    assert run_script(script) == "None True"


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
@pytest.mark.parametrize("dim", [0, 1, -1])
def test_unbinding_a_permutation_gives_a_gradient_that_needs_no_copy(order, dim):
    x = rushlight.arange(24.0).view(2, 3, 4).requires_grad_()
    # The first slice is unused.
    (grad,) = rushlight.autograd.grad(sum(part.square().sum() for part in x.permute(order).unbind(dim)[1:]), x)
    expected = 2 * x.detach()
    expected.select(order[dim], 0).zero_()
    assert grad.is_contiguous() and grad.tolist() == expected.tolist()
