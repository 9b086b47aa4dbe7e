"""Single nodes with seeded random attributes, shapes and opsets, against ONNX Runtime."""

import random

import numpy as np
import pytest
from onnx_graphs import assert_same, one_node, run_runtime

from rushlight.onnx import backend

DRAWS = 60
MAKERS = []


class Draw(random.Random):
    def floats(self, *shape):
        return np.random.default_rng(self.getrandbits(32)).standard_normal(shape).astype(np.float32)

    def array(self, low, high, shape, dtype=np.int64):
        return np.random.default_rng(self.getrandbits(32)).integers(low, high, shape, dtype, endpoint=True)

    def ints(self, low, high, count):
        return [self.randint(low, high) for _ in range(count)]

    def one(self, *choices):
        return self.choice(choices)

    def axes(self, rank, may_be_negative=True, least=1):
        chosen = self.sample(range(rank), self.randint(least, rank))
        return [axis - rank * (may_be_negative and self.one(0, 1)) for axis in chosen]


def maker(function):
    MAKERS.append(function)
    return function


def int64(values):
    return np.array(values, np.int64)


@maker
def resize(draw):
    opset, mode = draw.one(11, 13, 18, 19), draw.one("nearest", "nearest", "linear", "cubic")
    x = draw.floats(1, 2, *draw.ints(1, 9, 2))
    transforms = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_crop_and_resize"]
    transform = draw.choice(transforms + ["half_pixel_symmetric"] * (opset >= 19))
    options = {"mode": mode, "coordinate_transformation_mode": transform}
    if mode == "nearest":
        options["nearest_mode"] = draw.one("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    elif mode == "cubic":
        options |= {"cubic_coeff_a": draw.one(-0.75, -0.5), "exclude_outside": draw.one(0, 0, 1)}
    roi = np.zeros(0, np.float32)
    if transform == "tf_crop_and_resize":
        roi = np.float32([0, 0, draw.one(-0.3, 0.1), 0.2, 1, 1, 0.9, draw.one(0.7, 1.3)])
        options["extrapolation_value"] = 7.0
    elif opset >= 18 and mode != "nearest" and transform == "half_pixel":
        options["antialias"] = draw.one(0, 1)
    if transform != "tf_crop_and_resize" and draw.one(0, 1):
        scales = [draw.one(2, 3, 1.5, 2.3, *[0.5, 0.7] * (size > 2)) for size in x.shape[2:]]
        return one_node("Resize", [x, roi, np.float32([1, 1, *scales])], opset, **options)
    sizes = [size + draw.one(1, 2, 5, size, *[-1, -2] * (size > 2)) for size in x.shape[2:]]
    return one_node("Resize", [x, roi, None, int64([1, 2, *sizes])], max(opset, 13), **options)


@maker
def old_resize(draw):
    x, mode, opset = draw.floats(2, 2, *draw.ints(3, 7, 2)), draw.one("nearest", "linear"), draw.one(7, 9, 10)
    scales = [1.0, 1.0, *(draw.one(1.0, 2.0, 1.5, 2.7, *[0.5, 0.6] * (opset == 10)) for _ in range(2))]
    if opset == 7:
        return one_node("Upsample", [x], opset, mode=mode, scales=scales)
    return one_node("Upsample" if opset == 9 else "Resize", [x, np.float32(scales)], opset, mode=mode)


@maker
def pad(draw):
    x, opset = draw.floats(*draw.ints(4, 6, draw.randint(1, 4))), draw.one(7, 11, 18, 19)
    mode = draw.one("constant", "reflect", "edge", *["wrap"] * (opset >= 19))
    axes = draw.axes(x.ndim) if opset >= 18 and draw.one(0, 1) else None
    pads = draw.ints(-1 if mode in ("constant", "edge") else 0, 3, 2 * len(axes or x.shape))
    if opset == 7:
        return one_node("Pad", [x], opset, mode=mode, pads=pads, value=1.5)
    return one_node("Pad", [x, int64(pads), np.float32(1.5), axes and int64(axes)], opset, mode=mode)


def window_options(draw, dims, dilates):
    kernel = draw.ints(1, 4, dims)
    options = {"kernel_shape": kernel, "strides": draw.ints(1, 3, dims)}
    if draw.one(0, 0, 1):
        # The runtime mishandles automatic padding with dilation, or with a stride that skips elements.
        strides = [draw.randint(1, size) for size in kernel]
        return options | {"auto_pad": draw.one("VALID", "SAME_UPPER", "SAME_LOWER"), "strides": strides}
    before = [draw.randrange(size) for size in kernel]
    options["pads"] = before + draw.one(before, [draw.randrange(size) for size in kernel])
    return options | {"dilations": draw.ints(1, 2, dims) if dilates and draw.one(0, 1) else None}


@maker
def pool(draw):
    op, opset, dims = draw.one("MaxPool", "AveragePool", "LpPool"), draw.one(8, 11, 19, 22), draw.randint(1, 3)
    options = window_options(draw, dims, opset >= (10 if op == "MaxPool" else 19))
    if opset >= (18 if op == "LpPool" else 10) and "auto_pad" not in options:
        options["ceil_mode"] = draw.one(0, 1)
    name, choices = {
        "MaxPool": ("storage_order", (0, 1)),
        "AveragePool": ("count_include_pad", (0, 1)),
        "LpPool": ("p", (1, 2, 3)),
    }[op]
    if op == "AveragePool" and options.get("dilations") and options.get("ceil_mode"):
        choices = (0,)
    outputs = draw.one(1, 2) if op == "MaxPool" else 1
    return one_node(
        op, [draw.floats(2, 2, *draw.ints(7, 10, dims))], opset, outputs, **options, **{name: draw.choice(choices)}
    )


@maker
def convolution(draw):
    dims, groups = draw.randint(1, 3), draw.one(1, 2)
    options = window_options(draw, dims, True)
    inputs = [draw.floats(2, 2 * groups, *draw.ints(7, 9, dims)), draw.floats(3 * groups, 2, *options["kernel_shape"])]
    return one_node(
        "Conv", [*inputs, draw.one(None, draw.floats(3 * groups))], draw.one(7, 11, 22), group=groups, **options
    )


@maker
def transposed_convolution(draw):
    dims, groups = draw.randint(1, 3), draw.one(1, 2)
    options = window_options(draw, dims, True)
    x, kernel, strides = draw.floats(2, 2 * groups, *draw.ints(4, 6, dims)), options["kernel_shape"], options["strides"]
    if draw.one(0, 0, 1):
        whole = [(size - 1) * stride + width for size, stride, width in zip(x.shape[2:], strides, kernel, strict=True)]
        options = {"strides": strides, "auto_pad": draw.one(None, "SAME_UPPER", "SAME_LOWER")}
        options["output_shape"] = [size - draw.randint(0, 3) for size in whole]
    elif "pads" in options:
        options["output_padding"] = [draw.randrange(stride) for stride in strides]
    inputs = [x, draw.floats(2 * groups, 3, *kernel), draw.one(None, draw.floats(3 * groups))]
    return one_node("ConvTranspose", inputs, draw.one(11, 22), group=groups, **options)


@maker
def slices(draw):
    x, opset = draw.floats(*draw.ints(1, 6, draw.randint(1, 4))), draw.one(9, 10, 13)
    axes = draw.axes(x.ndim, opset > 10)
    steps = [1 if opset == 9 else draw.one(1, 1, 2, 3, -1, -2, 2**40, -(2**40)) for _ in axes]
    starts = draw.ints(-7, 7, len(axes))
    ends = [draw.one(draw.randint(-7, 7), 2**63 - 1 if step > 0 else -(2**63)) for step in steps]
    if opset == 9:
        return one_node("Slice", [x], opset, starts=starts, ends=ends, axes=axes)
    return one_node("Slice", [x, *map(int64, (starts, ends, axes, steps))], opset)


@maker
def recurrent(draw):
    op, gates, usual = draw.one(("RNN", 1, 1), ("GRU", 3, 2), ("LSTM", 4, 3))
    direction = draw.one("forward", "reverse", "bidirectional")
    count, (steps, batch, features, size) = 1 + (direction == "bidirectional"), draw.ints(1, 4, 4)
    maybe = lambda *shape: draw.one(None, draw.floats(*shape))
    inputs = [draw.floats(steps, batch, features), *(draw.floats(count, gates * size, n) / 2 for n in (features, size))]
    inputs += [
        maybe(count, 2 * gates * size),
        draw.one(None, draw.array(0, steps, batch, np.int32)),
        maybe(count, batch, size),
    ]
    options = {"direction": direction, "hidden_size": size, "clip": draw.one(None, None, None, 0.7)}
    if draw.one(0, 0, 1):
        options["activations"] = [draw.one("Relu", "Tanh", "Sigmoid", "Softsign") for _ in range(count * usual)]
    if op == "GRU":
        options["linear_before_reset"] = draw.one(0, 1)
    if op == "LSTM":
        inputs += [maybe(count, batch, size), draw.one(None, maybe(count, 3 * size))]
        options["input_forget"] = draw.one(0, 0, 0, 1)
    return one_node(op, inputs, draw.one(7, 14, 22), 2 + (op == "LSTM"), **options)


@maker
def softmax(draw):
    x = draw.floats(*draw.ints(1, 4, draw.randint(2, 4)))
    axis = draw.one(None, draw.randrange(-x.ndim, x.ndim))
    return one_node(draw.one("Softmax", "LogSoftmax", "Hardmax"), [x], draw.one(11, 12, 13), axis=axis)


@maker
def reduction(draw):
    op = "Reduce" + draw.one("Sum", "Mean", "Prod", "Max", "Min", "L1", "L2", "SumSquare", "LogSum", "LogSumExp")
    shape, opset = draw.ints(1, 3, draw.randint(1, 3)), draw.one(7, 11, 13, 18)
    x = abs(draw.floats(*shape)) if "Log" in op else draw.one(draw.floats(*shape), draw.array(-2, 2, shape, np.int32))
    axes, keeps = draw.one(None, draw.axes(x.ndim, opset >= 11)), draw.one(None, 0, 1)
    if opset < (13 if op == "ReduceSum" else 18):
        return one_node(op, [x], opset, axes=axes, keepdims=keeps)
    return one_node(op, [x, axes and int64(axes)], opset, keepdims=keeps, noop_with_empty_axes=draw.one(0, 1))


@maker
def ranking(draw):
    """With many ties."""
    x = draw.array(0, 2, draw.ints(1, 40, 2)).astype(draw.one(np.float32, np.int32))
    axis = draw.one(0, 1, -1)
    if draw.one(0, 1):
        return one_node("TopK", [x, int64([draw.randint(1, x.shape[axis])])], 11, 2, axis=axis, largest=draw.one(0, 1))
    options = {"axis": axis, "keepdims": draw.one(0, 1), "select_last_index": draw.one(0, 1)}
    return one_node(draw.one("ArgMax", "ArgMin"), [x], 13, **options)


@maker
def integer_arithmetic(draw):
    dtype = draw.one(np.int8, np.uint8, np.int16, np.int32, np.int64, np.uint32, np.uint64)
    limits = np.iinfo(dtype)
    a, b = draw.array(limits.min + 1, limits.max, (3, 4), dtype), draw.array(max(limits.min, -9), 9, 4, dtype)
    b[b == 0] = limits.max
    op = draw.one("Div", "Div", "Mod", "Mod", "Add", "Sub", "Mul", "Less")
    # The runtime's truncating remainder goes through float64.
    truncates = op == "Mod" and limits.bits < 64 and draw.one(0, 1)
    return one_node(op, [a, b], 14, fmod=1 if truncates else None)


@maker
def gather_and_scatter(draw):
    x = draw.floats(*draw.ints(2, 4, draw.randint(1, 3)))
    axis, depth = draw.randrange(-x.ndim, x.ndim), draw.randint(1, x.ndim)
    op, size = draw.one("Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND"), x.shape[axis]
    reduction = draw.one("add", "mul", "max", "min")
    if op.endswith("ND"):
        indices = draw.array(-2, 1, (*draw.ints(1, 3, draw.randint(0, 2)), depth))
        if op == "GatherND":
            return one_node(op, [x, indices], 13)
        return one_node(op, [x, indices, draw.floats(*indices.shape[:-1], *x.shape[depth:])], 18, reduction=reduction)
    shape = draw.ints(1, 2, draw.randint(0, 2) if op == "Gather" else x.ndim)
    indices = draw.array(-size, size - 1, shape, draw.one(np.int32, np.int64))
    if op == "ScatterElements":
        return one_node(op, [x, indices, draw.floats(*shape)], 18, axis=axis, reduction=reduction)
    return one_node(op, [x, indices], 13, axis=axis)


@maker
def quantized(draw):
    byte = lambda *shape: draw.array(0, 255, shape, np.uint8)
    scale = lambda *shape: np.asarray(abs(draw.floats(*shape)) / 50 + np.float32(0.01))
    op = draw.one(
        "QuantizeLinear",
        "DequantizeLinear",
        "DynamicQuantizeLinear",
        "MatMulInteger",
        "ConvInteger",
        "QLinearMatMul",
        "QLinearConv",
    )
    each = draw.one((), (4,))
    if op == "DynamicQuantizeLinear":
        return one_node(op, [draw.floats(3, 5) * draw.one(0, 1, 1) + draw.one(0, 5, -5)], 11, 3)
    if op.endswith("Linear"):
        x = draw.floats(3, 4, 2) if op == "QuantizeLinear" else byte(3, 4, 2)
        return one_node(op, [x, scale(*each), byte(*each)], 13, axis=draw.one(1, -2))
    if "MatMul" in op:
        inner = draw.one(5, 2000)
        a, b, options = byte(2, 3, inner), byte(inner, 4), {}
    else:
        options = window_options(draw, 2, True)
        a, b = byte(2, 3, 8, 9), byte(4, 3, *options["kernel_shape"])
    if op.endswith("Integer"):
        return one_node(op, [a, b, byte(), byte(*each * (op == "MatMulInteger"))], 10, **options)
    inputs = [a, scale(), byte(), b, scale(*each), np.full(each, byte()), scale() * 100, byte()]
    return one_node(op, inputs + [draw.array(-999, 999, 4, np.int32)] * ("Conv" in op), 10, **options)


@maker
def normalization(draw):
    x, op = (
        draw.floats(2, 6, 3, 4),
        draw.one("BatchNormalization", "InstanceNormalization", "LayerNormalization", "LRN"),
    )
    if op == "LRN":
        return one_node(op, [x], 13, size=draw.one(1, 3, 5, 9), alpha=0.3, beta=0.6, bias=1.5)
    if op == "LayerNormalization":
        axis = draw.randint(-4, 3)
        return one_node(
            op, [x, draw.floats(*x.shape[axis:]), draw.one(None, draw.floats(*x.shape[axis:]))], 17, 3, axis=axis
        )
    if op == "InstanceNormalization":
        return one_node(op, [x, draw.floats(6), draw.floats(6)], 7, epsilon=0.1)
    opset = draw.one(7, 9, 15)
    spatial = draw.one(0, 1) if opset == 7 else None
    factors = [abs(draw.floats(*x.shape[1 : 4 if spatial == 0 else 2])) for _ in range(4)]
    trains = draw.one(0, 1) if opset == 15 else None
    return one_node(op, [x, *factors], opset, 3 if trains else 1, spatial=spatial, training_mode=trains, momentum=0.8)


@maker
def boxes(draw):
    if draw.one(0, 1):
        settings = [
            int64([draw.one(0, 2, 5, 2**62)]),
            np.float32([draw.one(0, 0.1, 0.5)]),
            draw.one(None, np.float32([0.3])),
        ]
        inputs = [abs(draw.floats(2, 60, 4)), draw.floats(2, 3, 60).round(1), *settings]
        return one_node("NonMaxSuppression", inputs, 11, center_point_box=draw.one(0, 1))
    corners = abs(draw.floats(5, 2)) * 3
    inputs = [draw.floats(2, 3, 8, 9), np.hstack([corners, corners + abs(draw.floats(5, 2)) * 4]), draw.array(0, 1, 5)]
    transform = draw.one(None, "half_pixel", "output_half_pixel")
    options = {
        "output_height": 2,
        "output_width": 3,
        "sampling_ratio": draw.one(0, 2),
        "spatial_scale": draw.one(0.5, 1.0),
    }
    return one_node("RoiAlign", inputs, 16 if transform else 10, coordinate_transformation_mode=transform, **options)


@maker
def grid_sample(draw):
    dims = draw.one(2, 3)
    options = {"mode": draw.one("linear", "nearest", *["cubic"] * (dims == 2)), "align_corners": draw.one(0, 1)}
    inputs = [draw.floats(2, 2, *draw.ints(2, 5, dims)), draw.floats(2, *draw.ints(1, 4, dims), dims)]
    return one_node("GridSample", inputs, 20, padding_mode=draw.one("zeros", "border", "reflection"), **options)


@pytest.mark.parametrize("make", MAKERS, ids=lambda make: make.__name__)
def test_against_the_runtime(make):
    for seed in range(DRAWS):
        model, feed = make(Draw(seed))
        note = f"seed {seed}, opset {model.opset_import[0].version}: {model.graph.node[0]}"
        assert_same(backend.run_model(model, feed), run_runtime(model, feed), atol=2e-5, note=note)
