import pytest
from both import leaf, on_both
from scenarios import raised, sample, scenario

import rushlight

NAMES = ["vjp", "jvp", "jacobian", "hessian", "vhp", "hvp"]
SECOND_ORDER = ["hessian", "vhp", "hvp"]


def flatten(nested):
    return [tensor for item in nested for tensor in flatten(item)] if isinstance(nested, tuple) else [nested]


def structure(nested):
    return str([structure(item) for item in nested]) if isinstance(nested, tuple) else nested.requires_grad


def call(fw, name, function, inputs, **options):
    """Calls the function of this name, with a `v` if it takes one."""
    if name not in ("jacobian", "hessian"):
        args = inputs if isinstance(inputs, tuple) else (inputs,)
        model = function(*args) if name == "vjp" else inputs
        v = tuple(sample(fw, *part.shape, seed=7 + i, dtype="float64") for i, part in enumerate(flatten(model)))
        options["v"] = v if isinstance(model, tuple) else v[0]
    return getattr(fw.autograd.functional, name)(function, inputs, **options)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("create_graph", [False, True])
@scenario
def test_results_and_their_gradients(fw, name, create_graph):
    a, b = (sample(fw, *shape, dtype="float64").requires_grad_() for shape in ((2, 3), (3,)))
    if name in SECOND_ORDER:
        one, two = lambda x: (x.sin() * x.sum()).sum(), lambda x, y: (x @ y).tanh().sum().view(1)
    else:
        one, two = lambda x: x.sin() * x.sum(), lambda x, y: ((x @ y).tanh(), (x * y).sum().exp())
    for function, inputs in ((one, a), (one, (a,)), (two, (a, b)), (two, (b, b)), (lambda x: one(x * b), b)):
        result = call(fw, name, function, inputs, create_graph=create_graph, strict=True)
        yield result, structure(result)
        if create_graph:
            yield fw.autograd.grad(sum((part**2).sum() for part in flatten(result)), (a, b), materialize_grads=True)
    yield a.grad is None


@pytest.mark.parametrize("name", NAMES)
@scenario
def test_missing_derivatives_are_zero_or_with_strict_an_error(fw, name):
    x, y = leaf(fw, 1, 2), leaf(fw, 3)
    functions = [lambda x, y: (x**3).sum(), lambda x, y: fw.ones((), dtype=fw.float64)]
    if name in SECOND_ORDER:
        functions.append(lambda x, y: x.sum() * 2 + y.sum())
    else:
        functions.append(lambda x, y: (x.sum() * y, x.detach()))
    for function in functions:
        yield call(fw, name, function, (x, y))
        yield call(fw, name, function, (x, y), create_graph=True)
        yield raised(call, fw, name, function, (x, y), strict=True)


@pytest.mark.parametrize("name", NAMES)
@scenario
def test_no_grad_plain_inputs_and_an_implied_v(fw, name):
    with fw.no_grad():
        result = getattr(fw.autograd.functional, name)(lambda x: x**3, fw.tensor([2.0]))
    yield result, structure(result)


@scenario
def test_the_two_hessian_products_differ_where_the_graph_is_not_symmetric(fw):
    class Skew(fw.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x.sum()

        @staticmethod
        def backward(ctx, grad):
            return grad * ctx.saved_tensors[0].cumsum(0)

    for name in SECOND_ORDER:
        yield call(fw, name, Skew.apply, leaf(fw, 1, 2, 3))


@scenario
def test_bad_arguments(fw):
    functional, x = fw.autograd.functional, leaf(fw, 1, 2)
    for name in NAMES:
        yield raised(getattr(functional, name), fw.sum, [x])
        yield raised(getattr(functional, name), lambda x: 1.0, x[:1])
    for name in ("vjp", "jvp", "vhp", "hvp"):
        function = fw.sin if name == "vjp" else fw.sum
        for v in (None, x[:1], (x, x)):
            yield raised(getattr(functional, name), function, x, v)
    for name in SECOND_ORDER:
        yield raised(call, fw, name, fw.sin, x)
        yield raised(call, fw, name, lambda x: (x.sum(), x.sum()), x)
    yield raised(functional.jacobian, lambda x: x * 2, x, create_graph=True, strict=True)


@on_both
def test_vectorize_gives_the_same(fw):
    assert fw.autograd.functional.jacobian(fw.square, leaf(fw, 1, 2), vectorize=True).tolist() == [[2, 0], [0, 4]]


def test_empty_tensors_and_strategies():
    jacobian, x = rushlight.autograd.functional.jacobian, leaf(rushlight, 1, 2)
    assert jacobian(lambda x: x[:0], x).shape == (0, 2)
    assert jacobian(lambda x: x.sum().expand(3), x[:0]).shape == (3, 0)
    with pytest.raises(NotImplementedError, match="forward mode"):
        jacobian(rushlight.sin, x, vectorize=True, strategy="forward-mode")
    with pytest.raises(ValueError, match="sideways"):
        rushlight.autograd.functional.hessian(rushlight.sum, x, outer_jacobian_strategy="sideways")
