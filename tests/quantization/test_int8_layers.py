"""The int8 kernels against the same arithmetic in PyTorch's float64."""

import numpy as np
import pytest
import torch
from oracle import to_framework, to_numpy

import rushlight
from rushlight._C import ops


def random_layer(rng):
    pick = lambda *choices: choices[rng.integers(len(choices))]
    is_narrow, gives_bytes = rng.random() < 0.8, rng.random() < 0.6
    groups, inputs, outputs = pick(1, 1, 1, 2, 8, 24), pick(1, 3, 8, 16, 35, 64), pick(1, 5, 16, 32, 40)
    settings = {"input_scale": 0.02, "input_zero": pick(0, 0, 128, 37), "is_narrow": bool(is_narrow)}
    if rng.random() < 0.25:
        shape, weight_shape = (*pick((), (1,), (7,), (3, 50)), inputs), (outputs, inputs)
    else:
        inputs, outputs = (1, 1) if groups > 2 and rng.random() < 0.7 else (inputs, outputs)
        kernel, dilation = pick((1, 1), (3, 3), (3, 3), (1, 3), (5, 5), (7, 7), (2, 4)), pick(1, 1, 1, 2)
        shape = (pick(1, 3), groups * inputs, *((k - 1) * dilation + int(rng.integers(1, 12)) for k in kernel))
        weight_shape = (groups * outputs, inputs, *kernel)
        padding = [pick(0, k // 2, k // 2, 1) for k in kernel]
        settings |= {"stride": [pick(1, 2)] * 2, "padding": padding, "dilation": [dilation] * 2, "groups": groups}
    # Half of the time at the ends of the ranges, where sums in 16 bits would saturate.
    largest = 64 if is_narrow else 127
    extreme = rng.random() < 0.5
    x = rng.choice([0, 255], shape) if extreme else rng.integers(0, 256, shape)
    weight = rng.choice([-largest, largest], weight_shape) if extreme else rng.integers(-largest, largest, weight_shape)
    scales = rng.uniform(0.5, 1, weight_shape[0]) / largest / np.sqrt(np.prod(weight_shape[1:]))
    settings |= pick({}, {"low": 0.0}, {"low": 0.0, "high": 1.5}, {"high": 0.5})
    if gives_bytes:
        settings |= {"output_scale": 0.03, "output_zero": pick(0, 100), "residual_scale": 0.01}
        settings |= {"residual_zero": pick(0, 90)}
    return x, weight, scales, pick(None, rng.uniform(-1, 1, weight_shape[0])), settings


def reference(x, weight, scales, bias, settings):
    x = (torch.tensor(x).double() - settings["input_zero"]) * settings["input_scale"]
    weight = torch.tensor(weight * scales.reshape(-1, *[1] * (weight.ndim - 1)))
    bias = None if bias is None else torch.tensor(bias)
    if weight.dim() == 2:
        return torch.nn.functional.linear(x, weight, bias).numpy()
    options = [settings[name] for name in ("stride", "padding", "dilation", "groups")]
    return torch.nn.functional.conv2d(x, weight, bias, *options).numpy()


def check_layer(seed):
    rng = np.random.default_rng(seed)
    x, weight, scales, bias, settings = random_layer(rng)
    want, residual, gives_bytes = reference(x, weight, scales, bias, settings), None, "output_scale" in settings
    if rng.random() < 0.5:
        residual = rng.integers(0, 256, want.shape) if gives_bytes else rng.uniform(-1, 1, want.shape)
        want += (residual - settings["residual_zero"]) * settings["residual_scale"] if gives_bytes else residual
    want = want.clip(settings.get("low", -np.inf), settings.get("high", np.inf))
    dtypes = ("uint8", "int8", "float32", "float32", "uint8" if gives_bytes else "float32")
    arrays = zip((x, weight, scales, bias, residual), dtypes, strict=True)
    got = ops._int8_layer(*(a if a is None else to_framework(rushlight, a, dtype) for a, dtype in arrays), **settings)
    if gives_bytes:
        want = (want / settings["output_scale"] + settings["output_zero"]).clip(0, 255)
    label = f"seed {seed}: {x.shape}, {weight.shape}, {settings}"
    np.testing.assert_allclose(to_numpy(got), want, rtol=0, atol=0.502 if gives_bytes else 1e-4, err_msg=label)


@pytest.mark.parametrize("batch", range(3))
def test_random_layers(batch):
    for seed in range(100 * batch, 100 * (batch + 1)):
        check_layer(seed)


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_changed_weight_is_packed_again(is_shared):
    x, weight = rushlight.ones(2, 4, dtype=rushlight.uint8), rushlight.ones(3, 4, dtype=rushlight.int8)
    writable = weight.numpy() if is_shared else weight.data
    for value in (1, 2):
        writable[...] = value
        assert ops._int8_layer(x, weight, rushlight.ones(3), None, None, 1.0, 0, True).tolist() == [[4 * value] * 3] * 2
