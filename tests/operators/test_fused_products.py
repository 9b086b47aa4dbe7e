"""The records that `compile` makes of a convolution or a product and what follows it."""

import numpy as np
import pytest
import torch
from operator_cases import WIDE_FLOATS, Data, case, check_cases
from oracle import engine, to_framework, to_numpy

import rushlight

ops = rushlight._C.ops
F = torch.nn.functional
# The record's name and numbers, and the same in PyTorch.
ACTIVATIONS = [
    ((), lambda x: x),
    (("relu",), F.relu),
    (("hardtanh", 0, 6), F.relu6),
    (("_clamp", -0.5, 0.25), lambda x: x.clamp(-0.5, 0.25)),
    (("_clamp", 1, -1), lambda x: x.clamp(1, -1)),
    (("clamp_min", -0.5), lambda x: x.clamp_min(-0.5)),
    (("clamp_max", 0.5), lambda x: x.clamp_max(0.5)),
    (("leaky_relu", 0.1), lambda x: F.leaky_relu(x, 0.1)),
    (("elu", 0.5, 1, 1), lambda x: F.elu(x, 0.5)),
    (("softplus", 2, 20), lambda x: F.softplus(x, 2)),
    (("threshold", 0, 0), F.relu),
    (("_gelu",), F.gelu),
    (("_tanh_gelu",), lambda x: F.gelu(x, approximate="tanh")),
    (("silu",), F.silu),
    (("hardswish",), F.hardswish),
    (("hardsigmoid",), F.hardsigmoid),
    (("sigmoid",), torch.sigmoid),
    (("tanh",), torch.tanh),
]
PLAIN = ((1, 1), (1, 1), (1, 1), 1)


def _convolve(m, x, w, scale, shift, addend):
    if m is torch:
        return torch.tanh(F.conv2d(x, w, None, *PLAIN) * scale[:, None, None] + shift[:, None, None] + addend)
    packed = ops._pack_filters(w, x.shape, *PLAIN)
    return ops._fused_convolution(x, w, packed, *PLAIN, scale, shift, addend, "tanh")


def _multiply(m, x, w, shift, addend):
    if m is torch:
        return F.silu(F.linear(x, w, shift) + addend)
    return ops._fused_product(x, w, ops._pack_factor(w, 14, True), True, None, shift, addend, "silu")


def _gate(m, grad, w, other, rectified):
    if m is torch:
        return (F.conv_transpose2d(grad, w, padding=1) + other) * (rectified > 0)
    return ops._gated_input_gradient(grad, w, other.shape, *PLAIN, other, rectified)


test_fused = check_cases(
    case(
        _gate,
        Data(2, 6, 4, 5),
        Data(6, 3, 3, 3),
        Data(2, 3, 4, 5),
        Data(2, 3, 4, 5, grad=False),
        dtypes=("float32",),
        orders=0,
    ),
    case(_convolve, Data(2, 3, 4, 5), Data(6, 3, 3, 3), Data(6), Data(6), Data(2, 6, 4, 5), dtypes=WIDE_FLOATS),
    case(_multiply, Data(2, 7, 5), Data(9, 5), Data(9), Data(2, 7, 9), dtypes=WIDE_FLOATS),
)


class _Epilogue:
    """Random parts, any of which may be absent, and what PyTorch makes of `sums` with them."""

    def __init__(self, rng, sums, dim, dtype):
        line = (-1,) + (1,) * (sums.dim() - 1 - dim)
        shapes = (sums.shape[dim], sums.shape[dim], tuple(sums.shape))
        parts = [rng.standard_normal(shape).astype(dtype) if rng.random() < 0.7 else None for shape in shapes]
        names, function = ACTIVATIONS[rng.integers(len(ACTIVATIONS))]
        self.arguments = [*(part if part is None else to_framework(rushlight, part) for part in parts), *names]
        scale, shift, addend = (
            torch.tensor(neutral) if part is None else torch.from_numpy(part)
            for part, neutral in zip(parts, (1.0, 0.0, 0.0), strict=True)
        )
        before = sums * scale.reshape(line) + shift.reshape(line) + addend
        self.want, self.size = function(before).numpy(), max(before.nan_to_num(0, 0, 0).abs().max().item(), 1)

    def check(self, result, bound, label):
        np.testing.assert_allclose(to_numpy(result), self.want, rtol=0, atol=bound * self.size, err_msg=str(label))


