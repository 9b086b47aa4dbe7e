"""Exported models pass ONNX's checker, and give the same results in ONNX Runtime at other sizes."""

import inspect
import io
import math

import numpy as np
import onnx
import pytest
from exported_models import Exported, open_session

import rushlight as rl
from rushlight import nn
from rushlight._bench.gpt_model import GPT
from rushlight.nn import functional as F
from rushlight.onnx._exporting import writing
from rushlight.vision import models, ops

BATCH_AND_TIME = {0: "batch", 1: "time"}


@pytest.fixture(autouse=True)
def seeded():
    rl.manual_seed(0)


def shape_of(port):
    return [dim.dim_param or dim.dim_value for dim in port.type.tensor_type.shape.dim]


def test_resnet50():
    model = models.resnet50()
    # So that the statistics are not the initial ones.
    with rl.no_grad():
        model(rl.randn(2, 3, 64, 64))
    axes = {"images": {0: "batch", 2: "height", 3: "width"}}
    exported = Exported(
        model, rl.randn(1, 3, 64, 64), input_names=["images"], output_names=["logits"], dynamic_axes=axes
    )
    assert model.training and shape_of(exported.proto.graph.output[0]) == ["batch", 1000]
    assert exported.operators.count("Conv") == 53 and len(exported.operators) < 190
    model.eval()
    exported.check(rl.randn(1, 3, 64, 64))
    exported.check(rl.randn(3, 3, 45, 80))


@pytest.mark.parametrize("opset", [11, 14, 17, 20, 23])
def test_gpt(opset):
    model = GPT(50, 16, 32, 4, 2)
    exported = Exported(model, rl.randint(50, (1, 16)), dynamic_axes={"tokens": BATCH_AND_TIME}, opset_version=opset)
    assert exported.proto.opset_import[0].version == opset
    for shape in [(1, 16), (3, 7), (2, 1)]:
        exported.check(rl.randint(50, shape))


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("LSTM", {}),
        ("LSTM", {"num_layers": 2, "bidirectional": True, "batch_first": True, "dropout": 0.5}),
        ("GRU", {"num_layers": 3, "bias": False}),
        ("GRU", {"bidirectional": True, "batch_first": True}),
        ("RNN", {"num_layers": 2}),
        ("RNN", {"nonlinearity": "relu", "bidirectional": True}),
    ],
)
@pytest.mark.parametrize("folds", [True, False])
def test_recurrent_layers(kind, options, folds):
    model = getattr(nn, kind)(4, 6, **options).eval()
    exported = Exported(model, rl.randn(1, 5, 4), dynamic_axes={"input": [0, 1]}, do_constant_folding=folds)
    assert exported.operators.count(kind) == model.num_layers
    for shape in [(1, 5, 4), (9, 3, 4), (3, 1, 4)]:
        exported.check(rl.randn(shape))


def test_a_given_state_a_lone_sequence_and_a_projection():
    model, state = nn.LSTM(4, 6, 2), lambda batch: (rl.randn(2, batch, 6), rl.randn(2, batch, 6))
    shapes = ({0: "time", 1: "batch"}, ({1: "batch"}, {1: "batch"}))
    exported = Exported(model, (rl.randn(3, 2, 4), state(2)), dynamic_shapes=shapes)
    assert [port.name for port in exported.proto.graph.input] == ["input", "hx_0", "hx_1"]
    exported.check(rl.randn(7, 5, 4), state(5))
    Exported(model, rl.randn(3, 4), dynamic_shapes={"input": {0: "time"}}).check(rl.randn(8, 4))
    Exported(nn.LSTM(4, 6, proj_size=2), rl.randn(3, 2, 4), dynamic_axes={"input": [1]}).check(rl.randn(3, 5, 4))


@pytest.mark.parametrize("mode", ["bilinear", "bicubic", "nearest", "nearest-exact"])
def test_a_scale_factor_that_keeps_one_size(mode):
    x = rl.randn(1, 2, 6, 6)
    Exported(lambda x: F.interpolate(x, scale_factor=(1.15, 2), mode=mode), x).check(x)


def write_to_slices(x):
    y = x.new_zeros(x.size(0), x.size(1) + 2, 4)
    inner = y[:, 1:-1]
    y[:, 2:] = x
    y[:, ::2, 1].mul_(3)
    y.transpose(1, 2)[:, 0] += 1
    y[y > 1] = 0.5
    return y, inner.relu_()


def attend(x):
    heads = x.view(len(x), -1, 2, 2).transpose(1, 2)
    # Some queries see no key.
    mask = (x[:, None, :, :1] > 0) & (x[:, None, None, :, 1] > -1)
    return F.scaled_dot_product_attention(heads, heads[:, :1], heads[:, 1:], mask, enable_gqa=True)


def keep_boxes(x):
    corners = x.flatten(0, 1)
    boxes = rl.cat([corners[:, :2], corners[:, :2] + corners[:, 2:].abs() + 1], 1)
    return boxes[ops.nms(boxes, corners.sum(1), 0.3)], ops.batched_nms(
        boxes, corners.sum(1), (corners[:, 0] > 0).long(), 0.3
    )


