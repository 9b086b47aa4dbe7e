"""The records that `compile` makes of a batch norm, a residual sum and a ReLU."""

import numpy as np
import pytest
import torch
from both import in_hidden_layout
from operator_cases import WIDE_FLOATS, Data, case, check_cases
from oracle import engine, to_framework, to_numpy

import rushlight

ops = rushlight._C.ops
F = torch.nn.functional
IMAGES = Data(3, 4, 5, 2)


def _train(m, x, weight, bias, addend):
    if m is torch:
        return F.relu(F.batch_norm(x, None, None, weight, bias, True) + addend)
    return ops._fused_batch_norm_training(x, weight, bias, 1e-5, None, None, 0.1, addend, True)[0]


def _infer(m, x, weight, mean, variance):
    if m is torch:
        return F.relu(F.batch_norm(x, mean, variance, weight))
    return ops._fused_batch_norm_inference(x, weight, None, 1e-5, mean, variance, None, True)[0]


def _again(m, x, weight, bias, addend):
    if m is torch:
        return _train(m, x, weight, bias, addend)
    statistics = ops._batch_norm_training(x, None, None, 1e-5, None, None, 0.1)[1]
    return ops._renormalize(x, weight, bias, statistics, addend, True)


def _differentiate(m, grad, x, rectified):
    if m is torch:
        x = x if x.requires_grad else x.detach().requires_grad_()
        normalized = F.batch_norm(x, None, None, training=True)
        return torch.autograd.grad(normalized, x, grad * (rectified > 0), create_graph=grad.requires_grad)[0]
    statistics = ops._batch_norm_training(x, None, None, 1e-5, None, None, 0.1)[1]
    return ops._fused_batch_norm_backward(grad, x, None, statistics, True, False, True, 1e-5, rectified, None, False)[0]


test_fused = check_cases(
    case(_train, IMAGES, Data(4), Data(4), IMAGES, dtypes=WIDE_FLOATS),
    case(_infer, IMAGES, Data(4), Data(4, grad=False), Data(4, low=0.5, grad=False), dtypes=WIDE_FLOATS),
    case(_again, IMAGES, Data(4), Data(4), IMAGES, dtypes=WIDE_FLOATS, orders=0),
    case(_differentiate, IMAGES, IMAGES, Data(3, 4, 5, 2, grad=False), dtypes=WIDE_FLOATS, orders=1),
)


@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16"])
@pytest.mark.parametrize("threads", [1, 3])
def test_random_shapes_give_the_bits_of_the_separate_steps(dtype, threads):
    rng = np.random.default_rng(threads)

    def draw(shape):
        values = rng.standard_normal(shape)
        values.flat[0] = np.nan if len(shape) > 1 and rng.random() < 0.1 else 0
        tensor = to_framework(rushlight, values, dtype)
        return in_hidden_layout(tensor) if len(shape) > 2 and rng.random() < 0.6 else tensor

    def check(got, want):
        assert (got is None) == (want is None)
        if got is not None:
            np.testing.assert_array_equal(to_numpy(got), to_numpy(want), err_msg=str(shape))

    for _ in range(40):
        shape = (int(rng.integers(2, 6)), int(rng.integers(1, 70)), *rng.integers(1, 24, rng.integers(3)).tolist())
        x, grad, weight, bias = draw(shape), draw(shape), draw(shape[1:2]), draw(shape[1:2])
        addend, other = (draw(shape) if dtype != "bfloat16" and rng.random() < 0.5 else None for _ in range(2))
        for_input, for_parameters, training, keeps = (rng.random(4) < 0.7).tolist()
        with engine("automatic", threads):
            forward = (x, weight, bias, 1e-5, None, None, 0.1)
            normalized, statistics = ops._batch_norm_training(*forward)
            result = (normalized if addend is None else normalized + addend).relu()
            check(ops._fused_batch_norm_training(*forward, addend, True)[0], result)
            check(ops._renormalize(x, weight, bias, statistics, addend, True), result)

            backward = (x, weight, statistics, for_input, for_parameters, training, 1e-5)
            gated = ops._threshold_backward(grad if other is None else grad + other, result, 0)
            wanted = (*ops._batch_norm_backward(gated, *backward), gated if keeps else None)
            found = ops._fused_batch_norm_backward(grad, *backward, result, other, keeps)
            for got, want in zip(found, wanted, strict=True):
                check(got, want)
