import copy
import gc
import pickle
import weakref

import numpy as np
import pytest
from both import in_hidden_layout, leaf, on_both

import rushlight


class Tagged(rushlight.Tensor):
    __slots__ = ("slot",)


def pickled(value):
    return pickle.loads(pickle.dumps(value))


def cube(dtype=rushlight.float32):
    return rushlight.tensor(np.arange(120).reshape(2, 3, 4, 5), dtype=dtype)


EVERY_COPY = pytest.mark.parametrize("duplicate", [pickled, copy.copy, copy.deepcopy])


@EVERY_COPY
@pytest.mark.parametrize("dtype", [rushlight.bool, rushlight.int16, rushlight.bfloat16, rushlight.float64], ids=str)
def test_values_survive(duplicate, dtype):
    x = cube(dtype)
    for view in (x, x.permute(3, 1, 0, 2), x.narrow(2, 1, 2), x.narrow(0, 0, 0), x.narrow(0, 1, 1).expand(3, 3, 4, 5)):
        twin = duplicate(view)
        assert (twin.dtype, twin.shape, twin.tolist()) == (dtype, view.shape, view.tolist())
    assert duplicate(x.permute(3, 1, 0, 2)).stride() == x.permute(3, 1, 0, 2).stride()
    assert duplicate(x.to("meta")).is_meta and duplicate(rushlight.tensor(2.5)).item() == 2.5


@EVERY_COPY
def test_class_attributes_and_requires_grad_survive(duplicate):
    x = rushlight.Tensor._make_subclass(Tagged, rushlight.ones(2), True)
    x.note, x.slot = [1], 2
    twin = duplicate(x)
    assert (type(twin), twin.note, twin.slot, twin.requires_grad, twin.is_leaf) == (Tagged, [1], 2, True, True)
    assert (twin.data_ptr() == x.data_ptr()) == (twin.note is x.note) == (duplicate is copy.copy)


@pytest.mark.parametrize("duplicate", [pickled, copy.deepcopy])
def test_an_attribute_may_refer_to_its_tensor(duplicate):
    x = rushlight.ones(1)
    x.me = x
    twin = duplicate(x)
    assert twin.me is twin is not x


@on_both
def test_deepcopy_keeps_sharing_and_gradients(fw):
    base = fw.zeros(2, 2)
    whole, row = copy.deepcopy([base, base.select(0, 1)])
    row.fill_(1)
    assert (whole.tolist(), base.tolist()) == ([[0, 0], [1, 1]], [[0, 0], [0, 0]])
    x = leaf(fw, 1, 2)
    (x * x).sum().backward()
    twin = copy.deepcopy(x)
    x.grad.zero_()
    assert twin.grad.tolist() == [2, 4] and pickled(x).grad is None
    with pytest.raises(RuntimeError, match="graph leaves"):
        copy.deepcopy(x * 2)
    assert pickled(x * 2).is_leaf and pickled(x * 2).requires_grad


def test_copies_leave_a_hidden_layout_alone():
    hidden = in_hidden_layout(cube())
    deep, loaded = copy.deepcopy(hidden), pickled(hidden)
    for part in (slice(None), slice(7, 50), slice(55, 70, 2), slice(61, 120)):
        assert pickled(hidden.view(-1)[part]).tolist() == list(range(120))[part]
    assert rushlight._C._has_hidden_layout(hidden) and rushlight._C._has_hidden_layout(deep)
    assert deep.tolist() == loaded.tolist() == cube().tolist()


def test_a_pickled_slice_leaves_the_rest_of_its_storage_out():
    assert len(pickle.dumps(rushlight.zeros(100_000).narrow(0, 5, 2))) < 500


def test_a_damaged_pickle_is_refused():
    rebuild, (cls, data, *rest), _ = rushlight.ones(4).__reduce_ex__(4)
    with pytest.raises(ValueError, match="needs 16 bytes, but has 15"):
        rebuild(cls, data[:-1], *rest)


@EVERY_COPY
def test_descriptors_survive(duplicate):
    for value in (rushlight.half, rushlight.channels_last, rushlight.device("cuda:1"), rushlight.Size([2, 3])):
        assert duplicate(value) == value and type(duplicate(value)) is type(value)


@on_both
def test_a_tensor_has_one_object_whose_attributes_last(fw):
    x = leaf(fw, 1)
    x.sum().backward()
    x.grad.note = "kept"
    gc.collect()
    assert x.grad is x.grad and x.grad.note == "kept"
    assert x.to(fw.float64) is x and x.view(1)._base is x and len({x, x, x.detach()}) == 2


@on_both
def test_tensors_are_freed_even_in_cycles(fw):
    plain, cyclic = fw.ones(1), fw.ones(1)
    cyclic.me = cyclic
    watchers = weakref.ref(plain), weakref.ref(cyclic)
    assert watchers[0]() is plain
    del plain, cyclic
    assert watchers[0]() is None
    gc.collect()
    assert watchers[1]() is None
