import collections
import copy
import gc
import weakref

import pytest
from both import leaf, on_both

import rushlight


@on_both
def test_hooks_replace_gradients_in_order_until_removed(fw):
    x = leaf(fw, 1)
    x.register_hook(lambda grad: grad + 1)
    handle = x.register_hook(lambda grad: grad * 10)
    x.register_hook(lambda grad: None)
    assert fw.autograd.grad(x * 2 + x, x)[0].item() == 40
    handle.remove()
    handle.remove()
    (x * 2).backward()
    assert x.grad.item() == 3


@on_both
def test_every_kind_of_hook_runs_in_pytorchs_order(fw):
    x, log = leaf(fw, 1), []
    y = x * 2
    accumulator = y.grad_fn.next_functions[0][0]
    y.retain_grad()
    y.grad_fn.register_hook(lambda inputs, outputs: log.append(("after y", inputs[0].item(), outputs[0].item())))
    y.grad_fn.register_prehook(lambda outputs: log.append(("before y", y.grad.item())) or (outputs[0] + 1,))
    y.register_hook(lambda grad: log.append("y") or grad * 3)
    accumulator.register_hook(lambda inputs, outputs: log.append("after x"))
    accumulator.register_prehook(lambda outputs: log.append("before x"))
    x.register_post_accumulate_grad_hook(lambda tensor: log.append(("accumulated", tensor is x, x.grad.item())))
    x.register_hook(lambda grad: log.append(("x", x.grad)))
    y.backward()
    assert log == [
        "y",
        ("before y", 3),
        ("after y", 8, 4),
        ("x", None),
        "before x",
        ("accumulated", True, 8),
        "after x",
    ]


@on_both
def test_a_hook_stays_with_the_values_it_was_registered_on(fw):
    y, seen = leaf(fw, 1) * 1, []
    y.retain_grad()
    y.register_hook(lambda grad: seen.append(("old", grad.item())))
    y.mul_(5)
    y.register_hook(lambda grad: seen.append(("new", grad.item())))
    y.backward()
    assert seen == [("new", 1), ("old", 5)] and y.grad.item() == 1


@on_both
def test_a_leafs_hooks_outlast_new_data_and_freezing(fw):
    x = leaf(fw, 1)
    x.register_hook(lambda grad: grad * 2)
    x.data = fw.ones(2)
    x.requires_grad_(False).requires_grad_(True)
    x.sum().backward()
    assert x.grad.tolist() == [2, 2]


@on_both
def test_a_hook_may_remove_itself_keep_its_gradient_and_run_another_pass(fw):
    x, other, kept = leaf(fw, 1), leaf(fw, 3), []

    def hook(grad):
        handle.remove()
        kept.append(grad)
        with fw.enable_grad():
            (other * other).backward()

    handle = x.register_hook(hook)
    for _ in range(2):
        (x * 2).backward()
    assert ([grad.item() for grad in kept], x.grad.item(), other.grad.item()) == ([2], 4, 6)


@on_both
@pytest.mark.parametrize(
    ("hook", "error"),
    [
        (lambda grad: 1 // 0, ZeroDivisionError),
        (lambda grad: grad.sum(), RuntimeError),
        (lambda grad: grad.float(), RuntimeError),
        (lambda grad: 3, TypeError),
    ],
)
def test_a_failing_hook_leaves_the_engine_usable(fw, hook, error):
    x = leaf(fw, 1, 2)
    with x.register_hook(hook), pytest.raises(error):
        (x * 2).sum().backward()
    (x * 3).sum().backward()
    assert x.grad.tolist() == [3, 3]


@on_both
def test_hooks_in_the_wrong_place_are_refused(fw):
    x = leaf(fw, 1)
    for register in (x.detach().register_hook, (x * 2).register_post_accumulate_grad_hook):
        with pytest.raises(RuntimeError):
            register(print)
    y = x * 2
    y.grad_fn.register_prehook(lambda grads: grads + grads)
    with pytest.raises(RuntimeError):
        y.backward()


@on_both
def test_the_graph_can_be_walked(fw):
    x = leaf(fw, 1)
    y = x * x.detach() + x
    node = y.grad_fn
    (product, number), (accumulator, _) = node.next_functions
    assert node is y.grad_fn and x.grad_fn is None and isinstance(node, fw.autograd.graph.Node)
    assert (type(node).__name__, product.name(), number) == ("AddBackward0", "MulBackward0", 0)
    assert product.next_functions == ((accumulator, 0), (None, 0)) and accumulator.variable is x
    assert not hasattr(node, "variable") and repr(node).startswith("<AddBackward0 object at")


@pytest.mark.parametrize(
    ("is_leaf", "register"),
    [
        (True, lambda t: t.register_hook),
        (True, lambda t: t.register_post_accumulate_grad_hook),
        (False, lambda t: t.register_hook),
        (False, lambda t: t.grad_fn.register_hook),
        (False, lambda t: t.grad_fn.register_prehook),
    ],
)
def test_a_hook_that_refers_to_its_tensor_is_collected(is_leaf, register):
    def make():
        tensor = leaf(rushlight, 1) if is_leaf else leaf(rushlight, 1) * 2
        register(tensor)(lambda *grads: tensor)
        return weakref.ref(tensor)

    watcher = make()
    gc.collect()
    assert watcher() is None


def test_the_collector_spares_hooks_that_a_graph_still_needs():
    x = leaf(rushlight, 1)

    def make():
        middle = x * 2
        middle.register_hook(lambda grad: grad * middle.detach())
        return middle * 1

    out = make()
    gc.collect()
    out.backward()
    assert x.grad.item() == 4


def test_a_handle_is_copied_with_its_dicts():
    hooks, extra = collections.OrderedDict(), collections.OrderedDict()
    handle = rushlight.utils.hooks.RemovableHandle(hooks, extra_dict=[extra])
    hooks[handle.id] = extra[handle.id] = "hook"
    *copies, copied_handle = copy.deepcopy((hooks, extra, handle))
    copied_handle.remove()
    assert copies == [{}, {}] and len(hooks) == len(extra) == 1
