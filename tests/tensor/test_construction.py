import array
import collections
import fractions

import numpy as np
import pytest
import torch
from both import on_both, run_script
from oracle import assert_matches

import rushlight

pytestmark = pytest.mark.filterwarnings("ignore:Creating a tensor from a list")

DATA = [
    True,
    3,
    2.5,
    1e300,
    [],
    [[], []],
    [True, False],
    [True, 2],
    [1, 2.5, True],
    [2**70, 1.0],
    [2**63 - 1, -(2**63)],
    ((1, 2), [3, 4]),
    [range(3), range(3, 6)],
    collections.deque([1, 2]),
    array.array("f", [1, 2]),
    bytearray(b"ab"),
    np.float64(1),
    np.bool_(True),
    [np.float64(1), 2.0],
    [np.float16(1), 2],
    [np.float16(1), 2.0],
    [np.int32(1)],
    [np.int32(1), 2],
    [np.uint8(1), True, np.int8(-1)],
    np.arange(6, dtype=np.int16).reshape(2, 3).T,
    np.zeros((0, 3)),
    np.array(2.5, dtype=np.float16),
    [np.ones(2, np.float32), np.arange(2)],
    [[1, 2], np.array([3.5, 4])],
    [[np.ones((2, 1))], [np.zeros((2, 1))]],
]


@pytest.mark.parametrize("data", DATA, ids=repr)
def test_tensor_infers_the_dtype_and_shape(data):
    ours, theirs = rushlight.tensor(data), torch.tensor(data)
    assert_matches(ours, theirs, 0)
    assert ours.numel() == 0 or ours.stride() == theirs.stride()


@pytest.mark.parametrize("dtype", "bool uint8 int8 int32 int64 float16 bfloat16 float32 float64".split())
def test_tensor_converts_to_the_given_dtype(dtype):
    for data in ([0, 1, 100], [0.0, 0.7, 99.9], [True, False], [np.float64(3.5), np.int16(4)], np.array([0.5, 7])):
        assert_matches(
            rushlight.tensor(data, dtype=getattr(rushlight, dtype)), torch.tensor(data, dtype=getattr(torch, dtype)), 0
        )


@on_both
def test_values_at_the_edge_of_a_dtype(fw):
    assert fw.tensor([2**64 - 1], dtype=fw.uint64).tolist() == [2**64 - 1]
    assert fw.tensor(-1, dtype=fw.uint8).item() == 255
    assert fw.tensor(1e10, dtype=fw.half).item() == fw.inf
    assert fw.tensor([fractions.Fraction(1, 4)], dtype=fw.float).tolist() == [0.25]


@on_both
def test_tensors_inside_a_list_count_as_numbers(fw):
    mixed = fw.tensor([fw.tensor(1, dtype=fw.int8), fw.tensor([2.5], dtype=fw.half)])
    assert (mixed.dtype, mixed.tolist()) == (fw.half, [1, 2.5])
    assert fw.tensor([fw.tensor(2**60 + 1), fw.tensor(True)]).tolist() == [2**60 + 1, 1]


def containing_itself():
    data = []
    data.append(data)
    return data


