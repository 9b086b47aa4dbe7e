import contextlib
import functools
import gc

import pytest
import torch.utils.checkpoint  # noqa: F401
from both import leaf, on_both
from installation import needs_usual_build
from scenarios import sample, scenario, with_fixed_weights

import rushlight
from rushlight.utils.checkpoint import CheckpointError

either_form = pytest.mark.parametrize("reentrant", [False, True])


def checkpoint(fw, function, *args, reentrant=False, **kwargs):
    return fw.utils.checkpoint.checkpoint(function, *args, use_reentrant=reentrant, **kwargs)


def in_use():
    return rushlight._C._memory_stats()["in_use"]


@either_form
@pytest.mark.parametrize("segments", [1, 2, 3])
@scenario
def test_a_network_with_batch_norm(fw, reentrant, segments):
    nn = fw.nn
    layers = [layer for _ in range(3) for layer in (nn.Conv2d(4, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(True))]
    model = with_fixed_weights(fw, nn.Sequential(*layers, nn.Flatten(), nn.Linear(100, 2)).double())
    x = sample(fw, 3, 4, 5, 5, dtype="float64").requires_grad_()
    if segments == 2:
        # The second segment would otherwise begin with a write to its input.
        model[5].inplace = False
    output = fw.utils.checkpoint.checkpoint_sequential(model, segments, x, use_reentrant=reentrant)
    output.square().sum().backward()
    yield output, x.grad, [parameter.grad for parameter in model.parameters()], model.state_dict()


@on_both
@either_form
def test_dropout_repeats_its_masks_and_the_stream_goes_on(fw, reentrant):
    block = fw.nn.Sequential(fw.nn.Linear(8, 8), fw.nn.Dropout(), fw.nn.BatchNorm1d(8), fw.nn.Dropout(), fw.nn.Tanh())
    x = sample(fw, 6, 8).requires_grad_()

    def run(apply):
        fw.manual_seed(3)
        x.grad = block[0].weight.grad = None
        loss = (apply(apply(x)) * fw.rand(6, 8)).sum()
        loss.backward()
        return loss.item(), fw.rand(2).tolist(), x.grad.tolist(), block[0].weight.grad.tolist()

    expected = run(block)
    assert run(lambda x: checkpoint(fw, block, x, reentrant=reentrant)) == expected
    unpreserved = run(lambda x: checkpoint(fw, block, x, reentrant=reentrant, preserve_rng_state=False))
    assert unpreserved[0] == expected[0] and unpreserved[2] != expected[2]


@scenario
def test_keywords_nested_structures_and_higher_derivatives(fw):
    def function(pair, *, extras, scale):
        product = (pair[0] * pair[1]).sin() * extras["weights"][0]
        return {"product": product * scale, "rest": [product.exp(), "text", None]}

    x, y = leaf(fw, 1, 2), leaf(fw, 3, 4)
    result = checkpoint(fw, function, [x * 2, y], extras={"weights": (y.cos(),)}, scale=3)
    loss = (result["product"] * result["rest"][0]).sum()
    for _ in range(3):
        grads = fw.autograd.grad(loss, (x, y), create_graph=True)
        yield result["rest"][1:], grads
        loss = (grads[0] * grads[1]).sum()
    loss.backward(inputs=[x])
    yield x.grad, y.grad


@pytest.mark.parametrize("outer", [False, True])
@pytest.mark.parametrize("inner", [False, True])
@scenario
def test_nesting_and_a_retained_graph(fw, outer, inner):
    x, weight = leaf(fw, 1, 2), leaf(fw, 0.5, 0.25)

    def step(x):
        return (x * weight).sin().exp()

    def steps(x):
        return checkpoint(fw, step, checkpoint(fw, step, x.cos(), reentrant=inner), reentrant=inner).tanh()

    loss = checkpoint(fw, steps, x, reentrant=outer).sum()
    for retain_graph in (True, False):
        loss.backward(retain_graph=retain_graph)
        yield x.grad, weight.grad


@either_form
@scenario
def test_plain_values_repeated_inputs_and_results_without_gradients(fw, reentrant):
    def function(a, scale, b, mask):
        return (a * b * mask).sin() * scale, a.argmax(), "text", a

    x = leaf(fw, 1, 2)
    y, index, text, same = checkpoint(fw, function, x, 3, x, fw.tensor([True, False]), reentrant=reentrant)
    (y + same).sum().backward()
    yield y, index, text, x.grad


@either_form
def test_a_tensor_that_is_passed_twice_stays_one_object(reentrant):
    x = leaf(rushlight, 3)
    y = x * 1
    checkpoint(rushlight, lambda a, b: a * b * (2 if a is b else 5), y, y, reentrant=reentrant).backward()
    assert x.grad.item() == 12


@either_form
def test_a_list_that_grows_later_is_replayed_as_it_was(reentrant):
    x = leaf(rushlight, 2)
    features = [x * 1]
    for _ in range(2):
        features.append(checkpoint(rushlight, lambda parts: sum(parts) ** 2, features, reentrant=reentrant))
    features[-1].backward()
    assert x.grad.item() == 2 * (2 + 4) * (1 + 4)


@scenario
def test_a_backward_pass_inside_the_function(fw):
    def force(x):
        (slope,) = fw.autograd.grad((x.sin() * x).sum(), x, create_graph=True)
        return slope.exp() * x

    x = leaf(fw, 1, 2)
    yield fw.autograd.grad(checkpoint(fw, force, x).sum(), x)


@on_both
def test_weights_get_gradients_from_plain_inputs_only_in_the_non_reentrant_form(fw):
    weight, x = leaf(fw, 2), fw.ones(1)
    checkpoint(fw, lambda x: x * weight * weight, x).backward()
    assert weight.grad.item() == 4
    with pytest.warns(UserWarning, match="None of the inputs have requires_grad=True"):
        assert not checkpoint(fw, lambda x: x * weight, x, reentrant=True).requires_grad


@on_both
def test_the_second_run_is_lazy_happens_once_and_stops_early(fw):
    def function(x):
        log.append("start")
        y = x.sin().cos()
        log.append("end")
        return y

    full = ["start", "end"]
    for context, options, second_run in (
        (contextlib.nullcontext(), {}, ["start"]),
        (contextlib.nullcontext(), {"early_stop": False}, full),
        (fw.utils.checkpoint.set_checkpoint_early_stop(False), {}, full),
    ):
        log = []
        with context:
            y = checkpoint(fw, function, leaf(fw, 1), **options)
        assert log == full
        y.backward()
        assert log == full + second_run


@on_both
def test_each_run_has_its_own_context(fw):
    @contextlib.contextmanager
    def logged(name):
        log.append(name)
        yield

    log = []
    checkpoint(fw, fw.sin, leaf(fw, 1), context_fn=lambda: (logged("first"), logged("second"))).backward()
    assert log == ["first", "second"]


@on_both
@either_form
def test_as_a_decorator_and_without_gradients(fw, reentrant):
    square = fw.utils.checkpoint.checkpoint(use_reentrant=reentrant)(lambda x: x * x)
    x = leaf(fw, 3)
    square(x).backward()
    assert x.grad.item() == 6
    with fw.no_grad():
        assert not square(x).requires_grad


@on_both
def test_enclosing_hooks_see_only_the_inputs(fw):
    x, seen = leaf(fw, 1, 2), []
    with fw.autograd.graph.saved_tensors_hooks(lambda t: seen.append(t.tolist()) or t.clone(), lambda t: t):
        y = checkpoint(fw, lambda x: (x * x).square().sum(), x)
    assert [values for values in seen if values] == [[1, 2]]
    assert fw.autograd.grad(y, x)[0].tolist() == [4, 32]


@on_both
@pytest.mark.parametrize("second", [lambda x: x[:1].sin().sin(), lambda x: x.float().sin().sin(), lambda x: x.sin()])
def test_a_recomputation_that_differs_raises(fw, second):
    runs = iter([lambda x: x.sin().sin(), second])
    y = checkpoint(fw, lambda x: next(runs)(x), leaf(fw, 1, 2))
    with pytest.raises(fw.utils.checkpoint.CheckpointError):
        y.sum().backward()


def test_the_error_says_what_differed():
    def differentiate(first, second, **options):
        runs = iter([first, second])
        checkpoint(rushlight, lambda x: next(runs)(x), leaf(rushlight, 1, 2), **options).sum().backward()

    with pytest.raises(CheckpointError, match=r"(?s)float64 \[2\] on cpu at first.*\[1\].*0: .*test_checkpoint.py:"):
        differentiate(lambda x: x.sin(), lambda x: x[:1].sin(), debug=True)
    with pytest.raises(CheckpointError, match="saved 1 tensors at first, and then 2"):
        differentiate(lambda x: x.sin(), lambda x: x.sin().sin(), early_stop=False)
    with pytest.raises(CheckpointError, match=r"shapes \[\[2\]\] at first, and then \[\[1\]\]"):
        differentiate(lambda x: x.sin(), lambda x: x[:1].sin(), reentrant=True)
    differentiate(lambda x: x.sin(), lambda x: x.float().sin(), determinism_check="none")


@either_form
def test_a_write_to_an_input_raises(reentrant):
    x, scale = leaf(rushlight, 1), rushlight.ones(1)
    y = checkpoint(rushlight, lambda x, scale: x * (scale + 1), x, scale, reentrant=reentrant)
    scale.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward()
    y = checkpoint(rushlight, lambda x, scale: x * scale.mul_(2), x, scale, reentrant=reentrant)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward()


def test_a_write_to_a_weight_or_a_saved_activation_raises():
    layer = rushlight.nn.Linear(2, 2).double()
    y = checkpoint(rushlight, layer, leaf(rushlight, 1, 2))
    layer.weight.detach().add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        checkpoint(rushlight, lambda x: x.exp().add_(1).sin(), leaf(rushlight, 1)).backward()


@on_both
def test_what_the_reentrant_form_refuses(fw):
    x = leaf(fw, 1)
    with pytest.raises(RuntimeError, match="use_reentrant=True"):
        fw.autograd.grad(checkpoint(fw, fw.sin, x, reentrant=True), x)
    with pytest.raises(RuntimeError, match="use_reentrant=True"):
        checkpoint(fw, fw.sin, x, reentrant=True).backward(inputs=[x])
    for options in ({"other": 2}, {"debug": True}):
        with pytest.raises(ValueError):
            checkpoint(fw, fw.mul, x, reentrant=True, **options)
    with pytest.warns(UserWarning, match="use_reentrant"):
        assert fw.utils.checkpoint.checkpoint(fw.sin, x).grad_fn.name() == "CheckpointFunctionBackward"


def test_other_refusals():
    x = leaf(rushlight, 1)
    with pytest.raises(RuntimeError, match="create_graph"):
        checkpoint(rushlight, rushlight.sin, x, reentrant=True).backward(create_graph=True)
    with pytest.raises(ValueError, match="determinism_check"):
        checkpoint(rushlight, rushlight.sin, x, determinism_check="values")
    with pytest.raises(ValueError, match="1 functions into 2 segments"):
        rushlight.utils.checkpoint.checkpoint_sequential([rushlight.sin], 2, x, use_reentrant=False)


@pytest.fixture
def no_collector():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


@either_form
@needs_usual_build
def test_less_memory_is_held_and_all_of_it_is_returned(reentrant, no_collector):
    def layer(x):
        levels.append(in_use())
        return x.sin()

    def activations(run):
        """How many are held after the forward pass, and at most when any layer starts."""
        levels.clear()
        loss = run(x).sum()
        held = in_use()
        loss.backward()
        x.grad = None
        assert in_use() == start
        run(x)
        assert in_use() == start
        return round((held - start) / x.nbytes), round((max(levels) - start) / x.nbytes)

    x, levels = rushlight.ones(65536, requires_grad=True), []
    start = in_use()
    sequential = functools.partial(rushlight.utils.checkpoint.checkpoint_sequential, use_reentrant=reentrant)
    assert activations(lambda x: sequential([layer] * 36, 1, x)) == (35, 35)
    held, peak = activations(lambda x: sequential([layer] * 36, 6, x))
    assert held == 10 and peak <= 11


def test_a_long_chain_of_checkpoints_is_freed_without_recursion(no_collector):
    start = in_use()
    y = rushlight.ones(65536, requires_grad=True).sin().sum()
    for _ in range(20_000):
        y = checkpoint(rushlight, rushlight.sin, y, preserve_rng_state=False)
    del y
    assert in_use() == start
