"""Attention in 16 bits against the CPU's in float64, and which of its passes cuDNN does."""

import pytest
from gpu import assert_close, backend, deterministic_algorithms, never_through_the_cpu, sample

import rushlight as torch
from rushlight.nn import functional as F

TOLERANCE = {torch.float16: 1e-2, torch.bfloat16: 6e-2}
HAS_FUSED_ATTENTION = torch.cuda.get_device_capability() >= (8, 0) and torch.backends.cudnn.version() > 91500


def check(function, shapes, fused_passes, dtype=torch.float16, orders=1):
    def run(device, precision):
        leaves = [sample(*shape, seed=seed, dtype=dtype) for seed, shape in enumerate(shapes)]
        leaves = [x.to(device, precision).requires_grad_() for x in leaves]
        results = [function(*leaves)]
        for order in range(orders):
            seed = sample(*results[-1].shape, seed=7, dtype=dtype).to(device, precision)
            results += torch.autograd.grad(
                results[-1], leaves, seed, create_graph=order + 1 < orders, materialize_grads=True
            )
        return results

    before = backend.fused_attention_count()
    with never_through_the_cpu():
        results = run("cuda", dtype)
    assert backend.fused_attention_count() - before == (fused_passes if HAS_FUSED_ATTENTION else 0)
    for got, want in zip(results, run("cpu", torch.float64), strict=True):
        assert got.dtype == dtype
        assert_close(got, want, TOLERANCE.get(dtype, 1e-4))


def attention(**options):
    return lambda query, key, value: F.scaled_dot_product_attention(query, key, value, **options)


def shapes(queries=5, keys=7, features=8, value_features=8, heads=2, key_heads=2):
    return (2, heads, queries, features), (2, key_heads, keys, features), (2, key_heads, keys, value_features)


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize(
    "sizes",
    [
        {},
        {"queries": 9, "keys": 4},
        {"features": 24, "value_features": 16},
        {"heads": 6},
        {"key_heads": 1},
    ],
    ids=str,
)
def test_cudnn_does_both_passes(sizes, is_causal):
    check(attention(is_causal=is_causal, enable_gqa=True), shapes(**sizes), 2)


def test_bfloat16_and_a_scale():
    check(attention(is_causal=True, scale=0.2), shapes(33, 33, 64, 64), 2, torch.bfloat16)


@pytest.mark.parametrize(
    ("shape", "split"),
    [
        ((2, 5, 3, 2, 8), lambda x: x.permute(2, 0, 3, 1, 4)),
        ((3 * 80 + 1,), lambda x: x[1:].view(3, 1, 2, 5, 8)),
        ((3, 1, 2, 5, 12), lambda x: x[..., :8]),
        ((3, 1, 2, 8, 5), lambda x: x.mT),
        ((3, 1, 2, 5, 8), lambda x: (x[0].expand(3, -1, -1, -1), x[1], x[2])),
        ((3, 5, 8), lambda x: x),
    ],
    ids=["packed", "misaligned", "odd rows", "transposed", "broadcast", "matrices"],
)
def test_operands_may_lie_anyhow(shape, split):
    check(lambda x: F.scaled_dot_product_attention(*split(x), is_causal=True).transpose(0, 1), [shape], 2)


@pytest.mark.parametrize(
    ("sizes", "options"),
    [
        ({"features": 12}, {}),
        ({"value_features": 264}, {}),
        ({"queries": 1}, {}),
        ({"keys": 1}, {}),
        ({}, {"scale": -0.5}),
    ],
    ids=str,
)
def test_other_shapes_and_scales_go_to_cublas(sizes, options):
    check(attention(**options), shapes(**sizes), 0)


@pytest.mark.parametrize(("queries", "is_causal", "passes_on_sm_90"), [(3, False, 1), (3, True, 2), (65, True, 1)])
def test_half_a_block_of_keys_with_very_low_scores(queries, is_causal, passes_on_sm_90):
    def function(query, key, value):
        # One feature takes 100 from every score.
        low = [F.pad(x[..., 1:], (1, 0), value=number) for x, number in ((query, 20), (key, -20))]
        return F.scaled_dot_product_attention(*low, value, is_causal=is_causal, scale=0.25)

    # The second simulated GPU is an sm_90.
    with torch.cuda.device(torch.cuda.device_count() - 1):
        passes = passes_on_sm_90 if torch.cuda.get_device_capability()[0] == 9 else 2
        check(function, shapes(queries, 64), passes)


def test_float32_goes_to_cublas():
    check(attention(), shapes(), 0, torch.float32)


def test_a_mask_may_hide_every_key():
    mask = torch.ones(5, 7, dtype=torch.bool).tril(-1)
    check(lambda *xs: F.scaled_dot_product_attention(*xs, mask.to(xs[0].device)), shapes(), 0)


def test_deterministic_algorithms_leave_only_the_forward_pass_to_cudnn():
    with deterministic_algorithms():
        check(attention(is_causal=True), shapes(), 1)


@pytest.mark.skipif(not backend.is_simulated(), reason="only the simulation can be told to refuse")
def test_a_pass_that_cudnn_has_no_engine_for_goes_to_cublas(monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_CUDA_REFUSE_FUSION", "1")
    check(attention(), shapes(queries=11), 0)
    # Only the forward pass has been refused for this shape, so cuDNN gets the other route's statistics.
    with torch.no_grad():
        attention()(*(sample(*shape, dtype=torch.float16).cuda() for shape in shapes(queries=13)))
    monkeypatch.delenv("RUSHLIGHT_CUDA_REFUSE_FUSION")
    check(attention(), shapes(queries=13), 1)


def test_second_derivatives():
    check(attention(is_causal=True), shapes(), 1, orders=2)


def test_a_graph_replays_both_passes():
    x, graph = (
        torch.zeros(3, 1, 2, 6, 8, dtype=torch.float16, device="cuda", requires_grad=True),
        torch.cuda.CUDAGraph(),
    )

    def gradient():
        return torch.autograd.grad(F.scaled_dot_product_attention(*x, is_causal=True).square().sum(), x)[0]

    gradient()
    with torch.cuda.graph(graph):
        replayed = gradient()
    for seed in range(2):
        x.detach().copy_(sample(*x.shape, seed=seed))
        graph.replay()
        assert_close(replayed, gradient(), 1e-2)
