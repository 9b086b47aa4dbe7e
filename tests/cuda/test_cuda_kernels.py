"""Our own kernels against the CPU's, at sizes and strides that reach each of their forms and cross their borders."""

import math

import pytest
from both import in_hidden_layout
from gpu import assert_close, backend, deterministic_algorithms, never_through_the_cpu, sample

import rushlight as rl
from rushlight.nn import functional as F


def listed(results):
    return list(results) if isinstance(results, tuple | list) else [results]


def compare(function, *tensors, tolerance=1e-4, gradients=False):
    """Runs `function` on each device. Views are its business, as moving a tensor makes it dense."""
    found = []
    for device in ("cpu", "cuda"):
        copies = [x.to(device, copy=True) for x in tensors]
        leaves = [x.requires_grad_() for x in copies if gradients and x.is_floating_point()]
        with never_through_the_cpu():
            results = listed(function(*copies))
            if gradients:
                seed = sample(*results[0].shape, seed=9, dtype=results[0].dtype).to(device)
                results += rl.autograd.grad(results[0], leaves, seed)
        found.append(results)
    for want, got in zip(*found, strict=True):
        assert (got.dtype, got.device.type) == (want.dtype, "cuda")
        if want.is_floating_point():
            assert_close(got, want, tolerance)
        else:
            assert rl.equal(got.cpu(), want)


def whole_numbers(high, *shape, seed=0):
    return rl.randint(high, shape, generator=rl.Generator().manual_seed(seed))


@pytest.fixture(params=["narrow", "wide"])
def either_index_width(request, monkeypatch):
    if request.param == "wide":
        if not backend.is_simulated():
            pytest.skip("only a test build can force 64-bit indices")
        monkeypatch.setenv("RUSHLIGHT_CUDA_WIDE_INDICES", "1")


@pytest.mark.parametrize("count", [1, 127, 513, 4096, 4099, 5121])
def test_flat_operands_of_any_length(count):
    compare(lambda a, b: a * b, sample(count), sample(count, seed=1))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.flatten()[1:] * x.flatten()[:-1],
        lambda x: x * x[:, :1],
        lambda x: x[:, :, :66] * x[:, :, 2:],
        lambda x: x.transpose(1, 2).contiguous() * x.transpose(1, 2),
        lambda x: x.permute(2, 0, 1).flip(0).contiguous(),
        lambda x: x[:, :, ::2].mul_(x[:, :, 1::2].clone()),
    ],
    ids=["misaligned", "broadcast", "pairs", "crosswise", "flipped", "gapped target"],
)
def test_strided_operands(function):
    compare(function, sample(4, 35, 68))


def test_64_bit_indices(either_index_width):
    compare(lambda x: (x * x[:, :1], x.transpose(1, 2).contiguous(), x.sum(1), x.sum((0, 2))), sample(4, 35, 68))


def test_more_axes_than_a_kernel_has():
    x = sample(*[2] * 11, 3)
    compare(lambda x: (x.permute(*range(11, -1, -1)).contiguous(), x.sum((0, 2, 4, 6, 8, 10))), x)


def test_both_layouts_meet_and_convert():
    def function(x, y):
        hidden = in_hidden_layout(x) if x.is_cpu else x
        return hidden * y, hidden.view(-1)

    x = in_hidden_layout(sample(2, 40, 9, 7))
    compare(function, x, sample(2, 40, 9, 7, seed=1))


@pytest.mark.parametrize("dtype", [rl.float16, rl.bfloat16, rl.float64, rl.int8, rl.int64, rl.bool], ids=str)
def test_conversions_and_arithmetic_in_other_dtypes(dtype):
    x = sample(4101) * 100
    x[:5] = rl.tensor([math.nan, math.inf, -0.0, 1e-7, 7e4])
    compare(lambda x: (x.to(dtype), x.to(dtype) * x.to(dtype)), x, tolerance=0)


def test_complex_numbers_are_copied_by_parts():
    z = rl.view_as_complex(sample(50, 2))
    compare(lambda z: (rl.view_as_real(z.to(rl.complex128).clone()), z.bool(), rl.view_as_real(z.real.cfloat())), z)


def test_a_number_of_16_bytes_is_an_argument():
    compare(lambda z: rl.view_as_real(z.fill_(1 - 2j)), rl.zeros(5, dtype=rl.complex128), tolerance=0)


def test_a_number_is_no_part_of_a_kernel_and_takes_the_dtype_to_compare():
    x = rl.full((3,), 0.1, dtype=rl.float16)
    compare(lambda x: (x == 0.1, x * 1e5, x * rl.tensor(1e5), x * 3), x, tolerance=0)
    compare(lambda x: [x**power for power in (2, 3, 1, 0.5, -0.5, -1, -2, 2.5, 0)], sample(9))