@on_both
@pytest.mark.parametrize(
    ("data", "dtype", "error"),
    [
        ([[1], []], None, ValueError),
        ([[1, 2], [3]], "float32", ValueError),
        ([[1], 2], None, TypeError),
        ([1, [2]], None, TypeError),
        ([np.ones(2), np.ones(3)], None, ValueError),
        ("ab", None, TypeError),
        (b"ab", None, TypeError),
        (["a"], None, ValueError),
        (None, None, RuntimeError),
        ([None], "float32", TypeError),
        ([None], "int64", TypeError),
        ({1: 2}, None, RuntimeError),
        (containing_itself(), None, ValueError),
        (2**63, None, ValueError),
        (-1, "uint64", OverflowError),
        (300, "uint8", RuntimeError),
        (2**40, "int32", RuntimeError),
        (1e30, "int64", RuntimeError),
        (float("nan"), "int32", RuntimeError),
        (10**400, "float64", OverflowError),
        (np.array(["a"]), None, TypeError),
        (np.array([1], dtype=object), None, TypeError),
        (np.zeros(2, "datetime64[s]"), None, TypeError),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_bad_data_is_refused(fw, data, dtype, error):
    with pytest.raises(error):
        fw.tensor(data, dtype=dtype and getattr(fw, dtype))


def test_rows_after_an_empty_one_are_not_dropped():
    with pytest.raises(ValueError, match="length 0 at dim 1"):
        rushlight.tensor([[], [1]])


def test_a_list_that_shrinks_while_it_is_read_is_refused():
    class Shrinker:
        def __float__(self):
            data.clear()
            return 1.0

    data = [Shrinker(), 2.0, 3.0]
    with pytest.raises(ValueError, match="length 3"):
        rushlight.tensor(data, dtype=rushlight.float32)


@on_both
def test_tensor_copies_and_detaches(fw):
    source = np.ones(2)
    made = fw.tensor(source, requires_grad=True)
    source[0] = 5
    with pytest.warns(UserWarning, match="To copy construct"):
        again = fw.tensor(made)
    assert again.tolist() == [1, 1] and not again.requires_grad and again.data_ptr() != made.data_ptr()
    assert fw.tensor([1.0], device="meta").is_meta
    with pytest.raises(RuntimeError):
        fw.tensor([1], requires_grad=True)
    with pytest.raises(RuntimeError):
        fw.tensor([1], device="nowhere")


@on_both
def test_as_tensor_shares_what_it_can(fw):
    source, x = np.ones(2), fw.ones(2, requires_grad=True)
    shared, converted = fw.as_tensor(source), fw.as_tensor(source, dtype=fw.float32)
    source[0] = 5
    assert (shared.tolist(), converted.tolist()) == ([5, 1], [1, 1])
    assert fw.as_tensor(x) is x and fw.as_tensor(x, dtype=fw.double).grad_fn is not None
    assert fw.as_tensor([1, 2], dtype=fw.half).dtype == fw.half


@on_both
def test_asarray_copies_as_told(fw):
    source, raw = np.ones(2), bytearray(2)
    shared, copied, over_bytes = fw.asarray(source), fw.asarray(source, copy=True), fw.asarray(raw, dtype=fw.uint8)
    source[0] = raw[1] = 5
    assert (shared.tolist(), copied.tolist(), over_bytes.tolist()) == ([5, 1], [1, 1], [0, 5])
    assert fw.asarray(np.float64(2)).dtype == fw.double
    for data, dtype in (([1], None), (source, fw.float32)):
        with pytest.raises(ValueError):
            fw.asarray(data, dtype=dtype, copy=False)


@on_both
def test_constructors_tell_sizes_from_data(fw):
    assert fw.Tensor().shape == (0,)
    for made in (fw.Tensor(2, 3), fw.Tensor(fw.Size([2, 3])), fw.Tensor(size=(2, 3)), fw.Tensor(np.int64(2), 3)):
        assert (made.shape, made.dtype) == ((2, 3), fw.float32)
    for made in (fw.Tensor([2, 3]), fw.Tensor((2, 3)), fw.Tensor(np.array([2.0, 3])), fw.FloatTensor([2, 3])):
        assert (made.tolist(), made.dtype) == ([2, 3], fw.float32)
    counts = fw.LongTensor([1.5])
    assert (counts.tolist(), counts.new(4).shape, counts.new([7]).dtype) == ([1], (4,), fw.int64)
    assert counts.new_tensor([2.5]).tolist() == [2]
    for refused in (lambda: fw.Tensor(1.0), lambda: fw.Tensor([1], dtype=fw.int), lambda: fw.FloatTensor(counts)):
        with pytest.raises(TypeError):
            refused()


@on_both
def test_legacy_types(fw):
    x = fw.ones(2)
    assert isinstance(x, fw.FloatTensor) and not isinstance(x, fw.LongTensor) and not isinstance(1, fw.LongTensor)
    assert x.type() == "torch.FloatTensor" and x.type(fw.float32) is x and x.type(fw.Tensor) is x
    assert {x.type(kind).dtype for kind in (fw.LongTensor, "torch.LongTensor", fw.long)} == {fw.int64}
    with pytest.raises(ValueError):
        x.type("torch.Matrix")


@on_both
def test_subclasses(fw):
    class Tagged(fw.Tensor):
        pass

    x = fw.ones(2, requires_grad=True)
    view, made = x.as_subclass(Tagged), fw.Tensor._make_subclass(Tagged, x * 2, True)
    assert {type(view), type(made), type(Tagged([1, 2]))} == {Tagged}
    assert made.is_leaf and made.requires_grad and view.data_ptr() == x.data_ptr()
    (view * 3).sum().backward()
    assert x.grad.tolist() == [3, 3]


@on_both
def test_variable(fw):
    x = fw.ones(2)
    wrapped = fw.autograd.Variable(x, requires_grad=True)
    assert wrapped.requires_grad and not x.requires_grad and wrapped.data_ptr() == x.data_ptr()
    assert isinstance(x, fw.autograd.Variable) and type(wrapped) is fw.Tensor


def test_a_gpu_is_refused_clearly():
    assert not rushlight.cuda.is_available() and rushlight.cuda.device_count() == 0
    for move in (rushlight.ones(1).cuda, lambda: rushlight.tensor([1], device="cuda:0"), rushlight.ones(1).pin_memory):
        with pytest.raises(RuntimeError, match="CUDA|GPU"):
            move()


def test_type_limits():
    for name in ("float16", "bfloat16", "float32", "float64"):
        ours, theirs = rushlight.finfo(getattr(rushlight, name)), torch.finfo(getattr(torch, name))
        assert repr(ours) == repr(theirs)
        for field in ("bits", "eps", "max", "min", "tiny", "smallest_normal", "resolution", "dtype"):
            assert getattr(ours, field) == getattr(theirs, field)
    for name in ("uint8", "int8", "int16", "int32", "int64", "uint16", "uint32", "uint64"):
        assert repr(rushlight.iinfo(getattr(rushlight, name))) == repr(torch.iinfo(getattr(torch, name)))
    for query, dtype in ((rushlight.finfo, rushlight.int8), (rushlight.iinfo, rushlight.bool)):
        with pytest.raises(TypeError):
            query(dtype)


@on_both
def test_promotion_queries(fw):
    counts = fw.ones(2, dtype=fw.int8)
    assert fw.result_type(counts, 1) == fw.int8 and fw.result_type(counts, 1.5) == fw.float32
    assert fw.result_type(counts, fw.tensor(1.0, dtype=fw.double)) == fw.double
    assert fw.promote_types(fw.uint8, fw.int8) == fw.int16
    assert fw.can_cast(fw.double, fw.half) and not fw.can_cast(fw.half, fw.long)


def test_every_public_name_is_pytorchs():
    own = set("alias_torch fit graph kernel kvstore metrics numpy recordio safetensors training vision".split())
    assert {name for name in dir(rushlight) if not name.startswith("_") and not hasattr(torch, name)} <= own
    assert {name for name in dir(rushlight.Tensor) if not name.startswith("_")} <= set(dir(torch.Tensor))


def test_the_import_loads_nothing_heavy():
    script = """
        import sys, rushlight
        rushlight.tensor([[1.0]])
        print(sorted({"numpy", "inspect", "dataclasses", "rushlight.vision"} & set(sys.modules)))
    """
    assert run_script(script) == "[]"
