import gc
import weakref

import pytest
from both import leaf, on_both

import rushlight


def define(fw, forward, backward=None, **more):
    """The `apply` of a Function named Custom."""
    methods = {"forward": forward, "backward": backward or (lambda ctx, grad: grad), **more}
    return type("Custom", (fw.autograd.Function,), {name: staticmethod(f) for name, f in methods.items()}).apply


def saving(ctx, result, *tensors):
    ctx.save_for_backward(*tensors)
    return result


@on_both
def test_arguments_and_results_of_any_type(fw):
    seen = []

    def forward(ctx, x, scale, constant):
        assert not fw.is_grad_enabled() and ctx.needs_input_grad == (True, False, False)
        ctx.scale, mask = scale, x * 0
        ctx.save_for_backward(x, None)
        ctx.mark_non_differentiable(mask)
        return "text", x * scale, x + 1, x.long(), mask

    def backward(ctx, *grads):
        seen.extend(None if grad is None else grad.tolist() for grad in grads)
        assert ctx.saved_tensors[0] is x and ctx.saved_tensors[1] is None
        return grads[1] * ctx.scale, None, None, None

    x = leaf(fw, 1, 2)
    text, *tensors = define(fw, forward, backward)(x, 3, fw.ones(1))
    assert text == "text" and [t.requires_grad for t in tensors] == [True, True, False, False]
    node = tensors[0].grad_fn
    assert (type(node).__name__, node.scale, len(node.next_functions)) == ("CustomBackward", 3, 2)
    tensors[0].sum().backward()
    assert x.grad.tolist() == [3, 3] and seen == [None, [1, 1], [0, 0], [0, 0], [0, 0]]


@on_both
def test_unused_gradients_can_be_none(fw):
    def forward(ctx, x):
        ctx.set_materialize_grads(False)
        return x * 2, x * 3

    x = leaf(fw, 1)
    define(fw, forward, lambda ctx, first, second: second * 3 if first is None else None)(x)[1].backward()
    assert x.grad.item() == 3


@on_both
def test_setup_context_sees_defaults_and_keywords(fw):
    def setup_context(ctx, inputs, output):
        ctx.scale = inputs[1] * inputs[2]

    apply = define(
        fw, lambda x, a=2, b=3: x * a * b, lambda ctx, grad: (grad * ctx.scale, None, None), setup_context=setup_context
    )
    x = leaf(fw, 1)
    apply(x, b=5).backward()
    assert x.grad.item() == 10


@on_both
def test_second_derivatives_through_saved_inputs_and_results(fw):
    def forward(ctx, x):
        result = (x * x).exp()
        return saving(ctx, result, x, result)

    apply = define(fw, forward, lambda ctx, grad: grad * 2 * ctx.saved_tensors[0] * ctx.saved_tensors[1])
    x = leaf(fw, 1)
    (slope,) = fw.autograd.grad(apply(x * 1) * 1, x, create_graph=True)
    assert fw.autograd.grad(slope, x)[0].item() == pytest.approx(6 * fw.e)


@on_both
def test_once_differentiable(fw):
    backward = fw.autograd.function.once_differentiable(lambda ctx, grad: grad * 2)
    x = leaf(fw, 1)
    y = define(fw, lambda ctx, x: x * 2, backward)(x)
    (slope,) = fw.autograd.grad(y * y, x, create_graph=True)
    assert slope.item() == 8
    with pytest.raises(RuntimeError, match="differentiate twice"):
        slope.backward()


@on_both
def test_saved_tensors_are_checked_and_freed(fw):
    apply = define(fw, lambda ctx, x: saving(ctx, x * 1, x), lambda ctx, grad: grad * ctx.saved_tensors[0])
    middle = leaf(fw, 1) + 0
    used, spoiled = apply(middle), apply(middle)
    used.backward()
    with pytest.raises(RuntimeError, match="second time"):
        used.backward()
    middle.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        spoiled.backward()