SEQUENCES = [
    write_to_slices,
    attend,
    keep_boxes,
    lambda x: (x[:, 1:], x[:, -2:, None, ::2], x[-1, :-1], x[:, x.size(1) // 2 :]),
    lambda x: x[rl.arange(len(x)), x.sum(2).argmax(1)],
    lambda x: x[x > 0].sum() / len(x[x[..., 0] < 3]),
    lambda x: x.softmax(1) / math.sqrt(x.size(1)) + x.var(1, keepdim=True) + x.mean(0),
    lambda x: (x @ x.mT).triu(1).diagonal(1, 1, 2),
    lambda x: rl.einsum("bif,bjf->bij", x, x.flip(1).roll(2, 1).roll(-50)),
    lambda x: x.repeat_interleave(2, 1).unfold(1, 3, 2),
    lambda x: (*x.chunk(2, 2), *x.sort(1), x.cumsum(1), x.repeat(1, len(x), 1)),
    lambda x: F.pad(x.mT, (1, 2), "reflect") + F.pad(x.mT, (2, 1), "circular"),
    lambda x: x + rl.linspace(0, 1, x.size(1))[:, None] + rl.eye(x.size(1), 4) + rl.tensor(len(x)),
    lambda x: (rl.cdist(x, x), rl.cdist(x, x[0], 1.5)),
    lambda x: F.cross_entropy(x.mT, x.argmin(2), ignore_index=1, label_smoothing=0.1),
    lambda x: F.embedding_bag(x.argmax(2), rl.arange(12.0).view(4, 3), padding_idx=1),
]


@pytest.mark.parametrize("function", SEQUENCES, ids=lambda function: f"line{function.__code__.co_firstlineno}")
def test_sequences(function):
    exported = Exported(function, rl.randn(1, 6, 4), dynamic_axes={"x": BATCH_AND_TIME})
    for shape in [(1, 6, 4), (3, 11, 4), (2, 4, 4)]:
        exported.check(rl.randn(shape))


IMAGES = [
    nn.Sequential(nn.Conv2d(4, 8, 2, padding="same"), nn.PixelShuffle(2), nn.ConvTranspose2d(2, 4, 3, 2, 1, 1)),
    nn.Sequential(nn.GroupNorm(2, 4), nn.InstanceNorm2d(4, affine=True), nn.PReLU(4), nn.LocalResponseNorm(3)),
    nn.Sequential(nn.MaxPool2d(3, 2, 1, ceil_mode=True), nn.AvgPool2d(2, 1, 1, count_include_pad=False)),
    nn.Sequential(nn.AdaptiveAvgPool2d((5, None)), nn.AdaptiveMaxPool2d(3)),
    nn.Sequential(nn.Upsample(scale_factor=2), nn.Upsample(scale_factor=0.75, mode="bilinear"), nn.Unfold(3, 1, 1, 2)),
    lambda input: F.interpolate(F.avg_pool2d(input, 3), size=input.shape[2:]),
    lambda input: F.interpolate(input, size=(7, input.size(3) + 1), mode="bicubic", align_corners=True),
]


@pytest.mark.parametrize("model", IMAGES)
def test_images(model):
    exported = Exported(model, rl.randn(1, 4, 16, 16), dynamic_axes={"input": [0, 2, 3]})
    for shape in [(2, 4, 16, 16), (3, 4, 9, 23)]:
        exported.check(rl.randn(shape))


def test_a_transformer_with_masks_and_keywords():
    model = nn.Transformer(8, 2, 1, 1, 16, batch_first=True).eval()

    def arguments(batch, source, target):
        padding = (rl.arange(source) >= source - 1).repeat(batch, 1)
        masks = {"tgt_mask": model.generate_square_subsequent_mask(target), "src_key_padding_mask": padding}
        return (rl.randn(batch, source, 8), rl.randn(batch, target, 8)), masks | {"tgt_is_causal": False}

    args, masks = arguments(2, 5, 3)
    shapes = {"src": ["b", "s"], "tgt": ["b", "t"], "tgt_mask": ["t", "t"], "src_key_padding_mask": ["b", "s"]}
    exported = Exported(model, (*args, masks), dynamic_shapes=shapes)
    args, masks = arguments(3, 9, 6)
    exported.check(*args, **masks)


def test_outputs_that_are_inputs_constants_or_repeated():
    def function(x):
        y = x + 1
        return {"same": x, "y": y, "again": y, "fixed": rl.linalg.inv(rl.eye(20) * 2), "none": None}

    exported = Exported(function, rl.ones(2), output_names=["first"])
    assert [port.name for port in exported.proto.graph.output] == ["first", "y", "again", "fixed"]
    exported.check(rl.randn(2))


def test_weights_as_inputs():
    model, x = nn.Linear(3, 2), rl.randn(4, 5, 3)
    bare = Exported(model, x, export_params=False)
    assert [port.name for port in bare.proto.graph.input] == ["input", "weight", "bias"]
    np.testing.assert_allclose(bare(x, 2 * model.weight, 2 * model.bias)[0], 2 * model(x).detach(), atol=1e-5)
    both = Exported(model, x, keep_initializers_as_inputs=True)
    assert len(both.proto.graph.input) == 3
    both.check(x)


def test_the_newer_call_form():
    model, Dim = nn.Bilinear(3, 3, 2), rl.export.Dim
    args = rl.randn(2, 4, 3), rl.randn(2, 4, 3)
    shapes = ({0: Dim("batch", max=64), 1: Dim.AUTO, 2: Dim.STATIC}, (Dim("batch"), Dim.DYNAMIC, None))
    program = rl.onnx.export(model, args, dynamic_shapes=shapes, dynamo=True, report=False, custom_opsets={})
    program.optimize()
    assert shape_of(program.model_proto.graph.input[0]) == ["batch", "input1_dim_1", 3]
    a, b = rl.randn(2, 5, 7, 3)
    rl.testing.assert_close(program(input2=b, input1=a), [model(a, b)])
    with pytest.raises(ValueError, match="cannot be Dim"):
        rl.onnx.export(model, args, dynamic_shapes=({0: Dim("batch", min=3)}, None))
    with pytest.raises(NotImplementedError, match="verify=False"):
        rl.onnx.export(model, args, verify=True)
    with pytest.raises(TypeError, match="opset"):
        rl.onnx.export(model, args, opset=17)


def test_an_imported_model_is_exported_with_its_names():
    model, x = nn.Sequential(nn.Linear(3, 4), nn.GELU()), rl.randn(2, 5, 3)
    axes = {"rows": BATCH_AND_TIME}
    imported = rl.onnx.load(rl.onnx.export(model, x, input_names=["rows"], dynamic_axes=axes).model_proto)
    y = rl.randn(4, 2, 3)
    rl.testing.assert_close(rl.onnx.export(imported, x, dynamic_axes=axes)(rows=y), [model(y)])


def test_training_mode():
    model, x = nn.Sequential(nn.BatchNorm1d(50), nn.Dropout(0.25)).eval(), rl.randn(200, 50) + 5
    with pytest.warns(UserWarning, match="writes to weights"):
        exported = Exported(model, x, training=rl.onnx.TrainingMode.TRAINING)
    assert not model[0].training and model[0].num_batches_tracked == 0
    first, second = exported(x)[0], exported(x)[0]
    assert abs((first == 0).mean() - 0.25) < 0.03 and (first != second).any()
    expected = F.batch_norm(x, None, None, training=True).numpy() / 0.75
    np.testing.assert_allclose(first[first != 0], expected[first != 0], atol=1e-4)


def test_the_model_knows_that_it_is_exported():
    assert Exported(lambda x: x + rl.onnx.is_in_onnx_export(), rl.zeros(1))(rl.zeros(1))[0] == 1
    assert not rl.onnx.is_in_onnx_export()


def test_a_limited_axis_is_announced():
    with pytest.warns(UserWarning, match="'n' has a size of at least 1 and at most 9"):
        Exported(lambda x: x + 1 if len(x) < 10 else -x, rl.ones(4), dynamic_axes={"x": {0: "n"}})


def test_one_error_lists_all_that_is_unsupported(tmp_path):
    def function(x):
        y = rl.lgamma(x)
        return y.cummax(0).values + (x.long() & 3)

    line = inspect.getsourcelines(function)[1]
    with pytest.raises(NotImplementedError) as error:
        rl.onnx.export(function, rl.ones(3), tmp_path / "model.onnx", opset_version=17)
    assert str(error.value).splitlines()[1:] == [
        f"  lgamma, at {__file__}:{line + 1}",
        f"  cummax, at {__file__}:{line + 2}",
        f"  bitwise_and, which needs opset_version=18 here, at {__file__}:{line + 2}",
    ]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "options",
    [
        {"opset_version": 9},
        {"input_names": ["a", "b"]},
        {"input_names": ["a"], "output_names": ["a"]},
        {"input_names": ["weight"]},
        {"dynamic_axes": {"nothing": [0]}},
        {"dynamic_axes": {"output": [5]}},
        {"dynamic_shapes": {"nothing": {0: "n"}}},
        {"external_data": True},
    ],
)
def test_bad_options(options):
    with pytest.raises(ValueError):
        rl.onnx.export(nn.Linear(2, 2), rl.ones(2, 2), io.BytesIO(), **options)


def test_external_data(tmp_path, monkeypatch):
    model, x, path = nn.Sequential(nn.Linear(600, 600), nn.Linear(600, 500)), rl.randn(2, 600), tmp_path / "model.onnx"
    program = rl.onnx.export(model, x, path)
    assert list(tmp_path.iterdir()) == [path] and onnx.load(path) == program.model_proto
    monkeypatch.setattr(writing, "_LARGEST_MESSAGE", 2**20)
    with pytest.raises(ValueError, match="external data"):
        program.save(path, external_data=False)
    program.save(path)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["model.onnx", "model.onnx.data"]
    assert path.stat().st_size < 2000
    onnx.checker.check_model(path, full_check=True)
    result = open_session(path).run(None, {"input": x.numpy()})[0]
    np.testing.assert_allclose(result, model(x).detach(), atol=1e-5)
