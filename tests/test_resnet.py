import math
import re
import types
from pathlib import Path

import numpy as np
import pytest
import torch
from oracle import to_framework, to_numpy
from scenarios import sample

import rushlight
from rushlight import _C
from rushlight.vision.models import resnet


@pytest.fixture(scope="module")
def on_pytorch():
    """The same file with its import rewritten, as the benchmark runs it."""
    module = types.ModuleType("resnet_on_pytorch")
    exec(re.sub(r"^from rushlight ", "from torch ", Path(resnet.__file__).read_text(), flags=re.M), vars(module))
    assert issubclass(module.ResNet, torch.nn.Module)
    return module


def _load(ours, theirs):
    state = {key: to_framework(rushlight, to_numpy(value)) for key, value in theirs.state_dict().items()}
    ours.load_state_dict(state)
    return ours


# The counts are those that torchvision publishes.
@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("resnet18", 11_689_512),
        ("resnet34", 21_797_672),
        ("resnet50", 25_557_032),
        ("resnet101", 44_549_160),
        ("resnet152", 60_192_808),
        ("resnext50_32x4d", 25_028_904),
        ("resnext101_32x8d", 88_791_336),
        ("resnext101_64x4d", 83_455_272),
        ("wide_resnet50_2", 68_883_240),
        ("wide_resnet101_2", 126_886_696),
    ],
)
def test_parameter_counts(name, count, monkeypatch):
    for fill in ("uniform_", "normal_"):
        monkeypatch.setattr(rushlight.nn.init, fill, lambda *args: None)
    assert sum(parameter.numel() for parameter in getattr(rushlight.vision.models, name)().parameters()) == count


def test_names_order_and_initial_values():
    def unit(conv, norm):
        state = ("weight", "bias", "running_mean", "running_var", "num_batches_tracked")
        return [f"{conv}.weight", *(f"{norm}.{name}" for name in state)]

    names = unit("conv1", "bn1")
    for stage, depth in enumerate((3, 4, 6, 3), 1):
        for block in (f"layer{stage}.{i}" for i in range(depth)):
            names += [name for i in (1, 2, 3) for name in unit(f"{block}.conv{i}", f"{block}.bn{i}")]
            names += unit(f"{block}.downsample.0", f"{block}.downsample.1") if block.endswith(".0") else []
    rushlight.manual_seed(0)
    model = resnet.resnet50(zero_init_residual=True)
    assert list(model.state_dict()) == [*names, "fc.weight", "fc.bias"]
    block = model.layer2[0]
    assert (block.conv1.stride, block.conv2.stride, block.downsample[0].stride) == ((1, 1), (2, 2), (2, 2))
    assert to_numpy(block.conv3.weight).std() == pytest.approx(math.sqrt(2 / 512), rel=0.02)
    assert (set(block.bn2.weight.tolist()), set(block.bn3.weight.tolist())) == ({1}, {0})


def test_dilation_replaces_strides():
    model = resnet.ResNet(resnet.Bottleneck, [1, 1, 2, 2], replace_stride_with_dilation=[False, True, True])
    filters = [block.conv2 for block in (*model.layer3, *model.layer4)]
    assert [(f.stride[0], f.dilation[0], f.padding[0]) for f in filters] == [(1, d, d) for d in (1, 2, 2, 4)]


def test_refusals():
    with pytest.raises(NotImplementedError, match="load_state_dict"):
        resnet.resnet18(weights="DEFAULT")
    with pytest.raises(ValueError, match="groups=32"):
        resnet.resnext50_32x4d(groups=2)
    with pytest.raises(ValueError, match="BasicBlock"):
        resnet.resnet18(groups=2)