def _check_convolution(rng, shape, filters, options, bound, dtype="float32", floor=-np.inf):
    x = rng.standard_normal(shape).astype(dtype).clip(floor)
    w = (rng.standard_normal(filters) / np.sqrt(np.prod(filters[1:]))).astype(dtype)
    epilogue = _Epilogue(rng, F.conv2d(*(torch.from_numpy(a).double() for a in (x, w)), None, *options), 1, dtype)
    x, w = to_framework(rushlight, x), to_framework(rushlight, w)
    for packed in (None, ops._pack_filters(w, shape, *options)):
        result = ops._fused_convolution(x, w, packed, *options, *epilogue.arguments)
        epilogue.check(result, bound, (shape, filters, options, packed is not None))


def _pair(rng, low, high):
    return tuple(rng.integers(low, high + 1, 2).tolist())


@pytest.mark.parametrize("name", ["automatic", "direct", "onednn", "sliding"])
@pytest.mark.parametrize("threads", [1, 3])
def test_random_convolutions_match_float64(name, threads):
    rng = np.random.default_rng(threads)
    for turn in range(60):
        groups, (inputs, outputs) = int(rng.choice([1, 1, 1, 3])), _pair(rng, 1, rng.choice([4, 20, 90]))
        if turn % 4 == 0:
            groups, inputs, outputs = int(rng.integers(2, 80)), 1, 1
        kernel, stride, padding, dilation = (_pair(rng, *ends) for ends in ((1, 4), (1, 2), (0, 3), (1, 2)))
        sides = [(k - 1) * d + int(rng.integers(1, 14)) for k, d in zip(kernel, dilation, strict=True)]
        shape, filters = (int(rng.integers(1, 4)), groups * inputs, *sides), (groups * outputs, inputs, *kernel)
        with engine(name, threads):
            dtype, bound = ("float64", 1e-13) if turn % 7 == 0 else ("float32", 3e-6)
            _check_convolution(rng, shape, filters, (stride, padding, dilation, groups), bound, dtype)


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_random_convolutions_by_winograd_match_float64(threads):
    rng = np.random.default_rng(threads)
    for _ in range(16):
        inputs, outputs = (16 * int(rng.choice([1, 2, 3, 5, 11])) for _ in range(2))
        shape = (int(rng.integers(1, 5)), inputs, *_pair(rng, 3, 33))
        with engine("winograd", threads):
            _check_convolution(rng, shape, (outputs, inputs, 3, 3), ((1, 1), _pair(rng, 0, 3), (1, 1), 1), 1e-5)


@pytest.mark.parametrize("threads", [1, 5])
def test_threads_that_share_a_depthwise_block_finish_their_own_channels(threads):
    rng = np.random.default_rng(threads)
    for shape in [(1, 203, 7, 9), (2, 72, 30, 19), (1, 40, 2, 3000)] * 4:
        with engine("sliding", threads):
            _check_convolution(rng, shape, (shape[1], 1, 5, 5), ((1, 1), (2, 2), (1, 1), shape[1]), 3e-6)


