import importlib
import itertools

import pytest
from both import leaf, on_both
from scenarios import sample

import rushlight

either_mode = pytest.mark.parametrize("fast_mode", [False, True])


def failure(fw):
    return importlib.import_module(f"{fw.__name__}.autograd.gradcheck").GradcheckError


def variable(fw, *shape, seed=0):
    return sample(fw, *shape, seed=seed, dtype="float64").requires_grad_()


def square_with(fw, rule):
    class Square(fw.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(ctx, grad):
            return rule(grad, *ctx.saved_tensors)

    return Square.apply


@on_both
@either_mode
def test_right_gradients_pass_and_the_inputs_are_left_alone(fw, fast_mode):
    a, b = variable(fw, 3, 2).t(), variable(fw, 3, seed=1)
    before, rng_state = a.tolist(), fw.get_rng_state()
    cases = [
        (square_with(fw, lambda grad, x: 2 * x * grad), a),
        (lambda x, scale, y: ((x @ y).tanh() * scale, y, x.argmax()), (a, 3, b)),
        (lambda x, y: x * y, (b, b)),
        (lambda x, unused: x.exp(), (a, b)),
        (lambda x, empty: (x.sin(), empty * 2), (variable(fw), variable(fw, 0))),
    ]
    for function, inputs in cases:
        assert fw.autograd.gradcheck(function, inputs, fast_mode=fast_mode) is True
        assert fw.autograd.gradgradcheck(function, inputs, fast_mode=fast_mode) is True
    assert (a.tolist(), b.grad, b._version) == (before, None, 0)
    assert fw is not rushlight or fw.equal(rng_state, fw.get_rng_state())


@on_both
@either_mode
@pytest.mark.parametrize(
    "rule",
    [
        lambda grad, x: 2.02 * x * grad,
        lambda grad, x: (2 * x * grad).flip(0),
        lambda grad, x: 2 * x * grad.flip(0),
        lambda grad, x: 2 * x * grad * float("nan"),
        lambda grad, x: None,
    ],
    ids=["scaled", "reordered", "reordered seed", "nan", "absent"],
)
def test_wrong_gradients_fail(fw, fast_mode, rule):
    function, x = square_with(fw, rule), leaf(fw, 1, 2, 3)
    assert fw.autograd.gradcheck(function, x, fast_mode=fast_mode, raise_exception=False) is False
    with pytest.raises(failure(fw), match="Jacobian mismatch for output 0 with respect to input 0"):
        fw.autograd.gradcheck(function, x, fast_mode=fast_mode)


@on_both
def test_tolerances_and_the_step_are_used(fw):
    function, x = square_with(fw, lambda grad, x: 2.02 * x * grad), leaf(fw, 1, 2)
    assert fw.autograd.gradcheck(function, x, rtol=0.02)
    assert fw.autograd.gradcheck(function, x, atol=0.05)
    assert not fw.autograd.gradcheck(fw.exp, x, eps=0.5, raise_exception=False)


@on_both
@either_mode
def test_a_function_that_records_nothing_must_be_constant(fw, fast_mode):
    assert fw.autograd.gradcheck(fw.ones_like, leaf(fw, 1), fast_mode=fast_mode)
    assert not fw.autograd.gradcheck(fw.detach, leaf(fw, 1), fast_mode=fast_mode, raise_exception=False)


@on_both
def test_a_backward_that_ignores_its_argument_fails(fw):
    with pytest.raises(failure(fw), match="backward not multiplied by grad_output"):
        fw.autograd.gradcheck(square_with(fw, lambda grad, x: 2 * x), leaf(fw, 3))


@on_both
def test_a_backward_must_repeat_itself_within_nondet_tol(fw):
    calls = itertools.count()
    function = square_with(fw, lambda grad, x: None if grad is None else (2 + 1e-9 * next(calls)) * x * grad)
    with pytest.raises(failure(fw), match="Backward is not reentrant"):
        fw.autograd.gradcheck(function, leaf(fw, 3))
    assert fw.autograd.gradcheck(function, leaf(fw, 3), nondet_tol=1e-6)


def test_a_backward_must_cope_with_an_absent_gradient():
    class Pair(rushlight.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.set_materialize_grads(False)
            return x * 2, x * 3

        @staticmethod
        def backward(ctx, first, second):
            return first * 2 + second * 3

    with pytest.raises(failure(rushlight), match="undefined gradient for output 0.*TypeError"):
        rushlight.autograd.gradcheck(Pair.apply, leaf(rushlight, 1))
    assert rushlight.autograd.gradcheck(Pair.apply, leaf(rushlight, 1), check_undefined_grad=False)


@on_both
@pytest.mark.parametrize("rule", [lambda g, x: 2 * x.detach() * g, lambda g, x: (2 * x * g).detach()])
def test_only_gradgradcheck_finds_a_backward_that_cuts_the_graph(fw, rule):
    function, x = square_with(fw, rule), leaf(fw, 1, 2)
    assert fw.autograd.gradcheck(function, x)
    for options in ({}, {"grad_outputs": (leaf(fw, 3, 4),)}, {"gen_non_contig_grad_outputs": True}):
        assert fw.autograd.gradgradcheck(fw.sin, x, **options)
        with pytest.raises(failure(fw)):
            fw.autograd.gradgradcheck(function, x, **options)


@on_both
def test_weights_that_the_function_closes_over_can_be_checked(fw):
    layer, x = fw.nn.Linear(3, 2).double(), variable(fw, 4, 3).detach()
    assert fw.autograd.gradcheck(lambda *weights: layer(x).sin(), tuple(layer.parameters()))


@on_both
def test_unfit_inputs_are_reported(fw):
    with pytest.raises(ValueError):
        fw.autograd.gradcheck(fw.sin, fw.ones(2).double())
    with pytest.raises(RuntimeError, match="stride"):
        fw.autograd.gradcheck(fw.sin, leaf(fw, 1).expand(3))
    with pytest.warns(UserWarning, match="double precision") as caught:
        assert fw.autograd.gradcheck(fw.sin, fw.ones(2, requires_grad=True), eps=1e-2, atol=1e-2)
    assert fw is not rushlight or caught[0].filename == __file__


def test_an_input_is_restored_when_the_function_raises():
    x = leaf(rushlight, 1)
    with pytest.raises(ZeroDivisionError):
        rushlight.autograd.gradcheck(lambda x: x * (1 / (x.item() == 1)), x)
    assert x.item() == 1


@pytest.mark.parametrize(
    ("check", "option"),
    [
        ("gradcheck", "check_forward_ad"),
        ("gradcheck", "check_batched_grad"),
        ("gradcheck", "check_batched_forward_grad"),
        ("gradgradcheck", "check_fwd_over_rev"),
        ("gradgradcheck", "check_batched_grad"),
    ],
)
def test_forward_mode_and_batching_are_refused(check, option):
    with pytest.raises(NotImplementedError, match=option):
        getattr(rushlight.autograd, check)(rushlight.sin, leaf(rushlight, 1), **{option: True})