@pytest.mark.parametrize(
    ("shape", "dims"),
    [
        ((1,), 0),
        ((70001,), 0),
        ((70000,), 0),
        ((300, 3), 1),
        ((37, 1025), 1),
        ((1100, 64), 0),
        ((9000, 3), 0),
        ((5, 1031), 0),
        ((6, 10, 44, 36), (0, 2, 3)),
        ((6, 10, 44, 36), (1,)),
        ((3, 0, 2), 1),
    ],
    ids=str,
)
def test_sums_in_every_arrangement_of_threads(shape, dims):
    compare(lambda x: x.sum(dims), sample(*shape), tolerance=2e-4)


def test_a_long_sum_is_accurate_and_repeatable():
    x = (sample(200_000).abs() + 1000).cuda()
    assert x.sum().item() == x.sum().item() == pytest.approx(x.cpu().double().sum().item(), rel=3e-7)


@pytest.mark.parametrize("dim", [0, 1])
def test_the_first_extreme_wins_and_nan_beats_all(dim):
    x = whole_numbers(5, 3, 20001).float()
    x[1, [15000, 300]] = math.nan
    x[2] = -math.inf
    compare(lambda x: x.max(1 - dim), x if dim == 0 else x.t().contiguous())


def test_the_variance_survives_a_large_mean():
    x = sample(2, 20000) + 1e4
    x[1] = 3.3
    compare(lambda x: rl.var_mean(x, 1), x, tolerance=1e-6)


@pytest.mark.parametrize("function", [F.softmax, F.log_softmax])
@pytest.mark.parametrize(
    ("shape", "dim"), [((70, 1), 1), ((33, 65), 1), ((3, 2051), 1), ((2, 8192), 1), ((3, 8191), 1), ((3, 70, 37), 1)]
)
def test_softmax(function, shape, dim):
    compare(lambda x: function(x * 3, dim), sample(*shape), gradients=True)


@pytest.mark.parametrize("length", [40, 9001])
def test_softmax_of_masked_and_broken_rows(length):
    x = sample(4, length)
    x[0, :-1], x[1], x[2, 7], x[3, 9] = -math.inf, -math.inf, math.nan, math.inf
    compare(lambda x: F.softmax(x, 1), x)


def test_softmax_and_layer_norm_in_16_bits():
    x, weight = sample(9, 301, dtype=rl.bfloat16), sample(301, seed=1)
    compare(lambda x: F.log_softmax(x, 1), x, tolerance=3e-2, gradients=True)
    compare(lambda x, w: F.layer_norm(x, [301], w), x, weight, tolerance=3e-2, gradients=True)


@pytest.mark.parametrize("shape", [(70, 3), (300, 128), (5, 1027), (2, 9001)], ids=str)
def test_layer_norm(shape):
    tensors = sample(*shape) + 50, sample(shape[1], seed=1), sample(shape[1], seed=2)
    compare(lambda x, w, b: F.layer_norm(x, shape[1:], w, b), *tensors, tolerance=3e-4, gradients=True)


@pytest.mark.parametrize("layout", [rl.contiguous_format, rl.channels_last], ids=str)
def test_group_norm(layout):
    tensors = (sample(3, 16, 10, 10) + 50).to(memory_format=layout), sample(16, seed=1), sample(16, seed=2)
    compare(lambda x, w, b: F.group_norm(x, 2, w, b), *tensors, tolerance=3e-4, gradients=True)


@pytest.mark.parametrize("layout", [rl.contiguous_format, rl.channels_last], ids=str)
@pytest.mark.parametrize(
    "pool",
    [
        lambda x: F.max_pool2d(x, 3, 2, 1, return_indices=True),
        lambda x: F.max_pool2d(x, (2, 3), (1, 2), 1, dilation=(3, 2), ceil_mode=True),
        lambda x: F.avg_pool2d(x, 3, 2, 1, ceil_mode=True, count_include_pad=False),
        lambda x: F.avg_pool2d(x, (3, 2), (2, 1), 1),
        lambda x: F.avg_pool2d(x, 3, 2, 1, count_include_pad=False),
        lambda x: F.avg_pool2d(x, 2, divisor_override=3),
        lambda x: F.avg_pool3d(x.unflatten(1, (2, 4)), 3, 2, 1),
        lambda x: F.adaptive_avg_pool2d(x, (4, 13)),
        lambda x: F.adaptive_avg_pool2d(x, 1),
    ],
    ids=["max", "dilated", "overhanging", "padded", "uncounted", "divided", "volume", "adaptive", "global"],
)
def test_pooling(pool, layout):
    compare(pool, sample(2, 8, 11, 10).to(memory_format=layout), gradients=True)


