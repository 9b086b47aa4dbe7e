import gc
import threading
import weakref

import pytest
from both import leaf, on_both

import rushlight


def hooks(fw, pack, unpack=lambda packed: packed):
    return fw.autograd.graph.saved_tensors_hooks(pack, unpack)


def cube(fw):
    class Cube(fw.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x, None)
            return x**3

        @staticmethod
        def backward(ctx, grad):
            return 3 * ctx.saved_tensors[0] ** 2 * grad

    return Cube.apply


@on_both
def test_operators_and_functions_use_what_unpack_returns(fw):
    x, seen = leaf(fw, 2), []
    with hooks(fw, lambda tensor: seen.append(tensor) or tensor.tolist(), lambda values: leaf(fw, values[0] * 10)):
        y = cube(fw)(x) + x.log()
    assert [tensor is x for tensor in seen] == [True, True]
    assert fw.autograd.grad(y, x)[0].item() == pytest.approx(3 * 20**2 + 1 / 20)


@on_both
@pytest.mark.parametrize("pack", [lambda t: t, lambda t: t.detach(), lambda t: t.clone()])
def test_unpacked_tensors_regain_their_history(fw, pack):
    x = leaf(fw, 0.5)

    def third_derivative():
        y = cube(fw)(x.exp()).mul_(x).sin_()
        for _ in range(3):
            (y,) = fw.autograd.grad(y, x, create_graph=True)
        return y.item()

    with hooks(fw, pack):
        found = third_derivative()
    assert found == pytest.approx(third_derivative())


@on_both
def test_only_the_innermost_hooks_of_this_thread_apply(fw):
    x, log = leaf(fw, 1), []
    with hooks(fw, lambda tensor: log.append("outer")):
        with pytest.raises(KeyError), hooks(fw, lambda tensor: log.append("inner")):
            x.sin()
            raise KeyError
        thread = threading.Thread(target=x.sin)
        thread.start()
        thread.join()
        x.sin()
    x.sin()
    assert log == ["inner", "outer"]


@on_both
def test_a_backward_pass_frees_what_was_packed(fw):
    class Box:
        def __init__(self, tensor):
            self.tensor = tensor.detach()
            boxes.add(self)

    boxes = weakref.WeakSet()
    with hooks(fw, Box, lambda box: box.tensor):
        y = cube(fw)(leaf(fw, 1).exp())
    y.backward(retain_graph=True)
    assert len(boxes) == 2
    y.backward()
    assert len(boxes) == 0


@on_both
def test_a_packed_copy_survives_a_later_write(fw):
    x = leaf(fw, 3)
    y = x * 1
    with hooks(fw, fw.clone):
        z = y * y
    y.add_(1)
    assert fw.autograd.grad(z, x)[0].item() == 6


@pytest.mark.parametrize("context", [hooks(rushlight, lambda t: t.detach()), rushlight.autograd.graph.save_on_cpu()])
def test_a_later_write_is_caught_if_the_hook_kept_the_same_memory(context):
    y = leaf(rushlight, 3) * 1
    with context:
        z = y * y
    y.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        z.backward()


@on_both
@pytest.mark.parametrize("pin_memory", [False, True])
def test_save_on_cpu_keeps_gradients(fw, pin_memory):
    x = leaf(fw, 1, 2)
    with fw.autograd.graph.save_on_cpu(pin_memory=pin_memory):
        y = (x * x).sum()
    assert fw.autograd.grad(y, x)[0].tolist() == [2, 4]


def test_a_hook_that_returns_its_argument_leaks_nothing():
    x = rushlight.ones(100_000, requires_grad=True)
    gc.collect()
    before = rushlight._C._memory_stats()["in_use"]
    with hooks(rushlight, lambda tensor: tensor):
        x.exp()
    assert rushlight._C._memory_stats()["in_use"] == before


@on_both
def test_faulty_hooks_raise(fw):
    x = leaf(fw, 1, 2)
    with pytest.raises(ZeroDivisionError), hooks(fw, lambda tensor: 1 / 0):
        x.sin()
    with pytest.raises(RuntimeError, match="pack hook"), hooks(fw, lambda tensor: tensor.add_(1)):
        (x * 1).sin()
    with pytest.raises(TypeError), hooks(fw, lambda tensor: "text"):
        x.sin().sum().backward()


def test_an_unpacked_tensor_must_have_the_saved_shape_and_gets_the_saved_dtype():
    x = leaf(rushlight, 1, 2)
    with pytest.raises(RuntimeError, match=r"shape \[2\] was saved.*shape \[1\]"), hooks(rushlight, lambda t: t[:1]):
        x.sin().sum().backward()
    with hooks(rushlight, lambda tensor: tensor.half()):
        assert rushlight.autograd.grad(x @ x, x)[0].tolist() == [2, 4]


@pytest.mark.parametrize("operation", [lambda x: x * x, cube(rushlight)])
def test_an_unpack_hook_that_frees_its_own_node_raises(operation):
    def unpack(tensor):
        if pending:
            pending.pop().backward()
        return tensor

    with hooks(rushlight, rushlight.clone, unpack):
        y = operation(leaf(rushlight, 1))
    pending = [y]
    with pytest.raises(RuntimeError, match="a second time"):
        y.backward()


def test_a_result_that_could_not_be_packed_has_no_gradient():
    y = leaf(rushlight, 1) * 1
    with pytest.raises(ZeroDivisionError), hooks(rushlight, lambda tensor: 1 / 0):
        y.exp_()
    with pytest.raises(RuntimeError, match="pack hook"):
        y.backward()
