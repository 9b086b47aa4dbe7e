"""Quantized models against their floating-point originals."""

import copy
import io
import logging

import numpy as np
import pytest

import rushlight
from rushlight import nn, quantization
from rushlight.nn import functional as F
from rushlight.vision.models import resnet18


def relative_error(got, want):
    return ((got - want).norm() / want.norm()).item()


def with_statistics(model, *shape):
    """A fresh model's norms do nothing, which would hide mistakes in folding them."""
    with rushlight.no_grad():
        for norm in (module for module in model.modules() if hasattr(module, "running_mean")):
            norm.momentum = None
            norm.weight.uniform_(0.5, 1.5)
            norm.bias.uniform_(-0.3, 0.3)
        model(rushlight.randn(*shape))
    return model.eval()


def counts(module, name="_int8_layer"):
    return [operator for operator, _ in module.operators()].count(name)


class Mixed(nn.Module):
    """Depthwise and 1-d layers, branches, bounds, weights that are computed, and a product with a stored matrix."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 16, 3, padding="same"), nn.BatchNorm2d(16), nn.ReLU6(True))
        self.depthwise = nn.Sequential(nn.Conv2d(16, 16, 3, padding=1, groups=16), nn.BatchNorm2d(16))
        self.side = nn.utils.parametrizations.weight_norm(nn.Conv2d(16, 8, 1))
        self.line = nn.Conv1d(24, 12, 3)
        self.matrix, self.offset = nn.Parameter(rushlight.randn(12, 5)), nn.Parameter(rushlight.randn(5))

    def forward(self, x, scale=1.0):
        x = F.max_pool2d(self.stem(x), 2)
        y = self.depthwise(x)
        y += x
        z = self.line(rushlight.cat([y.sigmoid(), self.side(y).relu()], 1).flatten(2))
        return {"scores": (z.mean(2) @ self.matrix + self.offset) * scale, "features": y}


@pytest.fixture
def mixed():
    rushlight.manual_seed(0)
    return with_statistics(Mixed(), 16, 3, 12, 12), rushlight.randn(64, 3, 12, 12)


@pytest.mark.parametrize("method", ["minmax", "entropy"])
@pytest.mark.parametrize("reduce_range", [True, False])
def test_a_model_with_many_kinds_of_layer(mixed, method, reduce_range):
    model, data = mixed
    quantized = quantization.quantize(model, data.split(16), method=method, reduce_range=reduce_range)
    assert counts(quantized) == 5 and counts(quantized, "_batch_norm_inference") == 0
    for x in (data[:1], data[:7]):
        for name, got in quantized(x).items():
            assert relative_error(got, model(x)[name]) < 0.04, name
    rushlight.testing.assert_close(rushlight.compile(quantized)(data), quantized(data), atol=0.05, rtol=0)


def test_a_resnet_stays_in_bytes_between_its_layers():
    rushlight.manual_seed(0)
    model, x = with_statistics(resnet18(num_classes=10), 8, 3, 64, 64), rushlight.randn(8, 3, 64, 64)
    # With branches as strong as the shortcuts, an untrained network doubles any rounding in each stage.
    for name, weight in model.named_parameters():
        weight.data *= 0.3 if name.endswith("bn2.weight") else 1
    quantized = quantization.quantize(model, [x], reduce_range=False)
    assert [counts(quantized, name) for name in ("_int8_layer", "_quantize", "add", "relu")] == [21, 2, 0, 0]
    assert relative_error(quantized(x), model(x)) < 0.05
    size = lambda module: sum(tensor.nbytes for tensor in module.state_dict().values())
    assert size(quantized) < 0.26 * size(model)


def test_a_model_with_a_fixed_batch_keeps_it():
    rushlight.manual_seed(0)
    model, x = nn.Sequential(nn.Flatten(0), nn.Unflatten(0, (2, 8)), nn.Linear(8, 3)), rushlight.randn(2, 8)
    quantized = quantization.quantize(model, x)
    assert relative_error(quantized(x), model(x)) < 0.05
    with pytest.raises(RuntimeError, match="captured for"):
        quantized(x[:1])


def test_each_filter_has_its_own_scale():
    rushlight.manual_seed(0)
    layer, x = nn.Linear(32, 4, bias=False).requires_grad_(False), rushlight.randn(50, 32)
    layer.weight *= rushlight.tensor([1e-6, 1, 1e4, 0])[:, None]
    got, want = quantization.quantize(layer, x)(x), layer(x)
    assert all(relative_error(got[:, i], want[:, i]) < 0.03 for i in range(3)) and not got[:, 3].any()


def test_entropy_calibration_ignores_an_outlier():
    rushlight.manual_seed(0)
    layer, x = nn.Linear(64, 8).requires_grad_(False), rushlight.randn(2000, 64)
    spoilt = x.clone()
    spoilt[-1, 0] = 60
    errors = [
        relative_error(quantization.quantize(layer, spoilt.split(500), method=method)(x), layer(x))
        for method in ("minmax", "entropy")
    ]
    assert errors[1] < errors[0] / 3


def test_excluded_layers_keep_their_floats(mixed):
    model, data = mixed
    for exclude, left in ((["stem", "matrix"], 3), ([nn.Conv2d], 2), ([model.line], 4), ("depthwise.0", 4)):
        assert counts(quantization.quantize(model, data, exclude=exclude)) == left
    assert quantization.quantize(model, data, exclude=["stem"]).stem._modules["0"].weight.dtype == rushlight.float32


def test_the_original_is_left_alone_and_nothing_is_printed(mixed, capfd, caplog):
    model, data = mixed
    before = copy.deepcopy(model.train().state_dict())
    loader = rushlight.utils.data.DataLoader(rushlight.utils.data.TensorDataset(data, data[:, 0, 0, 0]), 24)
    with caplog.at_level(logging.DEBUG, "rushlight.quantization"):
        quantization.quantize(model, loader, inputs_of=lambda batch: batch[0])
    assert model.training and capfd.readouterr() == ("", "")
    rushlight.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert "Quantized 5 layers" in caplog.text and "stem.0: " in caplog.text


def test_saving_and_loading(mixed):
    model, data = mixed
    quantized, file = quantization.quantize(model, [{"x": data, "scale": 2.0}]), io.BytesIO()
    quantization.save(quantized, file)
    loaded = quantization.load(io.BytesIO(file.getvalue()))
    rushlight.testing.assert_close(loaded(data[:3], 2.0), quantized(data[:3], 2.0), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"calibration_data": []}, "no batches"),
        ({"method": "best"}, "no method"),
        ({"exclude": ["stme"]}, "no layer or weight 'stme'"),
        ({"exclude": [""]}, "no float32 convolution"),
        ({"calibration_data": rushlight.full((2, 3, 12, 12), np.nan)}, "stem.0: calibration met"),
    ],
)
def test_refusals(mixed, settings, message):
    with pytest.raises(ValueError, match=message):
        quantization.quantize(mixed[0], **{"calibration_data": mixed[1]} | settings)


def test_dynamic_quantization_follows_each_row():
    rushlight.manual_seed(0)
    model = nn.Sequential(nn.Linear(48, 64), nn.GELU(), nn.Linear(64, 10, bias=False)).eval()
    x = rushlight.randn(3, 5, 48) * rushlight.tensor([0, 1e-3, 1, 30, 1e4])[:, None]
    swapped = quantization.quantize_dynamic(model, {nn.Linear}, dtype=rushlight.qint8)
    traced = quantization.quantize(model, x, method="dynamic")
    assert [type(layer) for layer in swapped[::2]] == [quantization.DynamicLinear] * 2 and type(model[0]) is nn.Linear
    for quantized in (swapped, traced, rushlight.compile(swapped)):
        assert all(relative_error(quantized(x)[:, row], model(x)[:, row]) < 0.04 for row in range(5))
    assert swapped(rushlight.full((48,), np.nan)).isnan().all() and swapped(x[:0]).shape == (0, 5, 10)
    other = quantization.quantize_dynamic(model, reduce_range=not swapped[0]._is_narrow)
    other.load_state_dict(swapped.state_dict())
    assert rushlight.equal(other(x), swapped(x))


def test_dynamic_quantization_of_a_transformer():
    rushlight.manual_seed(0)
    model, x = nn.TransformerEncoderLayer(32, 4, 64, batch_first=True).eval(), rushlight.randn(2, 6, 32)
    quantized = quantization.quantize_dynamic(model, exclude=["linear2"])
    assert (type(quantized.linear1), type(quantized.linear2)) == (quantization.DynamicLinear, nn.Linear)
    assert relative_error(quantized(x), model(x)) < 0.02
    with pytest.raises(ValueError, match="only Linear"):
        quantization.quantize_dynamic(model, {nn.LayerNorm, nn.Linear})


def test_a_model_that_was_written_for_pytorch():
    rushlight.manual_seed(0)
    ao = rushlight.ao.quantization
    model, x = nn.Sequential(ao.QuantStub(), nn.Linear(16, 8), ao.DeQuantStub()), rushlight.randn(32, 16)
    for quantized in (quantization.quantize(model, x), ao.quantize_dynamic(model, {nn.Linear}, rushlight.qint8)):
        assert 0 < relative_error(quantized(x), model[1](x)) < 0.03


def test_batches_with_labels_are_explained():
    with pytest.raises(TypeError, match="inputs_of"):
        quantization.quantize(nn.Linear(4, 2), [(rushlight.ones(3, 4), rushlight.ones(3))])


def test_weights_that_a_compiled_call_replaces_are_packed_again():
    rushlight.manual_seed(0)
    x = rushlight.randn(4, 32)
    layer, *others = (quantization.quantize_dynamic(nn.Linear(32, 16)) for _ in range(3))
    expected = [each(x) for each in (layer, *others)]

    @rushlight.compile
    def in_turn():
        results = []
        for other in others:
            results.append(layer(x))
            for ours, theirs in zip(layer.buffers(), other.buffers(), strict=True):
                ours.copy_(theirs)
        return results

    rushlight.testing.assert_close([*in_turn(), layer(x)], expected)
