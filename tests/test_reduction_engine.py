"""Reductions over every kind of shape and strides, at sizes that reach the blocked and threaded paths."""

import numpy as np
import pytest
from both import run_script
from oracle import to_framework, to_numpy

import rushlight

SIZES = (1, 2, 3, 7, 8, 17, 65, 130, 1100, 9000, 70001)


def random_view(rng, dtype):
    """A NumPy array of small whole numbers with gaps, broadcasts and any order of dimensions, and a tensor over it."""
    shape = []
    for _ in range(rng.integers(1, 5)):
        shape.append(int(rng.choice([size for size in SIZES if size * np.prod(shape) <= 300_000])))
    steps = rng.choice([1, 1, 1, 1, 2, 0], len(shape))
    stored = [max(1, size * step) for size, step in zip(shape, steps, strict=True)]
    base = rng.integers(-50, 50, stored, dtype=np.int8).astype(dtype)
    order = rng.permutation(len(shape))
    sizes, strides = [shape[i] for i in order], [int(base.strides[i] * steps[i]) for i in order]
    tensor = rushlight.from_numpy(base).as_strided(sizes, [stride // base.itemsize for stride in strides])
    return np.lib.stride_tricks.as_strided(base, sizes, strides), tensor


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "bool", "uint8", "int8", "int32", "int64"])
def test_any_strides_and_dimensions_agree_with_numpy(dtype):
    rng = np.random.default_rng(0)
    for _ in range(60):
        array, tensor = random_view(rng, dtype)
        wide = array.astype(np.float64)
        dims = tuple(int(dim) for dim in rng.permutation(array.ndim)[: rng.integers(1, array.ndim + 1)])
        with np.errstate(over="ignore"):
            own_sum = wide.sum(dims).astype(dtype if "float" in dtype else "int64")
        pairs = {
            "sum": (tensor.sum(dims, dtype=rushlight.float64), wide.sum(dims)),
            "mean": (tensor.mean(dims, dtype=rushlight.float32), wide.mean(dims).astype(np.float32)),
            "amax": (tensor.amax(dims), wide.max(dims)),
            "amin": (tensor.amin(dims), wide.min(dims)),
            "aminmax": (rushlight.stack(tensor.aminmax(dim=dims[0])), np.stack([wide.min(dims[0]), wide.max(dims[0])])),
            "whole aminmax": (rushlight.stack(tensor.aminmax()), [wide.min(), wide.max()]),
            "count_nonzero": (tensor.count_nonzero(dims), np.count_nonzero(wide, dims)),
            "any": ((tensor == 1).any(dims), (wide == 1).any(dims)),
            "all": (tensor.all(dims), wide.all(dims)),
            "own sum": (tensor.sum(dims), own_sum),
        }
        if dtype != "bool":
            pairs["argmax"] = (tensor.argmax(dims[0]), wide.argmax(dims[0]))
            pairs["argmin"] = (tensor.argmin(), wide.argmin())
        for name, (got, want) in pairs.items():
            np.testing.assert_array_equal(to_numpy(got), want, f"{name} {array.shape} {tensor.stride()} {dims}")


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 3e-7), ("float64", 1e-12)])
@pytest.mark.parametrize(
    ("shape", "dim"), [((3_000_000,), 0), ((1_000_000, 3), 0), ((3, 1_000_000), 1), ((200_000, 16), 0)]
)
def test_long_sums_do_not_drift(dtype, tolerance, shape, dim):
    tensor = rushlight.full(shape, 0.1, dtype=getattr(rushlight, dtype))
    tenth = float(np.array(0.1, dtype))
    np.testing.assert_allclose(to_numpy(tensor.sum(dim)), tenth * shape[dim], rtol=tolerance)
    np.testing.assert_allclose(to_numpy(tensor.mean(dim)), tenth, rtol=tolerance)


@pytest.mark.parametrize("dtype", [rushlight.float16, rushlight.bfloat16])
def test_16_bit_floats_add_up_in_a_wider_type(dtype):
    ones = rushlight.ones(32768, 9, dtype=dtype)
    assert to_numpy(ones.sum(0)).tolist() == [32768] * 9
    assert ones.mean().item() == 1