@pytest.mark.parametrize(
    ("block", "options"), [("BasicBlock", {}), ("Bottleneck", {"groups": 2, "width_per_group": 8})], ids=str
)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_training_step_matches_pytorch_without_converting_layouts(on_pytorch, block, options, dtype):
    def step(fw, model, dtype):
        optimizer = fw.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
        logits = model(sample(fw, 4, 3, 40, 40, dtype=dtype))
        loss = fw.nn.CrossEntropyLoss()(logits, fw.tensor([0, 4, 2, 4]))
        loss.backward()
        optimizer.step()
        return [loss, *(parameter.grad for parameter in model.parameters()), *model.state_dict().values()]

    torch.manual_seed(0)
    ours, theirs = (m.ResNet(getattr(m, block), [1, 2, 1, 1], 5, **options) for m in (resnet, on_pytorch))
    _load(ours, theirs)
    before = _C._layout_conversions()
    got = step(rushlight, ours.to(getattr(rushlight, dtype)), dtype)
    assert _C._layout_conversions() == before
    want = step(torch, theirs.double(), "float64")
    assert got[0].item() == pytest.approx(want[0].item(), rel=1e-10 if dtype == "float64" else 1e-5)
    # In float32, one activation that rounds to the other side of zero moves PyTorch's own gradients by 2% as well.
    for mine, exact in zip(map(to_numpy, got), map(to_numpy, want), strict=True):
        assert np.linalg.norm(mine - exact) <= (1e-9 if dtype == "float64" else 0.05) * np.linalg.norm(exact)


def _distance(got, exact):
    got, exact = (np.concatenate([to_numpy(tensor).ravel() for tensor in side]) for side in (got, exact))
    return np.linalg.norm(got - exact) / np.linalg.norm(exact)


def test_resnet50_is_as_close_to_float64_as_pytorch_is(on_pytorch):
    """`./dev test -s tests/test_resnet.py` prints the errors."""

    def step(fw, model, dtype):
        logits = model(sample(fw, 2, 3, 224, 224).to(getattr(fw, dtype)))
        losses = fw.nn.functional.cross_entropy(logits, fw.tensor([3, 977]), reduction="none")
        grads = fw.autograd.grad(losses.mean(), list(model.parameters()))
        return {"loss": [losses], "logits": [logits], "gradients": grads}

    torch.manual_seed(0)
    peer = on_pytorch.resnet50()
    ours, theirs = step(rushlight, _load(resnet.resnet50(), peer), "float32"), step(torch, peer, "float32")
    exact = step(torch, peer.double(), "float64")
    errors = {name: (_distance(ours[name], exact[name]), _distance(theirs[name], exact[name])) for name in exact}
    print({name: f"ours {mine:.2g}, PyTorch {other:.2g}" for name, (mine, other) in errors.items()})
    for name in ("logits", "gradients"):
        assert errors[name][0] <= 2 * errors[name][1], name
    # The loss is two numbers, so PyTorch's error in it can be zero by luck. Its logits' error is what sets the scale.
    assert errors["loss"][0] <= errors["logits"][1]


def test_each_layer_of_resnet50_alone_is_within_1e_4(on_pytorch):
    torch.manual_seed(0)
    peer, inputs = on_pytorch.resnet50(), {}
    ours = _load(resnet.resnet50(), peer)
    for name, layer in peer.double().named_modules():
        if not list(layer.children()):
            layer.register_forward_pre_hook(lambda _, args, name=name: inputs.update({name: to_numpy(args[0].float())}))
    with torch.no_grad():
        peer(sample(torch, 2, 3, 224, 224).double())

    def run(fw, layer, array, dtype):
        x = to_framework(fw, array, dtype).requires_grad_()
        output = layer(x.clone())
        seed = sample(fw, *output.shape).to(output.dtype)
        return [output, *fw.autograd.grad(output, [x, *layer.parameters()], seed)]

    worst = 0
    for name, array in list(inputs.items()):
        got = run(rushlight, ours.get_submodule(name), array, "float32")
        exact = run(torch, peer.get_submodule(name), array, "float64")
        for mine, want in zip(map(to_numpy, got), map(to_numpy, exact), strict=True):
            worst = max(worst, np.abs(mine - want).max() / np.abs(want).max())
            assert worst < 1e-4, name
    print(f"worst error of a layer, as a share of its largest value: {worst:.2g}")
