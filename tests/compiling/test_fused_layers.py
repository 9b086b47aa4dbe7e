"""What `compile` takes into convolutions, products and norms, and what it must leave alone.

Each program runs compiled here, and eagerly in PyTorch in float64.
"""

import numpy as np
import pytest
import torch
from oracle import engine, to_framework, to_numpy

import rushlight
from rushlight.compiler import graphs


class Kit:
    """Seeded tensors and layers of one framework."""

    def __init__(self, m, seed=0):
        self.m, self.nn, self.F, self.rng = m, m.nn, m.nn.functional, np.random.default_rng(seed)
        self.dtype = "float32" if m is rushlight else "float64"
        self.compiled = None

    def data(self, *shape, low=-1.0):
        return to_framework(self.m, self.rng.uniform(low, 1, shape).astype("float32"), self.dtype)

    def layer(self, name, *args, **kwargs):
        layer = getattr(self.nn, name)(*args, **kwargs, dtype=getattr(self.m, self.dtype))
        with self.m.no_grad():
            for role, value in layer.state_dict().items():
                if value.dim() > 0:
                    fan_in = value[0].numel()
                    value.copy_(self.data(*value.shape, low=0.3 if role == "running_var" else -1) / fan_in**0.5)
        return layer.eval()

    def compile(self, function):
        self.compiled = rushlight.compile(function) if self.m is rushlight else function
        return self.compiled


def steps_of(program, seed=0, grad=False):
    """Checks the tensors that the program returns, and gives the names of its graphs' steps."""
    ours, theirs = Kit(rushlight, seed), Kit(torch, seed)
    with rushlight.set_grad_enabled(grad), torch.set_grad_enabled(grad):
        for got, want in zip(program(ours), program(theirs), strict=True):
            bound = 3e-5 * max(want.detach().nan_to_num(0, 0, 0).abs().max().item(), 1)
            np.testing.assert_allclose(to_numpy(got), to_numpy(want), rtol=0, atol=bound)
    return [name for graph in graphs(ours.compiled) for name in graph.operators()]


def test_a_residual_block_becomes_one_step_for_each_convolution():
    def program(k):
        first, second = (k.layer("Conv2d", 32, 32, 3, padding=1, bias=bias) for bias in (True, False))
        shortcut = k.layer("Conv2d", 32, 32, 1)
        norms = [k.layer("BatchNorm2d", 32, affine=affine) for affine in (True, False, True)]

        @k.compile
        def block(x):
            total = norms[1](second(norms[0](first(x)).relu_()))
            total += norms[2](shortcut(x))
            return total.relu_()

        return [block(k.data(2, 32, 13, 12)) for _ in range(2)]

    assert steps_of(program) == ["_fused_convolution"] * 3


def test_a_transformer_s_feed_forward_layers_become_two_steps():
    def program(k):
        widen, narrow, gain = k.layer("Linear", 24, 96), k.layer("Linear", 96, 24), k.layer("LayerNorm", 24).weight
        return [k.compile(lambda x: x + gain * narrow(k.F.gelu(widen(x))))(k.data(3, 11, 24))]

    assert steps_of(program) == ["_fused_product"] * 2


def test_addmm_and_bmm_take_in_their_sums():
    def program(k):
        both = k.compile(lambda a, b, c, d: (k.m.addmm(c, a[0], b[0]).tanh(), k.m.baddbmm(d, a, b).sigmoid()))
        return both(k.data(2, 7, 9), k.data(2, 9, 8), k.data(8), k.data(2, 7, 8))

    steps = steps_of(program)
    assert [name for name in steps if name != "as_strided"] == ["_fused_product"] * 2


