import numpy as np
import pytest
import torch
from both import in_hidden_layout
from operator_cases import COMPLEX, WIDE_FLOATS, Data, case, check_cases, refusal
from oracle import engine, to_framework, to_numpy

import rushlight

F = rushlight.nn.functional
WEIGHT = {"low": -0.5, "high": 0.5}

test_conv2d = check_cases(
    case("conv2d", Data(2, 3, 7, 6), Data(4, 3, 3, 3, **WEIGHT), Data(4)),
    case("conv2d", Data(2, 4, 5, 5), Data(6, 4, 1, 1, **WEIGHT)),
    case("conv2d", Data(3, 5, 5), Data(2, 3, 2, 3, **WEIGHT), padding=(1, 2)),
    case("conv2d", Data(1, 4, 8, 9), Data(6, 2, 3, 2), Data(6), 2, 1, 2, 2, dtypes=WIDE_FLOATS),
    case("conv2d", Data(2, 4, 6, 6), Data(8, 1, 3, 3, **WEIGHT), groups=4, padding=1),
    case("conv2d", Data(2, 3, 5, 5), Data(4, 3, 3, 3), dtypes=("int64",)),
    case("conv2d", Data(1, 3, 4, 4), Data(2, 3, 3, 3), stride=2**20, padding=1, dtypes=WIDE_FLOATS, orders=1),
    case("conv2d", Data(0, 3, 5, 5), Data(4, 3, 3, 3), Data(4), orders=1),
    case("conv2d", Data(1, 2, 6, 6), Data(3, 2, 3, 3), padding="valid", dtypes=WIDE_FLOATS),
    case("conv2d", Data(1, 2, 6, 6), Data(3, 2, 3, 3), padding="same", dilation=2, dtypes=WIDE_FLOATS),
    case("conv2d", Data(1, 2, 6, 6), Data(3, 2, 2, 3), padding="same", dtypes=WIDE_FLOATS),
    case(
        lambda m, x, w: m.conv2d(x.contiguous(memory_format=m.channels_last), w),
        Data(2, 3, 5, 5),
        Data(4, 3, 3, 3),
        dtypes=WIDE_FLOATS,
    ),
    refusal("conv2d", Data(1, 3, 5, 5), Data(2, 4, 3, 3)),
    refusal("conv2d", Data(5, 5), Data(2, 1, 3, 3)),
    refusal("conv2d", Data(1, 3, 2, 2), Data(2, 3, 3, 3)),
    refusal("conv2d", Data(1, 3, 5, 5), Data(2, 3, 3, 3), Data(3)),
    refusal("conv2d", Data(1, 3, 5, 5), Data(2, 3, 3, 3, dtype="float64")),
    refusal("conv2d", Data(1, 4, 5, 5), Data(3, 2, 3, 3), groups=2),
    *(
        refusal("conv2d", Data(1, 3, 5, 5), Data(2, 3, 3, 3), **options)
        for options in (
            {"stride": 0},
            {"padding": -1},
            {"dilation": 0},
            {"groups": 0},
            {"stride": (1, 1, 1)},
            {"padding": "full"},
            {"padding": "same", "stride": 2},
        )
    ),
)

test_conv1d = check_cases(
    case("conv1d", Data(2, 4, 9), Data(6, 2, 3, **WEIGHT), Data(6), stride=2, padding=1, groups=2),
    case("conv1d", Data(4, 9), Data(3, 4, 4), padding="same", dtypes=WIDE_FLOATS),
    case(lambda m, x, w: m.conv1d(x.transpose(1, 2), w, groups=4), Data(2, 9, 4), Data(4, 1, 3, **WEIGHT)),
    case(lambda m, x, w: m.conv1d(x.permute(1, 2, 0), w), Data(9, 1, 4), Data(5, 4, 3), dtypes=WIDE_FLOATS),
    refusal("conv1d", Data(2, 4, 9), Data(6, 3, 3)),
)

VOLUMES = Data(2, 4, 5, 4, 6)

