"""Pooling with seeded random windows, channel counts and arrangements, against PyTorch."""

import numpy as np
import pytest
import torch
from layer_checks import ARRANGEMENTS, CHANNELS, assert_like_pytorch, assert_thread_count_changes_nothing

import rushlight


def random_pooling(rng):
    """An input's shape, and a function of the framework and that input."""
    dims = rng.choice([1, 2, 2, 2, 3])
    kind = rng.choice(["max", "max", "avg", "adaptive_max", "adaptive_avg"])

    def draw(low, high):
        return rng.integers(low, np.add(high, 1), dims).tolist()

    if kind.startswith("adaptive"):
        sizes, options = draw(1, 9), {"output_size": draw(1, 7)}
    else:
        kernel, dilation = draw(1, 5), draw(1, 3 if kind == "max" else 1)
        span = (np.array(kernel) - 1) * dilation + 1
        sizes = draw(span, span + 6)
        options = {"kernel_size": kernel, "stride": draw(1, 4), "padding": draw(0, np.array(kernel) // 2)}
        options["ceil_mode"] = bool(rng.integers(2))
        options |= {"dilation": dilation} if kind == "max" else {"count_include_pad": bool(rng.integers(2))}
    if kind.endswith("max"):
        options["return_indices"] = bool(rng.integers(2))
    shape = (rng.integers(1, 4), rng.choice(CHANNELS), *sizes)
    return shape, lambda m, x: getattr(m.nn.functional, f"{kind}_pool{dims}d")(x, **options)


@pytest.mark.parametrize("seed", range(150))
def test_random_windows(seed):
    rng = np.random.default_rng(seed)
    shape, pool = random_pooling(rng)
    # Few distinct values, so that most windows have ties.
    x = rng.integers(-3, 4, shape).astype(rng.choice(["float32", "float64"]))
    for arrangement in ARRANGEMENTS:
        assert_like_pytorch(pool, [x], arrangement, rng)


def with_ties_and_specials(rng, shape):
    rare = 1 / np.prod(shape[2:])
    values = rng.choice([np.nan, -np.inf, 9, 1, 0], shape, p=[rare, 0.5 - rare, rare, 0.25 - rare, 0.25])
    values[0, 0] = -np.inf
    return values.astype(rng.choice(["float32", "float64"]))


@pytest.mark.parametrize("seed", range(3))
def test_maxima_along_long_plain_sequences(seed):
    rng = np.random.default_rng(seed)
    for length in [*rng.integers(80, 150, 40), 30001]:
        kernel, stride, dilation = rng.integers(1, [6, 3, 4]).tolist()
        options = kernel, stride, int(rng.integers(kernel // 2 + 1)), dilation, bool(rng.integers(2))
        x = with_ties_and_specials(rng, (1, 3, length))
        ours, theirs = (m.nn.functional.max_pool1d(m.from_numpy(x), *options).numpy() for m in (rushlight, torch))
        np.testing.assert_array_equal(ours, theirs, err_msg=str((length, options)))


@pytest.mark.parametrize("sizes", [(32,), (301,), (7, 7), (16, 16), (5, 3, 19)])
def test_maxima_of_whole_plain_planes(sizes):
    x = with_ties_and_specials(np.random.default_rng(0), (3, 9, *sizes))
    for name, size in (("adaptive_max", 1), ("max", sizes)):
        found = []
        for m in (rushlight, torch):
            leaf = m.from_numpy(x).requires_grad_()
            maxima, indices = getattr(m.nn.functional, f"{name}_pool{len(sizes)}d")(leaf, size, return_indices=True)
            maxima.sum().backward()
            found.append([maxima.detach().numpy(), indices.numpy(), leaf.grad.numpy()])
        np.testing.assert_equal(*found)


@pytest.mark.parametrize("arrangement", ARRANGEMENTS)
def test_global_average_feeds_a_classifier(arrangement):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3, 40, 7, 7)).astype(np.float32)
    assert_like_pytorch(
        lambda m, x: m.flatten(m.nn.functional.adaptive_avg_pool2d(x, (1, 1)), 1), [x], arrangement, rng
    )


@pytest.mark.parametrize("name", ["max_pool2d", "avg_pool2d"])
def test_thread_count_changes_nothing(name):
    x = np.random.default_rng(0).normal(size=(2, 24, 45, 37)).astype(np.float32)
    assert_thread_count_changes_nothing(lambda m, x: getattr(m.nn.functional, name)(x, 3, 2, 1), [x])


def test_average_of_a_large_window_does_not_drift():
    x = rushlight.full((1, 3, 1000, 1000), 0.1).contiguous(memory_format=rushlight.channels_last)
    averages = rushlight.nn.functional.adaptive_avg_pool2d(x, 1)
    np.testing.assert_allclose(averages.numpy(), np.float32(0.1), rtol=3e-7)


def test_max_pool_gradient_does_not_read_the_input():
    leaf = rushlight.from_numpy(np.arange(4.0).reshape(1, 1, 2, 2)).requires_grad_()
    x = leaf * 1
    pooled = rushlight.nn.functional.max_pool2d(x, 2)
    x.neg_()
    pooled.sum().backward()
    np.testing.assert_array_equal(leaf.grad.numpy().ravel(), [0, 0, 0, 1])


@pytest.mark.parametrize("create_graph", [False, True])
def test_window_of_nothing_but_padding_passes_no_gradient(create_graph):
    x = rushlight.ones(1, 2, 2, 2, requires_grad=True)
    pooled, indices = rushlight.nn.functional.max_pool2d(x, 2, 1, padding=1, dilation=3, return_indices=True)
    (grad,) = rushlight.autograd.grad(
        pooled, x, rushlight.ones_like(pooled).requires_grad_(), create_graph=create_graph
    )
    np.testing.assert_array_equal(pooled.detach().numpy().ravel(), [-np.inf, -np.inf])
    np.testing.assert_array_equal(indices.numpy().ravel(), [-1, -1])
    np.testing.assert_array_equal(grad.detach().numpy(), np.zeros((1, 2, 2, 2)))


def test_lone_image_with_channels_innermost_gives_a_contiguous_result():
    x = np.random.default_rng(0).normal(size=(6, 8, 3))
    ours, theirs = (m.nn.functional.max_pool2d(m.from_numpy(x).permute(2, 0, 1), 2) for m in (rushlight, torch))
    assert ours.stride() == theirs.stride()
    np.testing.assert_array_equal(ours.numpy(), theirs.numpy())
