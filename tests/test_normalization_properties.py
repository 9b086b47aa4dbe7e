"""Normalisation in every arrangement, its accuracy on hard data, and its independence of the thread count."""

import numpy as np
import pytest
import torch
from layer_checks import (
    ARRANGEMENTS,
    CHANNELS,
    arrange,
    assert_like_pytorch,
    assert_thread_count_changes_nothing,
    differentiate,
)
from oracle import assert_matches, to_numpy

import rushlight


def batch_norm(m, x, weight, bias):
    return m.nn.functional.batch_norm(x, None, None, weight, bias, training=True)


def frozen_batch_norm(m, x, weight, bias):
    return m.nn.functional.batch_norm(x, bias.detach() * 2, weight.detach().abs() + 0.5, weight, bias)


def group_norm(m, x, weight, bias):
    return m.nn.functional.group_norm(x, 2 if x.shape[1] % 2 == 0 else 1, weight, bias)


def layer_norm(m, x, weight, bias):
    return m.nn.functional.layer_norm(x.transpose(1, -1), weight.shape, weight, bias)


def with_parameters(x, rng):
    return [x, *rng.normal(size=(2, x.shape[1])).astype(x.dtype)]


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("layer", [batch_norm, frozen_batch_norm, group_norm])
def test_random_shapes(layer, seed):
    rng = np.random.default_rng(seed)
    shape = (rng.integers(3, 6), rng.choice(CHANNELS), *rng.integers(2, 8, rng.integers(1, 4)))
    arrays = with_parameters(rng.normal(1, 2, shape).astype(rng.choice(["float32", "float64"])), rng)
    for arrangement in ARRANGEMENTS:
        assert_like_pytorch(layer, arrays, arrangement, rng)


def spike(rng, shape):
    x = rng.normal(size=shape)
    x[0, :, 0, 0] = 1e5
    return x


HARD_DATA = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "mean dwarfs the spread": lambda rng, shape: rng.normal(1e5, 1, shape),
    "first value is a spike": spike,
    "sparse": lambda rng, shape: rng.normal(5, 1, shape) * (rng.random(shape) < 0.05),
}


@pytest.mark.parametrize("data", HARD_DATA)
@pytest.mark.parametrize("arrangement", ["plain", "hidden"])
@pytest.mark.parametrize("layer", [batch_norm, group_norm, layer_norm])
def test_float32_is_within_a_few_roundings_of_float64(layer, arrangement, data):
    rng = np.random.default_rng(0)
    arrays = with_parameters(HARD_DATA[data](rng, (4, 20, 50, 41)).astype(np.float32), rng)
    exact = differentiate(torch, layer, [array.astype(np.float64) for array in arrays], "plain")
    for got, want in zip(differentiate(rushlight, layer, arrays, arrangement), map(to_numpy, exact), strict=True):
        assert np.linalg.norm(to_numpy(got) - want) < 3e-7 * np.linalg.norm(want)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("shape", [(4, 20, 50, 41), (2, 1100, 3, 5)])
@pytest.mark.parametrize("layer", [group_norm, layer_norm])
def test_16_bit_floats_give_what_float32_does_rounded_once(layer, shape, dtype):
    dtype = getattr(rushlight, dtype)
    arrays = with_parameters(np.random.default_rng(0).normal(size=shape), np.random.default_rng(1))

    def results(working):
        leaves = [rushlight.tensor(array).to(dtype).to(working).requires_grad_() for array in arrays]
        output = layer(rushlight, *leaves)
        grad = rushlight.arange(output.numel()).sin().view(output.shape).to(dtype).to(working)
        return [x.detach().to(dtype) for x in (output, *rushlight.autograd.grad(output, leaves, grad))]

    for got, want in zip(results(dtype), results(rushlight.float32), strict=True):
        rushlight.testing.assert_close(got, want)


@pytest.mark.parametrize("shape", [(2_000_000, 3), (2, 3, 1_000_000)])
def test_statistics_of_millions_of_values_do_not_drift(shape):
    x = np.random.default_rng(0).random(shape, np.float32) + np.float32(100)
    mean, variance = rushlight.zeros(3), rushlight.ones(3)
    rushlight.nn.functional.batch_norm(rushlight.from_numpy(x), mean, variance, training=True, momentum=1.0)
    others = (0, *range(2, x.ndim))
    np.testing.assert_allclose(mean.numpy(), x.mean(others, np.float64), rtol=1e-7)
    np.testing.assert_allclose(variance.numpy(), x.var(others, np.float64, ddof=1), rtol=1e-7)


@pytest.mark.parametrize("arrangement", ["plain", "hidden"])
@pytest.mark.parametrize("layer", [batch_norm, group_norm, layer_norm])
def test_constant_input_gives_exactly_the_bias(layer, arrangement):
    x = arrange(rushlight, np.full((3, 10, 5, 7), 1234.567, np.float32), arrangement)
    np.testing.assert_array_equal(to_numpy(layer(rushlight, x, rushlight.ones(10), rushlight.full((10,), 0.25))), 0.25)


@pytest.mark.parametrize("shape", [(6, 20, 37, 41), (1, 2050, 7, 7)])
@pytest.mark.parametrize("layer", [batch_norm, group_norm, layer_norm])
def test_thread_count_changes_nothing(layer, shape):
    rng = np.random.default_rng(0)
    arrays = with_parameters(rng.normal(size=shape), rng)
    assert_thread_count_changes_nothing(layer, arrays)
    assert_matches(differentiate(rushlight, layer, arrays, "hidden"), differentiate(torch, layer, arrays, "plain"))


def test_evaluation_gradient_ignores_later_changes_to_the_running_statistics():
    x, weight = rushlight.full((2, 3), 5.0, requires_grad=True), rushlight.ones(3, requires_grad=True)
    mean, variance = rushlight.ones(3), rushlight.full((3,), 4.0)
    result = rushlight.nn.functional.batch_norm(x, mean, variance, weight, eps=0.0)
    rushlight.nn.functional.batch_norm(x, mean, variance, training=True, momentum=0.5)
    result.sum().backward()
    np.testing.assert_array_equal(x.grad.numpy(), np.full((2, 3), 0.5))
    np.testing.assert_array_equal(weight.grad.numpy(), [4, 4, 4])


def test_slice_of_a_hidden_layout_is_read_without_converting_it():
    rng = np.random.default_rng(0)
    array = rng.normal(size=(3, 12, 5, 6))
    x = arrange(rushlight, array, "hidden").narrow(1, 2, 7)
    before = rushlight._C._layout_conversions()
    ours = rushlight.nn.functional.batch_norm(x, None, None, training=True)
    assert rushlight._C._layout_conversions() == before
    assert_matches(ours, torch.nn.functional.batch_norm(torch.from_numpy(array[:, 2:9]), None, None, training=True))


def test_result_that_is_too_large_for_the_cache():
    rng = np.random.default_rng(0)
    arrays = with_parameters(rng.standard_normal((3, 48, 173, 171), np.float32), rng)
    ours = differentiate(rushlight, batch_norm, arrays, "hidden")
    assert_matches(ours[:2], differentiate(torch, batch_norm, arrays, "plain")[:2])