@pytest.mark.parametrize("name", ["automatic", "direct", "onednn", "winograd"])
def test_random_chains(name):
    def program(k):
        rng, F = k.rng, k.F
        channels, side, size = int(rng.choice([3, 16, 48])), int(rng.integers(4, 20)), int(rng.choice([1, 3, 3, 5]))
        if rng.random() < 0.6:
            groups = int(rng.choice([1, 1, channels]))
            head = k.layer("Conv2d", channels, channels, size, padding=size // 2, groups=groups, bias=side % 2 == 0)
            x, line, norm = k.data(2, channels, side, side), k.data(channels, 1, 1), k.layer("BatchNorm2d", channels)
        else:
            head = k.layer("Linear", channels, channels, bias=side % 2 == 0)
            x, line, norm = k.data(side, channels), k.data(1, channels), k.layer("BatchNorm1d", channels)
        row = k.data(x.shape[-1])
        tails = [norm, lambda y: y * line, lambda y: line + y, lambda y: x + y, lambda y: y.add_(x), lambda y: y + row]
        tails += [lambda y: y + y, lambda y: y.add(x, alpha=2), lambda y: y * x, lambda y: y.clamp(min=line)]
        tails += [F.relu, F.relu6, F.gelu, F.silu, F.hardswish, k.nn.LeakyReLU(0.2, True), k.nn.ELU(inplace=True)]
        chosen = [tails[i] for i in sorted(rng.integers(len(tails), size=rng.integers(5)))]

        @k.compile
        def chain(x):
            y = head(x)
            for tail in chosen:
                y = tail(y)
            return y

        return [chain(x), chain(x)]

    for seed in range(50):
        with engine(name, 1 + seed % 3):
            steps_of(program, seed)


def test_new_weights_statistics_and_settings_are_noticed():
    def program(k):
        conv, norm, x = k.layer("Conv2d", 32, 32, 3, padding=1), k.layer("BatchNorm2d", 32), k.data(2, 32, 16, 16)
        layers, results = k.compile(lambda x: norm(conv(x)).relu()), []
        for change in (lambda: None, conv.weight.neg_, conv.bias.data.neg_, norm.running_mean.neg_, norm.weight.neg_):
            change()
            results.append(layers(x))
        for name in ("direct", "onednn"):
            with engine(name, 3):
                results.append(layers(x))
        return results

    assert set(steps_of(program)) == {"_fused_convolution"}


def test_inputs_of_many_sizes_share_one_packed_weight():
    k = Kit(rushlight)
    conv, linear = k.layer("Conv2d", 64, 64, 3, padding=1), k.layer("Linear", 20, 20)
    layers = k.compile(lambda x: linear(conv(x)))
    with rushlight.no_grad(), engine("direct", 2):
        for height in (5, 9, 30):
            layers(k.data(2, 64, height, 20))
    packing = [line.partition("_pack")[2] for graph in graphs(layers) for line in graph.text().splitlines()]
    assert len([line for line in packing if line]) == 6
    assert len(set(filter(None, packing))) == 2


def _with_second_reader(k, conv, norm, x):
    y = conv(x)
    return norm(y).relu() * y


def _with_kept_value(k, conv, norm, x):
    k.kept = conv(x)
    return norm(k.kept).relu()


def _with_written_input(k, conv, norm, x):
    y = conv(x)
    x.mul_(2)
    return norm(y).relu()


def _with_written_weight(k, conv, norm, x):
    y = conv(x)
    conv.weight.mul_(2)
    return norm(y).relu()


def _with_written_part(k, conv, norm, x):
    y = conv(x)
    y[:, 1] = 5
    return norm(y).relu()


@pytest.mark.parametrize(
    "body", [_with_second_reader, _with_kept_value, _with_written_input, _with_written_weight, _with_written_part]
)
def test_a_norm_stays_apart_if_the_convolution_cannot_wait_or_is_seen(body):
    def program(k):
        conv, norm, x = k.layer("Conv2d", 4, 4, 3, padding=1), k.layer("BatchNorm2d", 4), k.data(2, 4, 5, 5)
        k.kept = x
        return [k.compile(lambda: body(k, conv, norm, x))(), k.kept]

    assert any("batch_norm_inference" in name for name in steps_of(program))


@pytest.mark.parametrize("first", ["Conv2d", "BatchNorm2d"])
@pytest.mark.parametrize("writes_early", [False, True])
def test_an_addend_is_read_as_it_was_at_the_sum(first, writes_early):
    def program(k):
        layer = k.layer(first, 4, 4, 1) if first == "Conv2d" else k.layer(first, 4)

        @k.compile
        def function(x, addend):
            y = layer(x)
            if writes_early:
                addend.neg_()
            y = y + addend
            addend.mul_(3)
            return y.relu()

        return [function(k.data(2, 4, 5, 5), k.data(2, 4, 5, 5))]

    steps_of(program)


def test_a_norm_across_another_dimension_and_wider_results_stay_apart():
    def program(k):
        linear, norm = k.layer("Linear", 6, 6), k.layer("BatchNorm1d", 6)
        function = k.compile(lambda x, wide, large: (norm(linear(x)), linear(-x) + wide, linear(x * x) + large))
        return function(k.data(6, 6, 6), k.data(6).double(), k.data(2, 6, 6, 6))

    assert "_batch_norm_inference" in steps_of(program)


def test_sixteen_bit_floats_round_after_each_step_as_in_eager_mode():
    k = Kit(rushlight)
    layers = k.nn.Sequential(k.layer("Conv2d", 4, 8, 3), k.layer("BatchNorm2d", 8), k.nn.ReLU()).bfloat16()
    x = k.data(2, 4, 9, 9).bfloat16()
    with rushlight.no_grad():
        assert rushlight.equal(rushlight.compile(layers)(x), layers(x))


@pytest.mark.parametrize("is_whole_step", [False, True])
def test_training_takes_sums_and_relu_into_the_norms(is_whole_step):
    def program(k):
        convs = [k.layer("Conv2d", 8, 8, 3, padding=1, bias=False) for _ in range(4)]
        norms = [k.layer("BatchNorm2d", 8).train() for _ in convs]

        def loss_of(x):
            x = norms[0](convs[0](x)).relu_()
            y = norms[1](convs[1](x))
            y += norms[2](convs[2](x))
            x = y.relu_()
            return (norms[3](convs[3](x)) + x).relu().square().mean()

        step = k.compile(lambda x: loss_of(x).backward()) if is_whole_step else k.compile(loss_of)
        for _ in range(2):
            loss = step(k.data(3, 8, 6, 5))
            if not is_whole_step:
                loss.backward()
        grads = [parameter.grad for layer in convs + norms for parameter in layer.parameters()]
        return grads + [value for norm in norms for value in (norm.running_mean, norm.running_var)]

    steps = steps_of(program, grad=True)
    assert not {"relu", "_threshold_backward"} & set(steps)
    assert {"_fused_batch_norm_training", "_fused_batch_norm_backward", "_gated_input_gradient"} <= set(steps)


@pytest.mark.parametrize("written", [None, 0, 1, 2, 3])
@pytest.mark.parametrize("is_sum_seen", [False, True])
def test_a_gate_joins_the_convolution_only_if_that_can_wait(written, is_sum_seen):
    def program(k):
        def gate(grad, weight, other, rectified):
            total = k.F.conv_transpose2d(grad, weight, padding=1) + other
            if written is not None:
                (grad, weight, other, rectified)[written].neg_()
            if k.m is torch:
                return total * (rectified > 0), total if is_sum_seen else grad
            return rushlight._C.ops._threshold_backward(total, rectified, 0), total if is_sum_seen else grad

        return k.compile(gate)(k.data(2, 4, 5, 6), k.data(4, 3, 3, 3), k.data(2, 3, 5, 6), k.data(2, 3, 5, 6))

    assert ("_gated_input_gradient" in steps_of(program)) == (written in (None, 3) and not is_sum_seen)
