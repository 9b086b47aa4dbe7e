import numpy as np
import pytest
from oracle import to_framework

import rushlight

narrow = pytest.mark.parametrize("dtype", [rushlight.float16, rushlight.bfloat16], ids=str)


@narrow
@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("shape", [(), (5,)])
@pytest.mark.parametrize("steps", [2, 3, 1000])
def test_the_gradient_of_a_shared_weight_is_rounded_once(dtype, create_graph, shape, steps):
    # Multiples of 1/128, which both dtypes hold and whose sums float32 holds.
    values = np.random.default_rng(0).integers(128, 256, (steps, *shape)) / 128
    weight = rushlight.ones(shape, dtype=dtype, requires_grad=True)
    loss = rushlight.stack([weight * row for row in to_framework(rushlight, values).to(dtype)]).sum()
    (gradient,) = rushlight.autograd.grad(loss, weight, create_graph=create_graph)
    assert gradient.dtype == dtype
    assert gradient.tolist() == to_framework(rushlight, values.sum(0)).to(dtype).tolist()


@narrow
def test_hooks_nodes_and_grad_see_the_tensors_own_dtype(dtype):
    weight, seen = rushlight.ones(2, dtype=dtype, requires_grad=True), []
    first, second = (weight * 1).unbind()
    first.retain_grad()
    first.register_hook(lambda grad: seen.append(grad.dtype))
    first.grad_fn.register_prehook(lambda grads: seen.append(grads[0].dtype))
    rushlight.stack([first] * 4096 + [second] * 3).sum().backward()
    assert seen == [dtype, dtype]
    assert (first.grad.dtype, weight.grad.dtype, weight.grad.tolist()) == (dtype, dtype, [4096, 3])


def test_a_total_may_pass_beyond_the_range_of_float16():
    weight = rushlight.ones((), dtype=rushlight.float16, requires_grad=True)
    rushlight.stack([weight * scale for scale in (-6e4, -6e4, 1, 6e4, 6e4)]).sum().backward()
    assert weight.grad.item() == 1


@narrow
def test_a_wide_total_can_be_differentiated(dtype):
    weight = rushlight.ones((), dtype=dtype, requires_grad=True)
    loss = rushlight.stack([weight * weight for _ in range(512)]).sum()
    (slope,) = rushlight.autograd.grad(loss, weight, create_graph=True)
    assert (slope.item(), rushlight.autograd.grad(slope, weight)[0].item()) == (1024, 1024)


@narrow
def test_a_recurrent_layer_is_close_to_float64(dtype):
    rng = np.random.default_rng(1)
    start, inputs = (to_framework(rushlight, x).to(dtype) for x in (rng.random((4, 4)) / 8, rng.random((1000, 1, 4))))

    def gradient(dtype):
        weight, state, states = start.to(dtype).detach().requires_grad_(), rushlight.zeros(1, 4, dtype=dtype), []
        for step in inputs.to(dtype):
            state = rushlight.tanh(state @ weight.t() + step)
            states.append(state)
        return rushlight.autograd.grad(rushlight.stack(states).sum(), weight)[0].double().numpy()

    np.testing.assert_allclose(gradient(dtype), gradient(rushlight.float64), rtol=rushlight.finfo(dtype).eps)
