"""How Python calls reach an operator: arguments, overloads, `out=` and in-place forms."""

import pickle

import numpy as np
import pytest
import torch

import rushlight


@pytest.fixture(params=[rushlight, torch], ids=["rushlight", "torch"])
def m(request):
    """Each test also runs on PyTorch, which shows that what it expects is PyTorch's behaviour."""
    return request.param


def test_sizes_may_be_spread_or_gathered(m):
    sizes = [(2, 3), ([2, 3],), ((2, 3),), (m.Size([2, 3]),), (np.int64(2), m.tensor(3))]
    assert {tuple(m.zeros(*size).shape) for size in sizes} == {(2, 3)}


def test_numpy_keywords_and_scalars_are_accepted(m):
    x = m.ones(2, 3)
    assert tuple(x.sum(axis=1, keepdims=True).shape) == (2, 1)
    assert (x * np.float32(2) + np.int8(1)).tolist() == [[3.0] * 3] * 2


@pytest.mark.parametrize(
    "call",
    [
        lambda m, x: m.add(x),
        lambda m, x: m.add(x, x, beta=1),
        lambda m, x: m.add(x, x, input=x),
        lambda m, x: m.transpose(x, 0.5, 1),
        lambda m, x: m.zeros(2, 1.5),
        lambda m, x: m.zeros(2, dtype="float32"),
        lambda m, x: m.cat([x, 1]),
        lambda m, x: x + "1",
        lambda m, x: m.add(x, x, out="x"),
    ],
)
def test_arguments_that_fit_no_signature_raise_type_error(m, call):
    with pytest.raises(TypeError):
        call(m, m.ones(2, 2))


def test_an_error_names_the_function_and_the_values():
    with pytest.raises(RuntimeError, match=r"^add: .*\[2, 3\].*\[4\]"):
        rushlight.ones(2, 3) + rushlight.ones(4)
    with pytest.raises(TypeError, match=r"^transpose: .*'dim0'.*float"):
        rushlight.transpose(rushlight.ones(2, 2), 0.5, 1)


def test_out_is_written_through_views_and_in_its_own_dtype(m):
    whole = m.zeros(2, 3, dtype=m.float64)
    m.add(m.ones(2), 0.5, out=whole[:, 1])
    assert whole.tolist() == [[0, 1.5, 0]] * 2
    with pytest.raises(RuntimeError):
        m.add(m.ones(2), 0.5, out=m.zeros(2, dtype=m.int64))
    with pytest.raises(RuntimeError):
        m.add(m.ones(2, requires_grad=True), 1, out=m.zeros(2))


def test_resizing_a_full_out_warns(m):
    out = m.zeros(5)
    with pytest.warns(UserWarning, match="resized"):
        m.mul(m.ones(2, 2), 3, out=out)
    assert out.tolist() == [[3, 3]] * 2


def test_writes_that_would_depend_on_their_order_raise(m):
    x = m.arange(6.0)
    with pytest.raises(RuntimeError, match="memory location"):
        x[1:].add_(x[:-1])
    with pytest.raises(RuntimeError, match="memory location"):
        x.expand(2, 6).add_(1)
    assert x.add_(x).tolist() == [0, 2, 4, 6, 8, 10]


def test_an_input_that_interleaves_with_the_output_is_read_first():
    array = np.arange(400.0)
    x = rushlight.from_numpy(array.copy())
    x[2::2].add_(x[:-2:2])
    array[2::2] += array[:-2:2].copy()
    np.testing.assert_array_equal(x.numpy(), array)


def test_operators_pickle_and_describe_themselves():
    assert pickle.loads(pickle.dumps(rushlight.relu)) is rushlight.relu
    assert pickle.loads(pickle.dumps(rushlight.Tensor.add_)) is rushlight.Tensor.add_
    assert "alpha=1" in rushlight.add.__doc__


def test_shape_rules_run_on_the_meta_device(m):
    x = m.empty(8, 3, 32, 32, device="meta")
    y = m.conv2d(x, m.empty(4, 3, 3, 3, device="meta")).relu().flatten(1) @ m.empty(3600, 2, device="meta")
    assert (tuple(y.shape), y.device.type) == ((8, 2), "meta")
    with pytest.raises(RuntimeError):
        x + m.ones(32)


@pytest.mark.parametrize("count", [1, 3])
def test_the_largest_uint64_stays_positive_as_a_float(m, count):
    assert (m.from_numpy(np.full(count, 2**64 - 1, dtype=np.uint64)) * 1.0).tolist() == [2.0**64] * count
