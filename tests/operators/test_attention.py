import numpy as np
import pytest
import torch
from operator_cases import FLOATS, Data, case, check_cases, refusal
from oracle import assert_matches, to_framework

import rushlight


def attend(m, *args, **kwargs):
    """PyTorch has second derivatives only without its fused kernel."""
    with m.nn.attention.sdpa_kernel(m.nn.attention.SDPBackend.MATH):
        return m.nn.functional.scaled_dot_product_attention(*args, **kwargs)


def small(*shape, **options):
    return Data(*shape, low=-1, high=1, **options)


def row(*args, **kwargs):
    return case(attend, *args, strides=False, **kwargs)


def zero_probability(m, x):
    """The factors of dropout, where PyTorch's are known."""
    return x * m._C.ops._attention_dropout(m.tensor(1), x.shape, 0.0, x.dtype) if m is rushlight else x * 1


Q, K, V = small(2, 4, 5, 3), small(2, 4, 7, 3), small(2, 4, 7, 6)
ONE_BLIND_QUERY = Data(values=np.arange(35).reshape(5, 7) % 3 * np.arange(5)[:, None] > 0, dtype="bool")

test_attention = check_cases(
    row(Q, K, V, dtypes=FLOATS),
    row(Q, K, V, is_causal=True, scale=0.3),
    row(K, Q, Q, is_causal=True),
    row(Q, K, V, ONE_BLIND_QUERY),
    row(Q, K, V, small(2, 1, 1, 7, grad=False)),
    row(Q, K, V, small(5, 1, grad=False)),
    row(Q, K, V, small(4, 5, 7)),
    row(Q, small(2, 2, 7, 3), small(2, 2, 7, 6), enable_gqa=True),
    row(Q, small(2, 2, 7, 3), small(2, 1, 7, 6), enable_gqa=True),
    row(Q, small(7, 3), small(1, 7, 6)),
    row(small(5, 3), small(7, 3), small(7, 2)),
    row(small(2, 2, 3, 5, 3), small(2, 1, 3, 4, 3), small(2, 3, 4, 2)),
    row(small(0, 4, 5, 3), small(0, 4, 7, 3), small(0, 4, 7, 3)),
    row(Q, small(2, 4, 0, 3), small(2, 4, 0, 3)),
    row(Q, K, V, dropout_p=1.0),
    case(zero_probability, Q),
    refusal(attend, Q, V, V),
    refusal(attend, Q, small(2, 3, 7, 3), small(2, 3, 7, 3), enable_gqa=True),
    refusal(attend, Q, small(2, 2, 7, 3), small(2, 2, 7, 3)),
    refusal(attend, Q, K, V, small(3, 5, 7)),
    refusal(attend, Q, K, V, small(5, 7), is_causal=True),
    refusal(attend, Q, K, V, Data(5, 7, dtype="int64")),
    refusal(attend, Q, K, Data(2, 4, 7, 6, dtype="float64")),
    refusal(attend, Q, K, V, dropout_p=1.5),
)


def differentiate(m, arrays, dtype, *args, create_graph=False, **kwargs):
    leaves = [to_framework(m, array, dtype).requires_grad_() for array in arrays[:3]]
    m.manual_seed(0)
    output = attend(m, *(leaf.transpose(1, 2) for leaf in leaves), *args, **kwargs)
    grad = to_framework(m, arrays[3], dtype).transpose(1, 2)
    return output, m.autograd.grad(output, leaves, grad, create_graph=create_graph)


def random_arrays(rng, queries, keys, heads=4, groups=2):
    features, values = rng.choice([1, 8, 19, 40], 2)
    shapes = (queries, heads, features), (keys, groups, features), (keys, groups, values), (queries, heads, values)
    return [rng.normal(size=(2, *shape)) for shape in shapes]