@pytest.mark.parametrize(("size", "mode"), [((40, 31), "nearest"), ((25, 7), "bicubic")])
def test_resampling(size, mode):
    compare(lambda x: F.interpolate(x, size, mode=mode), sample(2, 4, 11, 10), gradients=True)


def test_cross_entropy():
    target = whole_numbers(68, 70)
    compare(lambda x, t: F.cross_entropy(x, t, ignore_index=3), sample(70, 68), target, gradients=True)


@pytest.mark.parametrize("count", [1, 700, 5000])
def test_the_gradient_of_an_embedding_has_the_cpus_bits(count):
    indices = whole_numbers(30, count) ** 2 % 37
    compare(lambda w, i: F.embedding(i, w), sample(37, 12), indices, tolerance=0, gradients=True)


def test_scatters_and_gathers():
    x, index = sample(40, 30), whole_numbers(30, 40, 50)
    compare(lambda x, i: x.gather(1, i), x, index, gradients=True)
    compare(lambda x, i: x.scatter_reduce(1, i[:, :30], x.flip(0), "amax"), x, index)
    compare(lambda x, i: x[i[:, :1], i[0] - 30], x, index, gradients=True)
    compare(lambda x: (x[x > 1], x.clone().index_put_((x[:, 0] > 0,), x[0])), x)


def test_deterministic_algorithms_order_every_sum():
    x, index = sample(3, 4), whole_numbers(4, 3, 900)
    with deterministic_algorithms():
        compare(lambda x, i, values: x.scatter_add(1, i, values), x, index, sample(3, 900), tolerance=0)


def writes(x, index, values):
    put, rows = x.index_put((index[0] % len(x), index[1]), values[0]), x.t().index_put((index[2],), values.t())
    return x.scatter(1, index, values), x.index_copy(1, index[0], values), put, rows


@pytest.mark.parametrize("dtype", [rl.float32, rl.int8], ids=str)
def test_deterministic_algorithms_keep_the_last_of_several_writes(dtype):
    x, values = (sample(3, 40) * 20).to(dtype), (sample(3, 900, seed=1) * 20).to(dtype)
    with deterministic_algorithms():
        compare(writes, x, whole_numbers(39, 3, 900), values, tolerance=0)


def test_writes_to_distinct_places():
    compare(writes, sample(3, 400), sample(3, 400, seed=2).argsort(1)[:, :300], sample(3, 300, seed=1), tolerance=0)