@pytest.mark.parametrize("length", [3, 31, 32, 67, 1000, 9001])
@pytest.mark.parametrize("dim", [0, 1])
def test_bfloat16_is_reduced_where_it_lies(length, dim):
    array = np.random.default_rng(2).integers(-50, 50, (11, length)).astype(np.float64)
    tensor = rushlight.from_numpy(array).bfloat16()
    np.testing.assert_array_equal(to_numpy(tensor.sum(dim, dtype=rushlight.float32)), array.sum(dim))
    np.testing.assert_allclose(to_numpy(tensor.var(dim).float()), array.var(dim, ddof=1), rtol=2**-8)
    np.testing.assert_allclose(to_numpy(tensor.norm(dim=dim).float()), np.linalg.norm(array, axis=dim), rtol=2**-8)
    total = tensor.masked_fill(tensor > 30, np.nan).nansum(dim, dtype=rushlight.float32)
    np.testing.assert_array_equal(to_numpy(total), np.where(array > 30, 0, array).sum(dim))


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "uint8", "int16", "int64"])
def test_scans_with_any_strides(dtype):
    rng = np.random.default_rng(3)
    for _ in range(20):
        array, tensor = random_view(rng, dtype)
        dim = int(rng.integers(array.ndim))
        values, indices = tensor.cummax(dim)
        np.testing.assert_array_equal(to_numpy(values), np.maximum.accumulate(array, dim))
        np.testing.assert_array_equal(to_numpy(tensor.gather(dim, indices)), to_numpy(values))
        totals = rushlight.from_numpy(array.cumsum(dim, np.float64))
        assert tensor.cumsum(dim).equal(totals.to(tensor.dtype if "float" in dtype else rushlight.int64))
        assert tensor.bfloat16().cumsum(dim).equal(totals.bfloat16())


def test_a_nan_is_found_at_every_position():
    for size in (*range(1, 70), 131):
        array = np.where(np.eye(size), np.nan, np.inf).astype(np.float32)
        tensor = to_framework(rushlight, array)
        for dim in (0, 1):
            for values, indices in (tensor.max(dim), tensor.min(dim)):
                assert np.isnan(to_numpy(values)).all()
                assert to_numpy(indices).tolist() == list(range(size))


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16"])
def test_nansum_passes_over_nan_with_any_strides(dtype):
    rng = np.random.default_rng(0)
    for _ in range(30):
        array, tensor = random_view(rng, dtype)
        dims = tuple(int(dim) for dim in np.flatnonzero(rng.random(array.ndim) < 0.5)) or (0,)
        array[array > 30] = np.nan
        total = tensor.nansum(dims, dtype=rushlight.float64 if dtype == "float64" else rushlight.float32)
        np.testing.assert_array_equal(to_numpy(total), np.nansum(array, dims, dtype=np.float64))


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_sums_with_any_strides(dtype):
    rng = np.random.default_rng(0)
    for _ in range(30):
        array, tensor = random_view(rng, dtype)
        array.imag = 3 - array.real
        dims = tuple(int(dim) for dim in np.flatnonzero(rng.random(array.ndim) < 0.5)) or (-1,)
        np.testing.assert_array_equal(to_numpy(tensor.sum(dims)), array.sum(dims, dtype=np.complex128))


def test_integers_beyond_the_precision_of_floats_stay_exact():
    tensor = to_framework(rushlight, [2**62, 2**62 + 1, -(2**63), 2**62 - 1])
    assert (tensor.sum().item(), tensor.max().item(), tensor.argmax().item()) == (2**62, 2**62 + 1, 1)
    assert tensor.argmin().item() == 2


@pytest.mark.parametrize(
    ("shape", "dim"), [((1_000_003,), 0), ((5001, 70), 0), ((9, 70_001), 1), ((40, 30, 500), (0, 2))]
)
def test_the_thread_count_changes_no_bit(shape, dim):
    tensor = to_framework(rushlight, np.random.default_rng(1).normal(size=shape))
    before, results = rushlight.get_num_threads(), set()
    try:
        for threads in (1, 2, 5):
            rushlight.set_num_threads(threads)
            results.add(to_numpy(tensor.sum(dim)).tobytes())
    finally:
        rushlight.set_num_threads(before)
    assert len(results) == 1


def test_the_portable_kernels_agree_with_numpy():
    script = (
        "import test_reduction_engine as tests\n"
        "tests.test_a_nan_is_found_at_every_position()\n"
        "for dtype in ('float32', 'float64', 'int64'): tests.test_any_strides_and_dimensions_agree_with_numpy(dtype)"
    )
    run_script(script, RUSHLIGHT_MAX_ISA="DEFAULT")