@pytest.mark.parametrize("seed", range(16))
def test_lengths_across_the_borders_of_tiles(seed):
    rng = np.random.default_rng(seed)
    queries, keys = rng.choice([1, 47, 97, 256, 257, 600], 2)
    arrays, dtype = random_arrays(rng, queries, keys), ("float32", "float64")[seed // 4 % 2]
    # Whole blocks of keys are hidden from some queries, and all keys from others.
    visible = np.arange(keys) >= rng.integers(0, keys + keys // 8 + 1, (queries, 1))
    masks = [None, None, visible, np.where(visible, rng.normal(size=keys), np.finfo(dtype).min).astype(dtype)]
    mask, options = masks[seed % 4], {"is_causal": seed % 4 == 1, "enable_gqa": True}
    ours, theirs = (
        differentiate(m, arrays, dtype, None if mask is None else to_framework(m, mask), **options)
        for m in (rushlight, torch)
    )
    assert_matches(ours, theirs)


@pytest.mark.parametrize("is_causal", [False, True])
def test_dropout_uses_one_mask_for_both_passes_and_for_higher_orders(is_causal):
    queries, keys, p = 110, 300, 0.3
    arrays = random_arrays(np.random.default_rng(0), queries, keys, groups=4)
    options = {"dropout_p": p, "is_causal": is_causal}
    # With the identity for values, the output shows the weights.
    identity = np.broadcast_to(np.eye(keys)[:, None], (2, keys, 4, keys))
    shown, _ = differentiate(rushlight, [*arrays[:2], identity, np.ones((2, queries, 4, keys))], "float64", **options)
    kept = torch.from_numpy(shown.detach().numpy() != 0)

    q, k, v = leaves = [torch.tensor(array, requires_grad=True) for array in arrays[:3]]
    weights = attend(torch, *(x.transpose(1, 2) for x in (q, k, torch.tensor(identity))), is_causal=is_causal)
    assert kept[weights > 0].double().mean().item() == pytest.approx(1 - p, abs=0.01)
    output = (weights * kept / (1 - p)) @ v.transpose(1, 2)
    want = output, torch.autograd.grad(output, leaves, torch.tensor(arrays[3]).transpose(1, 2))
    for create_graph in (False, True):
        assert_matches(differentiate(rushlight, arrays, "float64", create_graph=create_graph, **options), want)


@pytest.mark.parametrize("dtype, error", [("bfloat16", 2**-8), ("float16", 2**-11)])
@pytest.mark.parametrize("queries, keys", [(3, 300), (300, 300), (100, 290)])
def test_16_bit_floats_are_rounded_once_however_many_tiles_there_are(dtype, error, queries, keys):
    arrays = random_arrays(np.random.default_rng(keys), queries, keys)
    arrays = [torch.tensor(array).to(getattr(torch, dtype)).double().numpy() for array in arrays]
    options = {"is_causal": queries > 3, "enable_gqa": True}
    output, grads = differentiate(rushlight, arrays, dtype, **options)
    exact, exact_grads = differentiate(torch, arrays, "float64", **options)
    for ours, theirs in zip((output, *grads), (exact, *exact_grads), strict=True):
        assert ours.dtype == getattr(rushlight, dtype)
        wanted = theirs.detach().numpy()
        assert np.linalg.norm(ours.detach().double().numpy() - wanted) < error * np.linalg.norm(wanted)


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_spare_threads_split_a_head_and_change_no_bit(is_causal, dtype):
    arrays = [array[:1] for array in random_arrays(np.random.default_rng(1), 610, 700, heads=2, groups=1)]
    before, results = rushlight.get_num_threads(), []
    try:
        for threads in (1, 5):
            rushlight.set_num_threads(threads)
            output, grads = differentiate(rushlight, arrays, dtype, is_causal=is_causal, dropout_p=0.1, enable_gqa=True)
            results.append([output, *grads])
    finally:
        rushlight.set_num_threads(before)
    assert all(map(rushlight.equal, *results))


def test_a_nan_reaches_only_the_queries_that_see_it():
    q, k = rushlight.ones(2, 300, 4).unbind()
    k[280, 0] = float("nan")
    output = attend(rushlight, q, k, q, is_causal=True)
    assert output.isnan().all(1).tolist() == [position >= 280 for position in range(300)]


def test_no_result_is_as_large_as_the_scores():
    length = 2048
    q = rushlight.ones(1, 1, length, 8, requires_grad=True)
    before = rushlight._C._memory_stats()["in_use"]
    output = attend(rushlight, q, q, q, is_causal=True, dropout_p=0.1)
    assert rushlight._C._memory_stats()["in_use"] - before < length * length // 8 and output.requires_grad