test_conv3d = check_cases(
    case("conv3d", VOLUMES, Data(3, 4, 3, 2, 3, **WEIGHT), Data(3), padding=1, tolerance=1e-5),
    case("conv3d", VOLUMES, Data(6, 2, 2, 3, 2), Data(6), (2, 1, 3), (3, 0, 1), (3, 1, 2), 2, dtypes=WIDE_FLOATS),
    case("conv3d", VOLUMES, Data(8, 1, 3, 3, 3, **WEIGHT), Data(8), padding=1, groups=4, dtypes=WIDE_FLOATS),
    case("conv3d", VOLUMES, Data(3, 4, 1, 3, 3, **WEIGHT), dtypes=WIDE_FLOATS),
    case("conv3d", VOLUMES, Data(3, 4, 3, 1, 1, **WEIGHT), stride=(2, 1, 1), dtypes=WIDE_FLOATS),
    case("conv3d", Data(2, 3, 4, 3), Data(3, 2, 2, 3, 2), Data(3), padding="same", dtypes=("float64", *COMPLEX)),
    case("conv3d", VOLUMES, Data(3, 4, 2, 2, 2), dtypes=("int64",)),
    case("conv3d", Data(0, 2, 3, 3, 3), Data(4, 2, 2, 2, 2), Data(4), orders=1),
    refusal("conv3d", VOLUMES, Data(3, 4, 6, 1, 1)),
    refusal("conv3d", VOLUMES, Data(3, 4, 2, 2)),
)

test_transposed = check_cases(
    case("conv_transpose1d", Data(2, 4, 5), Data(4, 3, 3, **WEIGHT), Data(6), 2, 1, 1, 2),
    case("conv_transpose1d", Data(4, 5), Data(4, 3, 2), output_padding=2, dilation=3, dtypes=WIDE_FLOATS),
    case("conv_transpose2d", Data(2, 3, 4, 5), Data(3, 2, 4, 4, **WEIGHT), Data(2), 2, 1),
    case("conv_transpose2d", Data(2, 4, 3, 3), Data(4, 1, 1, 2), None, 3, 0, (2, 1), 4, dtypes=WIDE_FLOATS),
    case("conv_transpose2d", Data(1, 2, 3, 3), Data(2, 3, 2, 2, **WEIGHT), Data(3), 2, dtypes=COMPLEX),
    case("conv_transpose2d", Data(1, 2, 3, 3), Data(2, 3, 2, 2), Data(3), 2, dtypes=("int64",)),
    case("conv_transpose2d", Data(2, 5, 1, 1), Data(5, 3, 4, 3, **WEIGHT), Data(3), (1, 2)),
    case("conv_transpose2d", Data(0, 2, 3, 3), Data(2, 3, 2, 2), Data(3), orders=1),
    case("conv_transpose3d", VOLUMES, Data(4, 2, 3, 2, 2, **WEIGHT), Data(2), 2, 1, (1, 0, 1), dtypes=WIDE_FLOATS),
    refusal("conv_transpose2d", Data(1, 2, 3, 3), Data(3, 2, 2, 2)),
    refusal("conv_transpose2d", Data(1, 2, 3, 3), Data(2, 3, 2, 2), Data(2)),
    *(
        refusal("conv_transpose2d", Data(1, 2, 3, 3), Data(2, 3, 2, 2), **options)
        for options in ({"output_padding": 1}, {"output_padding": -1}, {"padding": 3}, {"stride": 0}, {"groups": 3})
    ),
)

test_general_forms = check_cases(
    case("convolution", Data(2, 4, 7), Data(6, 2, 3, **WEIGHT), Data(6), [2], [1], [1], False, [0], 2),
    case("convolution", Data(2, 4, 3, 3), Data(4, 2, 3, 2, **WEIGHT), None, [2], [1], [1], True, [1, 0], 1),
    case(
        lambda m, *args: m.conv_tbc(*(x.contiguous() for x in args), 1),
        Data(6, 2, 3),
        Data(3, 3, 4),
        Data(4),
        dtypes=WIDE_FLOATS,
    ),
    refusal("convolution", Data(4, 7), Data(6, 4, 3), None, [1], [0], [1], False, [0], 1),
)


