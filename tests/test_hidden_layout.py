"""A tensor that is channels-last in memory behaves exactly as its contiguous strides say."""

import threading

import numpy as np
import pytest
from both import in_hidden_layout

import rushlight


def _hidden(array):
    return in_hidden_layout(rushlight.tensor(array, dtype=rushlight.float64))


def _is_hidden(tensor):
    return rushlight._C._has_hidden_layout(tensor)


@pytest.fixture
def array():
    return np.arange(2.0 * 6 * 4 * 5).reshape(2, 6, 4, 5)


def test_any_strided_view_reads_and_writes_the_right_elements(array):
    rng = np.random.default_rng(0)
    for _ in range(400):
        sizes = rng.integers(1, 4, rng.integers(1, 4))
        strides = rng.choice([1, 2, 5, 7, 20, 21, 40, 60, 120], len(sizes))
        reach = int(((sizes - 1) * strides).sum())
        if reach >= array.size:
            continue
        offset = int(rng.integers(array.size - reach))
        want, tensor = array.copy(), _hidden(array)
        part = np.lib.stride_tricks.as_strided(want.reshape(-1)[offset:], sizes, 8 * strides)
        view = tensor.as_strided(sizes.tolist(), strides.tolist(), offset)
        assert view.tolist() == part.tolist()
        view.fill_(-1)
        part[...] = -1
        np.testing.assert_array_equal(tensor.numpy(), want)


def test_pointwise_results_slices_and_permutes_keep_the_layout(array):
    tensor, conversions = _hidden(array), rushlight._C._layout_conversions()
    results = [tensor * 2, rushlight.from_numpy(array) + tensor, tensor[:, 1:4] + 1, tensor.permute(0, 2, 3, 1).float()]
    tensor[1:, ::2, 1].add_(1)
    assert all(map(_is_hidden, [tensor, tensor.clone(), *results]))
    assert rushlight._C._layout_conversions() == conversions


def test_exposing_the_memory_converts_it_for_every_alias_and_keeps_the_version(array):
    tensor = _hidden(array)
    alias, version = tensor[1], tensor._version
    shared = tensor.numpy()
    shared[1, 2, 3, 4] = -7
    assert (alias[2, 3, 4].item(), tensor._version, _is_hidden(alias)) == (-7, version, False)


def test_an_input_that_converts_the_output_loses_no_write(array):
    tensor, want = _hidden(array), array.copy()
    tensor[0, 0, 0].add_(tensor.view(-1)[137:142])
    want[0, 0, 0] += want.reshape(-1)[137:142]
    np.testing.assert_array_equal(tensor.numpy(), want)


def test_a_conversion_on_another_thread_loses_no_write():
    for _ in range(20):
        tensor = _hidden(np.zeros((2, 32, 40, 40)))
        writer = threading.Thread(target=lambda half=tensor[0]: [half.add_(1) for _ in range(50)])
        writer.start()
        assert (tensor[1].view(-1) + 1).sum().item() == 32 * 40 * 40
        writer.join()
        assert (tensor[0].numpy() == 50).all()


@pytest.mark.parametrize("converts_when_saving", [False, True])
@pytest.mark.parametrize("part", [lambda x: x, lambda x: x.permute(0, 2, 3, 1), lambda x: x[1:]])
def test_a_write_that_saves_the_old_values_reaches_every_alias(array, part, converts_when_saving):
    leaf = _hidden(array).requires_grad_()
    tensor = leaf * 1
    alias, version = tensor.detach()[1], tensor._version

    def pack(saved):
        if converts_when_saving:
            alias.numpy()
        return saved

    with rushlight.autograd.graph.saved_tensors_hooks(pack, lambda saved: saved):
        part(tensor).sin_()
    assert tensor._version > version
    assert _is_hidden(tensor) != converts_when_saving
    np.testing.assert_allclose(alias.clone().numpy(), np.sin(array[1]), atol=1e-14)
    tensor.mul_(2)
    tensor.sum().backward()
    np.testing.assert_allclose(leaf.grad[1].numpy(), 2 * np.cos(array[1]), atol=1e-14)


def test_a_write_leaves_the_tensor_alone_if_saving_it_fails(array):
    tensor = _hidden(array).requires_grad_() * 1
    hooks = rushlight.autograd.graph.saved_tensors_hooks(lambda _: 1 / 0, lambda saved: saved)
    with hooks, pytest.raises(ZeroDivisionError):
        tensor.sin_()
    np.testing.assert_array_equal(tensor.detach().numpy(), array)


@pytest.mark.parametrize("batch", [1, 3])
def test_joining_many_channels_takes_pieces_in_any_layout(batch):
    rng = np.random.default_rng(batch)
    wide, plain = rng.normal(size=(batch, 50, 31, 29)), rng.normal(size=(batch, 3, 31, 29))
    source, conversions = _hidden(wide), rushlight._C._layout_conversions()
    parts = [(source, wide), (source[:, 7:8], wide[:, 7:8]), (source[:, 1::3], wide[:, 1::3])]
    parts += [(source[:, :0], wide[:, :0]), (source.float(), wide.astype(np.float32))]
    for pieces in (parts, [*parts, (rushlight.from_numpy(plain), plain)]):
        tensors, arrays = zip(*pieces, strict=True)
        joined = rushlight.cat(tensors, 1)
        assert _is_hidden(joined)
        assert rushlight._C._layout_conversions() == conversions
        np.testing.assert_array_equal(joined.numpy(), np.concatenate(arrays, 1))
        conversions += 1