@on_both
@pytest.mark.parametrize("forward", [lambda ctx, x: x, lambda ctx, x: x.view_as(x)])
def test_an_input_that_is_returned_keeps_its_own_history(fw, forward):
    reverse = define(fw, forward, lambda ctx, grad: -grad)
    x = leaf(fw, 1)
    y = reverse(x)
    (y * 3 + x).backward()
    assert y is not x and y.data_ptr() == x.data_ptr() and x.is_leaf and x.grad.item() == -2
    with pytest.raises(RuntimeError):
        reverse(x * 1).mul_(2)
    middle = x * 1
    y = reverse(middle)
    middle.mul_(2)
    with pytest.raises(RuntimeError):
        y.sum().backward()


def test_a_view_of_a_private_tensor_can_be_changed_in_place():
    x = leaf(rushlight, 1)
    define(rushlight, lambda ctx, x: (x + 0).view(1))(x).mul_(3).backward()
    assert x.grad.item() == 3


@on_both
def test_mark_dirty(fw):
    def forward(ctx, x):
        ctx.mark_dirty(x)
        return x.mul_(2)

    double = define(fw, forward, lambda ctx, grad: grad * 2)
    x = leaf(fw, 1, 2)
    whole = x * 1
    assert double(whole) is whole
    double(whole.narrow(0, 1, 1))
    whole.sum().backward()
    assert (whole.tolist(), x.grad.tolist()) == ([2, 8], [2, 4])
    with pytest.raises(RuntimeError, match="leaf Variable"):
        double(x)


@on_both
def test_nothing_is_recorded_without_gradients(fw):
    apply = define(fw, lambda ctx, x: saving(ctx, x * 2, x))
    assert not apply(fw.ones(1)).requires_grad
    with fw.no_grad():
        assert apply(leaf(fw, 1)).grad_fn is None


@on_both
@pytest.mark.parametrize(
    ("backward", "error"),
    [
        (lambda ctx, grad: grad, RuntimeError),
        (lambda ctx, grad: (grad, grad), RuntimeError),
        (lambda ctx, grad: (grad.sum(), None), RuntimeError),
        (lambda ctx, grad: (1.0, None), RuntimeError),
        (lambda ctx, grad: {}["key"], KeyError),
    ],
)
def test_a_wrong_backward_raises(fw, backward, error):
    with pytest.raises(error):
        define(fw, lambda ctx, x, number: x * number, backward)(leaf(fw, 1, 2), 2).sum().backward()


@on_both
def test_a_wrong_forward_raises_and_restores_the_mode(fw):
    for forward, error in ((lambda ctx, x: 1 // 0, ZeroDivisionError), (lambda ctx, x: saving(ctx, x, 3), TypeError)):
        with pytest.raises(error):
            define(fw, forward)(leaf(fw, 1))
    assert fw.is_grad_enabled()


@on_both
def test_a_backward_may_recompute_and_run_another(fw):
    def backward(ctx, grad):
        x = ctx.saved_tensors[0].detach().requires_grad_(ctx.saved_tensors[0].requires_grad)
        with fw.enable_grad():
            (x * x * weight).backward(grad)
        return x.grad

    x, weight = leaf(fw, 3), leaf(fw, 5)
    (define(fw, lambda ctx, x: saving(ctx, x * x * weight, x), backward)(x * 1) + weight).backward()
    assert (x.grad.item(), weight.grad.item()) == (30, 10)


@pytest.mark.parametrize("keep", [lambda ctx, y: ctx.save_for_backward(y), lambda ctx, y: setattr(ctx, "result", y)])
def test_a_context_that_keeps_its_result_is_freed(keep):
    watchers = []

    def forward(ctx, x):
        result = x * 2
        keep(ctx, result)
        watchers.extend([weakref.ref(ctx), weakref.ref(result)])
        return result

    define(rushlight, forward)(leaf(rushlight, 1))
    gc.collect()
    assert [watcher() for watcher in watchers] == [None, None]


def test_a_context_that_outlives_its_graph_raises():
    contexts = []
    define(rushlight, lambda ctx, x: contexts.append(ctx) or saving(ctx, x * 2, x))(leaf(rushlight, 1))
    with pytest.raises(RuntimeError, match="while its graph lives"):
        contexts[0].saved_tensors
