"""Indexing, ranking, counting and distances, at the sizes where their kernels take other paths."""

import numpy as np
import pytest
import torch

import rushlight


def assert_same(function, *arrays, tolerance=0):
    ours, theirs = (function(fw, *(fw.from_numpy(array).clone() for array in arrays)) for fw in (rushlight, torch))
    for mine, other in zip(*(side if isinstance(side, tuple) else (side,) for side in (ours, theirs)), strict=True):
        np.testing.assert_allclose(mine.numpy(), other.numpy(), rtol=tolerance, atol=0, strict=True)


@pytest.mark.parametrize("dtype", ["uint8", "float32", "complex128"])
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    ("shape", "picked", "dim"),
    [((900, 700), (500, 693), 0), ((3, 900, 700), (2, 1000, 700), 1), ((300, 5, 400), (90, 4, 399), 0)],
)
def test_elements_of_distant_rows(dtype, transposed, shape, picked, dim):
    random = np.random.default_rng(0)
    arrays = [
        random.integers(100, size=shape).astype(dtype),
        random.integers(shape[dim], size=picked),
        random.integers(100, size=picked).astype(dtype),
    ]

    def picks(fw, x, index, values):
        index = index.mT.contiguous().mT if transposed else index
        return x.gather(dim, index), x.scatter(dim, index, values), x.scatter_add(dim, index, values)

    assert_same(picks, *arrays)


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(("shape", "dim"), [((900, 700), 0), ((2, 600, 1000), 1), ((500, 3, 100), 0), ((70, 800), 1)])
def test_many_slices(dtype, transposed, shape, dim):
    random = np.random.default_rng(0)
    index = random.integers(shape[dim], size=777)
    x, values = (
        random.integers(100, size=size).astype(dtype) for size in (shape, np.take(np.empty(shape), index, dim).shape)
    )
    where = (*[slice(None)] * dim, index - shape[dim])
    added, written, filled = x.copy(), x.copy(), np.zeros(shape, bool)
    filled[where] = True
    np.add.at(added, where, values)
    written[where] = values

    def target():
        return rushlight.tensor(x).mT.contiguous().mT if transposed else rushlight.tensor(x)

    arguments = dim, rushlight.tensor(index), rushlight.tensor(values)
    np.testing.assert_array_equal(target()[where].numpy(), x[where])
    np.testing.assert_array_equal(target().index_fill_(*arguments[:2], 101).numpy() == 101, filled)
    np.testing.assert_array_equal(target().index_add_(*arguments).numpy(), added)
    np.testing.assert_array_equal(target().index_copy_(*arguments).numpy(), written)
    np.testing.assert_array_equal(
        target().gather(dim, arguments[1].view(-1, *[1] * (len(shape) - dim - 1)).expand(values.shape)).numpy(),
        x[where],
    )


def test_a_bad_index_among_distant_rows_changes_nothing():
    x, index = rushlight.zeros(900, 700), rushlight.zeros(900, 700, dtype=rushlight.int64)
    index[-1, -1] = 900
    for call in (lambda: x.gather(0, index), lambda: x.scatter_(0, index, 1.0), lambda: x.scatter_add(0, index, x)):
        with pytest.raises(RuntimeError, match="index 900 is out of bounds"):
            call()
    assert not x.any()


def test_short_rows_of_every_width():
    random = np.random.default_rng(0)
    for width in range(1, 70):
        table, order = random.integers(256, size=(9, width)).astype("uint8"), random.permutation(9)
        assert_same(lambda fw, x, order: (x[order], x.index_copy(0, order, x)), table, order)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
@pytest.mark.parametrize("spread", [1, 7, 2**20, 2**62])
def test_a_selection_is_that_of_a_stable_sort(dtype, spread):
    values = np.random.default_rng(0).integers(-spread, spread, size=(6, 1500)).astype(dtype)
    if dtype != "int64":
        values[0, ::3], values[1, ::5], values[2, ::7] = np.nan, np.inf, -0.0
    order = np.argsort(values, axis=1, kind="stable")
    for k in (65, 750, 1499, 1500):
        found, indices = rushlight.from_numpy(values).kthvalue(k)
        np.testing.assert_array_equal(indices.numpy(), order[:, k - 1])
        np.testing.assert_array_equal(found.numpy(), np.sort(values)[:, k - 1])


@pytest.mark.parametrize(("shape", "dim"), [((300, 200), 0), ((3, 200, 100), -2)])
def test_ranking_across_rows(shape, dim):
    values = np.random.default_rng(0).permutation(np.prod(shape)).reshape(shape).astype("float32")
    assert_same(lambda fw, x: (*x.sort(dim), *x.topk(3, dim), *x.topk(190, dim), *x.median(dim)), values)


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [("int8", -128, 127), ("uint8", 7, 7), ("int32", -3000, 2000), ("int64", 0, 10**6)]
    + [("int64", low, high) for low, high in [(-(2**63), 99 - 2**63), (2**63 - 99, 2**63 - 1), (-(2**63), 2**63 - 1)]],
)
def test_distinct_integers_in_narrow_and_wide_ranges(dtype, low, high):
    values = np.random.default_rng(0).integers(low, high, (70, 90), dtype, endpoint=True)
    assert_same(lambda fw, x: (x.unique() - x[0, 0], *x.T.unique(return_inverse=True, return_counts=True)), values)


@pytest.mark.parametrize("shape", [(301, 400), (3, 201, 150), (2, 5, 3, 4)])
@pytest.mark.parametrize("offset", [0, 2, -3, 500])
def test_triangles_in_place(shape, offset):
    def triangles(fw, x):
        views = (lambda y: y, lambda y: y.mT, lambda y: y[..., ::2], lambda y: y[..., 1:, :].mT)
        copies = [(x.clone(), view, name) for view in views for name in ("tril_", "triu_")]
        return tuple(result for y, view, name in copies for result in (getattr(view(y), name)(offset), y))

    assert_same(triangles, np.random.default_rng(0).standard_normal(shape))


@pytest.mark.parametrize("bins", [1, 10, 5000, 200_000])
def test_counts_on_several_threads(bins):
    entries = np.random.default_rng(0).integers(bins, size=150_001)
    assert_same(
        lambda fw, x: (x.bincount(), x[::2].int().bincount(), x.bincount(x % 3), x.bincount(x % 4 / 2)), entries
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("p", [0, 1, 2, 3, float("inf")])
@pytest.mark.parametrize("count", [2, 16, 33, 101])
def test_distances_across_panels(dtype, p, count):
    def distances(fw, x, y):
        return fw.pdist(y[0], p), fw.cdist(x, y, p, compute_mode="donot_use_mm_for_euclid_dist")

    random = np.random.default_rng(0)
    arrays = (random.standard_normal((3, rows, 21)).astype(dtype) for rows in (37, count))
    assert_same(distances, *arrays, tolerance=1e-5)


def test_long_ranges():
    count = 100_003
    np.testing.assert_array_equal(rushlight.arange(0.5, count / 4, 0.25).numpy(), np.arange(0.5, count / 4, 0.25))
    np.testing.assert_allclose(rushlight.linspace(1, 3, count).numpy(), np.linspace(1, 3, count), rtol=1e-7)