@pytest.mark.parametrize("size", [1, 3])
def test_threads_take_turns_at_many_pixels(size):
    with engine("direct", 2):
        _check_convolution(
            np.random.default_rng(size),
            (2, 600 // size**2, 31, 29),
            (21, 600 // size**2, size, size),
            ((1, 1), (size // 2,) * 2, (1, 1), 1),
            3e-6,
        )


@pytest.mark.parametrize("threads", [1, 2, 3])
def test_random_convolutions_of_rectified_images_match_float64(threads):
    rng = np.random.default_rng(threads)
    for _ in range(20):
        size, groups = int(rng.choice([1, 1, 3])), int(rng.choice([1, 1, 2]))
        inputs, outputs = int(rng.integers(5, 1200 // size**2)), 16 * int(rng.integers(4, 15))
        shape, options = (2, groups * inputs, *_pair(rng, 4, 22)), (_pair(rng, 1, 2), (size // 2,) * 2, (1, 1), groups)
        with engine("direct", threads):
            _check_convolution(rng, shape, (groups * outputs, inputs, size, size), options, 3e-6, floor=0)


@pytest.mark.parametrize(("rows", "depth", "threads"), [(13, 40, 1), (50, 1100, 2), (13, 4000, 5), (900, 70, 1)])
def test_skipping_zeros_changes_no_bit_and_hides_no_nan(rows, depth, threads):
    rng = np.random.default_rng(rows)
    x, w = rng.standard_normal((rows, depth)).clip(0), rng.standard_normal((112, depth))
    x[3, -1], x[5, 0] = np.nan, 0

    def multiply():
        left, right = (to_framework(rushlight, array, "float32") for array in (x, w))
        with engine("direct", threads):
            return to_numpy(ops._fused_product(left, right, ops._pack_factor(right, rows, True), True))

    skipping = multiply()
    # An infinity in the weight makes every term count.
    w[0, 0] = np.inf
    complete = multiply()
    assert np.isnan(skipping[3]).all()
    assert np.isnan(complete[5, 0])
    np.testing.assert_array_equal(skipping[:, 1:], complete[:, 1:])


@pytest.mark.parametrize("name", ["automatic", "direct", "winograd"])
@pytest.mark.parametrize("threads", [1, 3])
def test_a_gated_input_gradient_has_the_bits_of_the_separate_steps(name, threads):
    rng = np.random.default_rng(threads)
    for _ in range(25):
        size, stride, groups = (int(rng.choice(choices)) for choices in ([1, 3], [1, 1, 1, 2], [1, 1, 1, 2]))
        inputs, outputs = (groups * int(rng.choice([1, 5, 32, 48, 70, 128, 300])) for _ in range(2))
        shape, options = (2, inputs, *_pair(rng, 1, 18)), ((stride,) * 2, (size // 2,) * 2, (1, 1), groups)
        draw = lambda shape: to_framework(rushlight, rng.standard_normal(shape), "float32")
        w, rectified = draw((outputs, inputs // groups, size, size)), draw(shape).relu()
        rectified[0, 0, 0, 0] = np.nan
        other = draw(shape) if rng.random() < 0.5 else None
        grad = draw(tuple(ops._convolution(rectified, w, None, *options).shape)).clamp_min(rng.choice([-9, 0]).item())
        with engine(name, threads):
            plain = ops._convolution_input_gradient(grad, w, shape, *options)
            got = ops._gated_input_gradient(grad, w, shape, *options, other, rectified)
        want = ops._threshold_backward(plain if other is None else plain + other, rectified, 0)
        np.testing.assert_array_equal(to_numpy(got), to_numpy(want), err_msg=f"{shape} {w.shape} {options}")


def test_the_library_takes_a_large_batch_in_shares():
    with engine("onednn", 1):
        _check_convolution(np.random.default_rng(0), (6, 3, 64, 64), (40, 3, 3, 3), PLAIN, 3e-6)


@pytest.mark.parametrize("name", ["automatic", "direct", "onednn", "sliding"])
@pytest.mark.parametrize("threads", [1, 3])
def test_random_products_match_float64(name, threads):
    rng = np.random.default_rng(threads)
    for turn in range(80):
        rows, columns, depth = (int(rng.integers(1, rng.choice(tops))) for tops in ([6, 70], [6, 40, 400], [9, 2000]))
        batch, form = [(), (3,), (2, 2)][turn % 3], rng.choice(["linear", "matrix", "batch"])
        dtype, bound = ("float64", 1e-13) if turn % 7 == 0 else ("float32", 3e-6)
        x = rng.standard_normal((*batch, rows, depth)).astype(dtype)
        w = (rng.standard_normal((*(batch if form == "batch" else ()), depth, columns)) / np.sqrt(depth)).astype(dtype)
        sums = torch.from_numpy(x).double() @ torch.from_numpy(w).double()
        epilogue, transposes = _Epilogue(rng, sums, sums.dim() - 1, dtype), bool(form == "linear")
        x, w = to_framework(rushlight, x), to_framework(rushlight, w.T if transposes else w)
        with engine(name, threads):
            for packed in (None, ops._pack_factor(w, x.numel() // depth, transposes) if w.dim() == 2 else None):
                result = ops._fused_product(x, w, packed, transposes, *epilogue.arguments)
                epilogue.check(result, bound, (x.shape, w.shape, form, packed is not None))


@pytest.mark.parametrize("name", ["direct", "onednn", "winograd"])
@pytest.mark.parametrize("groups", [1, 32])
def test_nan_and_infinities_pass_every_activation_as_in_eager_mode(name, groups):
    rng = np.random.default_rng(0)
    x, w, addend = (rng.standard_normal(s) for s in ((1, 32, 9, 9), (32, 32 // groups, 3, 3), (1, 32, 9, 9)))
    x[0, 3, 0, 0], addend[0, :3, 8, 8] = np.nan, (np.nan, np.inf, -np.inf)
    x, w, addend = (to_framework(rushlight, array, "float32") for array in (x, w, addend))
    options = (*PLAIN[:3], groups)
    with engine(name, 2):
        before, packed = rushlight.conv2d(x, w, None, *options) + addend, ops._pack_filters(w, x.shape, *options)
        for (activation, *numbers), _ in ACTIVATIONS[1:]:
            got = to_numpy(ops._fused_convolution(x, w, packed, *options, None, None, addend, activation, *numbers))
            assert np.isnan(got[0, 0, 8, 8])
            want = to_numpy(getattr(ops, activation)(before, *numbers))
            np.testing.assert_allclose(got, want, atol=1e-4, err_msg=activation)


@pytest.mark.parametrize("packer", ["direct", "onednn", "winograd"])
def test_a_weight_that_was_packed_for_other_settings_is_not_used(packer):
    rng = np.random.default_rng(0)
    x, w = (rng.standard_normal(shape).astype("float32") for shape in ((2, 32, 12, 12), (32, 32, 3, 3)))
    want = F.conv2d(torch.from_numpy(x).double(), torch.from_numpy(w).double(), padding=1)
    x, w = to_framework(rushlight, x), to_framework(rushlight, w)
    with engine(packer, 1):
        packed = ops._pack_filters(w, x.shape, *PLAIN)
    assert packed.numel() > w.numel()
    for user in ("direct", "onednn", "winograd"):
        with engine(user, 3):
            for given in (packed, packed[:-1], rushlight.zeros_like(packed)):
                np.testing.assert_allclose(to_numpy(ops._fused_convolution(x, w, given, *PLAIN)), want, atol=1e-3)


def test_an_empty_sum_is_still_finished():
    x, w, shift = rushlight.ones(7, 0), rushlight.ones(6, 0), rushlight.arange(-3.0, 3)
    result = ops._fused_product(x, w, ops._pack_factor(w, 7, True), True, None, shift, None, "relu")
    assert result.tolist() == [[0, 0, 0, 0, 1, 2]] * 7


@pytest.mark.parametrize(
    ("epilogue", "message"),
    [
        ({"scale": rushlight.ones(3)}, "needs its scale of shape"),
        ({"shift": rushlight.ones(4, dtype=rushlight.float64)}, "needs its shift of shape"),
        ({"addend": rushlight.ones(4)}, "needs its addend of shape"),
        ({"activation": "sum"}, "'sum' is not an activation"),
        ({"activation": "hardtanh", "first": 0}, "takes 2 numbers"),
    ],
)
def test_an_epilogue_that_does_not_suit_is_refused(epilogue, message):
    with pytest.raises((RuntimeError, ValueError), match=message):
        ops._fused_product(rushlight.ones(2, 3), rushlight.ones(3, 4), None, False, **epilogue)