@pytest.mark.parametrize(
    ("work", "error", "message"),
    [
        (lambda x, i: F.embedding(i, x), IndexError, "embedding: index 1000000 is out of bounds .* size 4"),
        (lambda x, i: x.index_put_((i,), x[0].clone()), IndexError, "index 1000000"),
        (lambda x, i: x.index_put_((-i,), x[0].clone(), accumulate=True), IndexError, "index -1000000"),
        (lambda x, i: x.scatter_add_(1, i.expand(4, 1), x.clone()), RuntimeError, "dimension 1 with size 12"),
        (lambda x, i: F.nll_loss(x[:1], i), IndexError, "Target 1000000 is out of bounds for 12 classes"),
        (lambda x, i: i // (i - i), RuntimeError, "ZeroDivisionError"),
        (lambda x, i: rl.bernoulli(x * 0 + 2), RuntimeError, "probability from 0 to 1, but got 2"),
        (lambda x, i: (x * 0).abs().multinomial(1), RuntimeError, "not all 0 in a row"),
    ],
)
def test_bad_data_raises_at_the_next_synchronisation_and_writes_nothing(work, error, message):
    x = sample(4, 12).cuda()
    work(x, rl.tensor([1_000_000], device="cuda"))
    with pytest.raises(error, match=message):
        rl.cuda.synchronize()
    assert_close(x, sample(4, 12), 0)


@pytest.mark.parametrize("dim", [0, 1, 2])
def test_joining_more_pieces_than_one_launch_takes(dim):
    def function(x):
        pieces = [piece.contiguous() for piece in x.tensor_split(131, dim)]
        return rl.cat(pieces, dim), rl.stack(pieces[-3:], dim), rl.cat([x, x.flip(0)[:, :, :], x.double()], dim)

    compare(function, sample(400, 3, 4).movedim(0, dim).contiguous(), tolerance=0)


@pytest.mark.parametrize(("shape", "dim"), [((70, 5), 1), ((3, 131), 1), ((2, 9001), 1), ((2, 301, 5), 1)], ids=str)
def test_scans(shape, dim):
    compare(lambda x: (x.cumsum(dim), *x.round().cummax(dim)), sample(*shape), gradients=True)


@pytest.mark.parametrize(("shape", "dim"), [((70, 5), 1), ((300, 3), 0), ((2, 2049), 1), ((6500,), 0)], ids=str)
def test_sorting_is_stable_and_puts_nan_on_top(shape, dim):
    x = (sample(*shape) * 20).round()
    x.view(-1)[::97] = math.nan
    compare(lambda x: (*x.sort(dim), *x.topk(3, dim), *x.kthvalue(shape[dim] // 2, dim)), x)


def test_sorting_wide_keys():
    compare(lambda x: x.sort(descending=True), whole_numbers(1 << 62, 2100) - (1 << 61))


@pytest.mark.parametrize(
    "fill",
    [
        lambda x: x.uniform_(-2, 3),
        lambda x: x.double().normal_(1, 2),
        lambda x: x.normal_(),
        lambda x: x.exponential_(3),
        lambda x: x.long().random_(-(1 << 62), (1 << 62) + 12345),
        lambda x: F.dropout(x, 0.3),
        lambda x: rl.bernoulli(x.sigmoid().t()),
        lambda x: x.relu().multinomial(5, replacement=True),
        lambda x: x.abs().multinomial(5),
    ],
    ids=["uniform", "normal in double", "normal", "exponential", "integers", "dropout", "chances", "sampling", "race"],
)
def test_random_numbers_are_the_cpus(fill):
    def twice(x):
        rl.manual_seed(5)
        return fill(x.clone()), fill(x.t())

    compare(twice, sample(37, 31), tolerance=1e-5)


@pytest.mark.parametrize(
    "make",
    [
        lambda params: rl.optim.SGD(params, 0.1, momentum=0.9, nesterov=True, weight_decay=0.01),
        lambda params: rl.optim.AdamW(params, 0.1),
        lambda params: rl.optim.Adam(params, 0.1, amsgrad=True, maximize=True, weight_decay=0.1),
        lambda params: rl.optim.AdamW(params, 0.1, capturable=params[0].is_cuda),
        lambda params: rl.optim.Adam(params, 0.1, (0.0, 0.5), fused=True),
    ],
    ids=["SGD", "AdamW", "AMSGrad", "capturable", "fused"],
)
def test_optimizers_over_many_odd_parameters(make):
    def train(*tensors):
        params = [*tensors, tensors[0].clone()[1:], tensors[1].clone()[::2], tensors[2].clone()[:0]]
        optimizer = make(params)
        for step in range(2):
            for number, param in enumerate(params):
                param.grad = sample(*param.shape, seed=number + step).to(param.device)
            optimizer.step()
        return params

    sizes = [4099, 2048, *range(1, 60)]
    compare(train, *(sample(size) for size in sizes), in_hidden_layout(sample(4, 3, 2, 2)), tolerance=1e-5)


def test_clipping_and_unscaling_take_many_gradients_at_once():
    def function(*grads):
        params = [rl.zeros_like(grad) for grad in grads]
        for param, grad in zip(params, grads, strict=True):
            param.grad = grad
        total = rl.nn.utils.clip_grad_norm_(params, 2)
        assert rl._C.ops._unscale(grads, rl.tensor(0.25))
        return total, *grads

    compare(function, *(sample(size) for size in [4099, 0, *range(1, 60)]), sample(7).double(), tolerance=1e-5)
    assert not rl._C.ops._unscale([rl.ones(9).cuda(), rl.tensor([1, 3e38, 1]).cuda()], rl.tensor(0.5))


def run_fused(program, inputs, shape, dims=()):
    return rl._C.ops._fused(program, inputs, [], shape, dims)


def test_a_fused_program_has_the_bits_of_its_operators():
    x, bias = sample(70, 72, dtype=rl.bfloat16).cuda(), sample(72).cuda()
    program = "v0 = input bfloat16; v1 = input float32; v2 = mul bfloat16 v0 {}; v3 = mul float32 v2 v1; "
    program += "v4 = add float32 v3 v1 1; v5 = gt float32 v4 0; store v4; store v5"
    for factor in (0.3, 1.7):
        values, signs = run_fused(program.format(factor), [x, bias], [70, 72])
        want = x * factor * bias + bias
        assert rl.equal(values, want) and rl.equal(signs, want > 0)


@pytest.mark.parametrize("dims", [[0], [1]])
def test_a_fused_program_reduces_and_stores_in_one_pass(dims):
    program = "v0 = input float32; v1 = mul float32 v0 v0; mean float32 v1; store v1; amax float32 v0 keepdim"
    compare(lambda x: run_fused(program, [x], list(x.shape), dims), sample(1100, 12))