def _errors(rng, shape, filters, options, name="conv2d"):
    """The worst error of the output and of each gradient against float64, as a share of its largest value."""
    outputs = filters[1] * options["groups"] if "transpose" in name else filters[0]
    arrays = [rng.standard_normal(size).astype(np.float32) for size in (shape, filters, outputs)]
    found = []
    for framework, dtype in ((rushlight, "float32"), (torch, "float64")):
        leaves = [to_framework(framework, array, dtype).requires_grad_() for array in arrays]
        output = getattr(framework, name)(*leaves, **options)
        seed = np.random.default_rng(0).standard_normal(tuple(output.shape)).astype(np.float32)
        grads = framework.autograd.grad(output, leaves, to_framework(framework, seed, dtype))
        found.append([to_numpy(tensor) for tensor in (output, *grads)])
    return [np.abs(got - want).max() / max(np.abs(want).max(), 1) for got, want in zip(*found, strict=True)]


@pytest.mark.parametrize("name", ["automatic", "direct", "onednn", "sliding"])
@pytest.mark.parametrize("threads", [1, 3])
def test_random_options_match_float64(name, threads):
    rng = np.random.default_rng(threads)

    def pair(low, high):
        return tuple(int(value) for value in rng.integers(low, high + 1, 2))

    for _ in range(60):
        groups, (inputs, outputs) = int(rng.choice([1, 1, 2, 13])), pair(1, rng.choice([2, 20, 70]))
        kernel, options = pair(1, 4), {"stride": pair(1, 3), "padding": pair(0, 3), "dilation": pair(1, 2)}
        sides = [(k - 1) * d + int(rng.integers(1, 10)) for k, d in zip(kernel, options["dilation"], strict=True)]
        shape, filters = (int(rng.integers(1, 4)), groups * inputs, *sides), (groups * outputs, inputs, *kernel)
        with engine(name, threads):
            errors = _errors(rng, shape, filters, {**options, "groups": groups})
        assert max(errors) < 3e-6, (shape, filters, options)


@pytest.mark.parametrize("name", ["automatic", "direct", "onednn", "sliding"])
@pytest.mark.parametrize("function", ["conv3d", "conv_transpose1d", "conv_transpose2d", "conv_transpose3d"])
def test_random_volumes_and_transposes_match_float64(name, function):
    rng = np.random.default_rng(0)
    dims = int(function[-2])
    for threads in (1, 3) * 12:
        groups, (inputs, outputs) = int(rng.choice([1, 1, 2, 5])), rng.integers(1, rng.choice([2, 6, 20]), 2).tolist()
        kernel, stride, dilation = (rng.integers(1, high, dims) for high in (4, 4, 3))
        padding = rng.integers(0, 3, dims)
        options = {"stride": stride, "padding": padding, "dilation": dilation}
        if function == "conv3d":
            sides, filters = (kernel - 1) * dilation + rng.integers(1, 6, dims), (groups * outputs, inputs)
        else:
            options["output_padding"] = rng.integers(0, np.maximum(stride, dilation))
            sides, filters = 2 * padding // stride + rng.integers(2, 5, dims), (groups * inputs, outputs)
        options = {key: value.tolist() for key, value in options.items()} | {"groups": groups}
        shape, filters = (2, groups * inputs, *sides), (*filters, *kernel)
        with engine(name, threads):
            assert max(_errors(rng, shape, filters, options, function)) < 3e-6, (shape, filters, options)


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_random_layers_with_narrow_groups_match_float64(threads):
    rng = np.random.default_rng(threads)
    for _ in range(80):
        inputs, outputs = rng.choice([(1, 1), (1, 1), (1, 1), (2, 2), (4, 4), (8, 8), (16, 16), (3, 24), (1, 2)])
        groups = int(rng.integers(1, 80 // outputs + 1))
        kernel, stride, dilation = (rng.choice(values, 2) for values in (range(1, 10), [1, 1, 2, 3], [1, 1, 1, 2, 3]))
        reach = (kernel - 1) * dilation
        padding = rng.integers(0, reach + 2)
        sides = np.maximum(reach - 2 * padding, 0) + rng.integers(1, [6, 50])
        options = {"stride": stride.tolist(), "padding": padding.tolist(), "dilation": dilation.tolist()}
        shape, filters = (rng.integers(1, 4), groups * inputs, *sides), (groups * outputs, inputs, *kernel)
        with engine("sliding", threads):
            assert max(_errors(rng, shape, filters, options | {"groups": groups})) < 3e-6, (shape, filters, options)


LARGE_NARROW_LAYERS = [
    ((1, 20, 1, 30001), (20, 1, 1, 31), {"padding": (0, 15), "groups": 20}),
    ((2, 20, 30001, 1), (20, 1, 4, 1), {"stride": 3, "dilation": 2, "groups": 20}),
    ((1, 150, 5, 1000), (150, 1, 3, 3), {"stride": 2, "padding": 1, "groups": 150}),
    ((9, 300, 13, 13), (300, 1, 7, 7), {"padding": 3, "groups": 300}),
    ((3, 36, 50, 50), (36, 4, 3, 3), {"padding": 1, "groups": 9}),
]


@pytest.mark.parametrize(("shape", "filters", "options"), LARGE_NARROW_LAYERS)
def test_large_layers_with_narrow_groups_have_the_same_bits_on_any_threads(shape, filters, options):
    rng = np.random.default_rng(0)
    leaves = [
        to_framework(rushlight, rng.standard_normal(size), "float32").requires_grad_() for size in (shape, filters)
    ]

    def results(threads):
        with engine("sliding", threads):
            output = F.conv2d(*leaves, **options)
            return [output, *rushlight.autograd.grad(output, leaves, output)]

    assert all(map(rushlight.equal, results(1), results(7)))
    with engine("sliding", 3):
        assert max(_errors(rng, shape, filters, options)) < 3e-6


@pytest.mark.parametrize("group", [1, 2, 4, 8])
def test_a_nan_reaches_only_its_own_group_and_windows(group):
    x = np.ones((2, 3 * group, 6, 11), np.float32)
    x[1, 0, 3, 4] = x[0, -1, 5, 10] = np.nan
    w = np.ones((3 * group, group, 3, 3), np.float32)
    with engine("sliding", 1):
        got = F.conv2d(rushlight.from_numpy(x), rushlight.from_numpy(w), padding=1, groups=3)
    want = torch.conv2d(torch.from_numpy(x).double(), torch.from_numpy(w).double(), padding=1, groups=3)
    np.testing.assert_array_equal(got.numpy(), want)


def test_a_volume_too_large_to_stack_at_once():
    assert max(_errors(np.random.default_rng(0), (3, 4, 15, 96, 96), (1, 4, 3, 1, 2), {"padding": 1}, "conv3d")) < 1e-5


@pytest.mark.parametrize("channels", [1, 3, 7, 12, 16])
def test_strided_pointwise_layers_with_few_channels_leave_the_heap_intact(channels):
    rng = np.random.default_rng(channels)
    for outputs in (1, 8, 16, 20) * 5:
        assert max(_errors(rng, (5, channels, 12, 16), (outputs, channels, 1, 1), {"stride": 2})) < 3e-6


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_winograd_stays_within_its_error_bound(threads):
    rng = np.random.default_rng(threads)
    for _ in range(14):
        inputs, outputs = (16 * int(rng.choice([1, 2, 3, 5, 10])) for _ in range(2))
        shape = (int(rng.integers(1, 5)), inputs, int(rng.integers(3, 34)), int(rng.integers(3, 34)))
        padding = (int(rng.integers(0, 4)), int(rng.integers(0, 4)))
        with engine("winograd", threads):
            errors = _errors(rng, shape, (outputs, inputs, 3, 3), {"padding": padding})
        assert max(errors) < 1e-5, (shape, outputs, padding)


@pytest.mark.parametrize(
    ("shape", "outputs"), [((2, 528, 37, 61), 32), ((1, 48, 9, 14), 80), ((1, 16, 3, 5), 16), ((5, 208, 40, 50), 96)]
)
def test_winograd_with_more_threads_than_blocks_of_channels(shape, outputs):
    rng = np.random.default_rng(outputs)
    x, w = (rng.standard_normal(size).astype(np.float32) for size in (shape, (outputs, shape[1], 3, 3)))
    want = torch.conv2d(torch.from_numpy(x).double(), torch.from_numpy(w).double(), padding=1).numpy()
    found = []
    for threads in (1, 2, 7):
        with engine("winograd", threads):
            found.append(F.conv2d(rushlight.from_numpy(x), rushlight.from_numpy(w), padding=1).numpy())
        np.testing.assert_array_equal(found[-1], found[0])
    np.testing.assert_allclose(found[0], want, rtol=0, atol=1e-5 * np.abs(want).max())


@pytest.mark.parametrize("value", [np.inf, np.nan])
@pytest.mark.parametrize(("channels", "groups", "stride"), [(8, 8, 1), (12, 3, 2), (3, 1, 1)])
def test_a_pixel_that_is_not_finite_reaches_only_the_taps_that_see_it(value, channels, groups, stride):
    rng = np.random.default_rng(0)
    x, w = rng.standard_normal((2, channels, 7, 13)), rng.standard_normal((channels, channels // groups, 3, 5))
    x[1, 1, 2, -1] = value
    found = []
    for framework, dtype in ((rushlight, "float32"), (torch, "float64")):
        weight = to_framework(framework, w, dtype).requires_grad_()
        with engine("sliding", 2):
            framework.conv2d(to_framework(framework, x, dtype), weight, stride=stride, groups=groups).sum().backward()
        found.append(to_numpy(weight.grad))
    np.testing.assert_allclose(*found, atol=1e-4)


def test_without_winograd_small_integers_convolve_exactly():
    rng = np.random.default_rng(0)
    x, w = (rng.integers(-3, 4, size).astype(np.float32) for size in ((2, 64, 20, 20), (64, 64, 3, 3)))
    rushlight.backends.cpu.allow_winograd = False
    try:
        got = F.conv2d(rushlight.from_numpy(x), rushlight.from_numpy(w))
    finally:
        rushlight.backends.cpu.allow_winograd = True
    np.testing.assert_array_equal(got.numpy(), torch.conv2d(torch.from_numpy(x).double(), torch.from_numpy(w).double()))


def test_a_result_hides_its_layout_until_it_is_flattened():
    rng = np.random.default_rng(0)
    x, w = rng.standard_normal((2, 3, 7, 6)), rng.standard_normal((8, 3, 3, 3))
    want = torch.conv2d(torch.from_numpy(x), torch.from_numpy(w)).numpy()
    out = F.conv2d(rushlight.from_numpy(x), rushlight.from_numpy(w))
    part = out.narrow(1, 2, 4).permute(0, 2, 3, 1) * 2
    assert out.is_contiguous()
    assert rushlight._C._has_hidden_layout(out)
    np.testing.assert_allclose((out.view(2, -1) + 0).numpy(), want.reshape(2, -1))
    assert not rushlight._C._has_hidden_layout(out)
    np.testing.assert_allclose(part.numpy(), want[:, 2:6].transpose(0, 2, 3, 1) * 2)


def _like_a_weight(m, x):
    return in_hidden_layout(x) if m is rushlight else torch.empty(x.shape, dtype=x.dtype).copy_(x)


test_allocation_of_weights = check_cases(case(_like_a_weight, Data(4, 3, 2, 2)))
