"""Builds the examples and the cases beside this file against the installed package, and compares them with PyTorch."""

import copy
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import generate_cpp
import pytest
import torch
from installation import BARE, EMULATOR, IS_IMPORTED, PREFIX
from ranks import output_of
from safetensors.torch import load_file, save_file

import rushlight
from rushlight.distributed import _installation

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
F = torch.nn.functional


def succeed(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def python(*arguments, **options):
    return succeed(sys.executable, *arguments, env=os.environ | {"PYTHONPATH": str(ROOT / "python")}, **options)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The package is first moved, so that nothing can depend on where it was installed."""
    folder = tmp_path_factory.mktemp("cpp")
    prefix = folder / "moved" if IS_IMPORTED else PREFIX
    if IS_IMPORTED:
        package = Path(python("-m", "rushlight", "info", "--cmake-dir").strip()).parent
        for name in ("cmake", "include"):
            shutil.copytree(package / name, prefix / "rushlight" / name)
        (prefix / "rushlight/_libs").symlink_to(package / "_libs")
    succeed("cmake", "-S", HERE, "-B", folder, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    succeed("cmake", "--build", folder, "--parallel", 2)
    return folder


@pytest.fixture
def run(built, tmp_path):
    def run(case, given=None, program="shared_cases"):
        save_file(given or {}, tmp_path / "given")
        if not IS_IMPORTED and not (built / program).exists():
            pytest.skip("this build has no static library")
        succeed(*EMULATOR, built / program, case, "given", "results", cwd=tmp_path, env=BARE)
        return load_file(tmp_path / "results")

    return run


@pytest.fixture
def pair():
    torch.manual_seed(0)
    return {"x": torch.randn(4, 6), "y": torch.randn(4, 6)}


def on_two_ranks(*command):
    return output_of(*_installation.find_mpiexec().command({"localhost": 2}), *command)


def test_the_generated_headers_are_current():
    for path, text in generate_cpp.generate().items():
        assert path.read_text() == text, "run `./dev python tools/generate_cpp.py`"


def test_the_headers_include_no_internals():
    for header in (ROOT / "include").rglob("*.h"):
        for name in re.findall(r'#include "(.*)"', header.read_text()):
            assert (ROOT / "include" / name).is_file(), f"{header} includes {name}"


def test_the_manuals_examples_compile(built):
    blocks = [
        block
        for page in ("cpp.md", "deployment.md")
        for block in re.findall(r"^```cpp\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.M | re.S)
    ]
    source = "#include <rushlight/rushlight.h>\n#include <iostream>\nnamespace rl = rushlight;\n"
    source += "".join(
        f"namespace block{i} {{\n{block}}}\n"
        if re.match("struct|using Tensors", block)
        else f"void block{i}() {{\n{block}}}\n"
        for i, block in enumerate(blocks)
    )
    assert len(blocks) > 5
    include = f"-I{built}/moved/rushlight/include"
    succeed(os.environ.get("CXX", "g++"), "-std=c++20", "-fsyntax-only", include, "-xc++", "-", input=source)


@pytest.mark.native
@pytest.mark.parametrize("program", ["shared_cases", "static_cases"])
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_functions(run, pair, program):
    x, y = pair.values()
    images, filters = x.view(1, 1, 4, 6), y[:, :2].reshape(2, 1, 2, 2)
    want = {
        "arithmetic": (2 - x) * y / 3 + 1 / (-x.abs() - 1) + x % 0.7,
        "logic": (((x < y) & (0.5 > x)) | ~(x >= 0)) ^ (x != y),
        "in place": ((x + y) * 2).clamp(0, 1),
        "alpha": x + 2 * y,
        "floor": x // y,
        "max": x.max(),
        "max of two": x.maximum(y),
        "max values": x.amax(1, True),
        "max indices": x.argmax(1, True),
        "var of a dim": x.var(1),
        "biased var": x.var(correction=0),
        "sum": x.sum((0, 1), True, dtype=torch.float64),
        "sections": x[:2],
        "at indices": x[:3],
        "split": x[1:],
        "where": torch.where(x > 0, x, 0.5),
        "where method": torch.where(y > 0, x, y),
        "upper bound": x.clamp(max=0.25),
        "conv": F.conv2d(images, filters),
        "padded conv": F.conv2d(images, filters, padding="same"),
        "strided conv": F.conv2d(images, filters, stride=(1, 2), padding=1),
        "norm": x.norm(),
        "gelu": F.gelu(x, approximate="tanh"),
        "stack": torch.stack([x, y], -1),
        "einsum": x @ y.T,
        "resized": F.interpolate(images, (8, 12), mode="bilinear"),
        "no dimensions": x[0, 1],
        "half": x.half() @ y.half().T,
        "bfloat16": x.bfloat16(),
        "arange": torch.tensor([1, 4, 7]),
        "linspace": torch.linspace(0, 1, 5, dtype=torch.float64),
        "full": torch.full((2, 3), True),
        "like": torch.ones_like(x, dtype=torch.int16),
        "literal": torch.tensor([[1, 2.5], [True, -4]]),
        "integers": torch.tensor([[1], [2]]),
        "by name": x.topk(2, 0, largest=False).indices,
        "list by name": x.sum(1, dtype=torch.float64),
    }
    torch.testing.assert_close(run("functions", pair, program), want)


@pytest.mark.native
@pytest.mark.skipif(bool(EMULATOR), reason="a cross build has no LAPACK")
def test_factorisations(run, pair):
    x = pair["x"]
    want = {
        "singular values": torch.linalg.svdvals(x),
        "relative tolerance": torch.linalg.pinv(x, 0.5),
        "tolerance in a tensor": torch.linalg.pinv(x, torch.tensor(0.5)),
        "absolute tolerance": torch.linalg.pinv(x, atol=0.5),
    }
    torch.testing.assert_close(run("factorisations", pair), want)


def test_the_static_program_needs_no_library_of_ours(built):
    assert b"librushlight.so" in (built / "shared_cases").read_bytes()
    assert b"librushlight.so" not in (built / "static_cases").read_bytes()


@pytest.mark.native
def test_keys(run, pair):
    x = pair["x"]
    written = x.clone()
    written[0], written[-1] = 7, x[1]
    written[:, 2] = -1
    written[x > 1] = 0.5
    written[[1, 2], 4:] = torch.tensor([8.0, 9.0])
    written[1, 0] = 3
    want = {"view": x[1::2, None, ..., -1], "mask": x[x > 0], "positions": x[:-1, [5, 0]], "written": written}
    torch.testing.assert_close(run("keys", pair), want)


@pytest.mark.native
@pytest.mark.parametrize("case", ["memory", "refusals", "modules", "bad operators"])
def test_cases_that_check_themselves(run, pair, case):
    assert run(case, pair) == {}


@pytest.mark.native
def test_gradients(run, pair):
    got = run("gradients", pair)
    x, y = (tensor.requires_grad_() for tensor in pair.values())
    (first,) = torch.autograd.grad((0.5 * x**3 * x.exp()).sum(), x, create_graph=True)
    (second,) = torch.autograd.grad(first, x, y)
    want = {"first": first, "second": second, "x": -2 * x * y * y, "y": 2 * x * x * y, "product": 2 * x * y}
    torch.testing.assert_close(got, want)


@pytest.mark.native
def test_own_operators(run, pair):
    got = run("operators", pair)
    x, y = (tensor.requires_grad_() for tensor in pair.values())
    power = (x.T - 2 * y.T + y[0, 0]).exp()
    (first,) = torch.autograd.grad(total := power.double().mean(), y, create_graph=True)
    (second,) = torch.autograd.grad(first.square().sum(), x)
    want = {"power": power, "count": (power > 1).sum(), "total": total, "first": first, "second": second}
    want["scaled"] = torch.arange(3) * 2.0
    torch.testing.assert_close(got, want, rtol=1e-5, atol=1e-5)


@pytest.mark.native
def test_files_keep_every_dtype_and_survive_a_failed_save(run, pair, tmp_path):
    dtypes = (torch.float16, torch.bfloat16, torch.float64, torch.int8, torch.int64, torch.bool)
    given = {str(dtype): (pair["x"] * 9).to(dtype) for dtype in dtypes} | {"empty": torch.zeros(0, 2)}
    torch.testing.assert_close(run("files", given), given, rtol=0, atol=0)
    assert not list(tmp_path.glob("*.partial"))


def make_model(lib):
    """The model of training.cpp."""
    nn = lib.nn

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.scale = nn.Parameter(lib.ones(1))
            self.picture = nn.Sequential(
                *(nn.Conv2d(3, 8, (3, 2), padding=1, bias=False), nn.BatchNorm2d(8, momentum=0.3), nn.ReLU()),
                *(nn.MaxPool2d(3, 2, ceil_mode=True), nn.Conv2d(8, 4, 2, padding=(2, 1), dilation=2, groups=2)),
                *(nn.GELU(), nn.AvgPool2d(2), nn.AdaptiveAvgPool2d((1, 2)), nn.Flatten()),
            )
            self.table = nn.Embedding(10, 4, padding_idx=-1)
            self.lstm = nn.LSTM(4, 3, num_layers=2, batch_first=True, bidirectional=True)
            self.gru, self.norm = nn.GRU(6, 5, bias=False), nn.LayerNorm(5)
            self.line = nn.Sequential(
                *(nn.Conv1d(6, 2, 3, stride=2, bias=False), nn.BatchNorm1d(2, affine=False, track_running_stats=False)),
                *(nn.SiLU(), nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Sigmoid()),
            )
            self.head = nn.Linear(18, 3)

        def forward(self, images, tokens):
            steps, (_, cell) = self.lstm(self.table(tokens))
            words = self.norm(self.gru(steps.transpose(0, 1))[0][-1])
            parts = [self.picture(images), words, self.line(steps.transpose(1, 2)), cell[0]]
            return self.head(lib.cat(parts, 1)) * self.scale

    return Model()


@pytest.fixture
def training(tmp_path):
    torch.manual_seed(0)
    model = make_model(torch).double()
    save_file(model.state_dict(), tmp_path / "weights.safetensors")
    images, tokens = torch.randn(4, 3, 8, 8, dtype=torch.float64), torch.randint(10, (4, 9))
    return model, {"images": images, "tokens": tokens, "labels": torch.randint(3, (4,))}


@pytest.mark.native
@pytest.mark.parametrize(
    "case, kind, options",
    [
        ("sgd", "SGD", {"lr": 0.1, "momentum": 0.9, "dampening": 0.1, "weight_decay": 0.01}),
        ("nesterov", "SGD", {"momentum": 0.5, "nesterov": True, "maximize": True}),
        ("adam", "Adam", {"betas": (0.8, 0.5), "weight_decay": 0.1, "amsgrad": True}),
        ("adamw", "AdamW", {}),
    ],
)
def test_training(run, training, case, kind, options):
    model, batch = training
    optimizer = getattr(torch.optim, kind)(model.parameters(), **options)
    for step in range(4):
        optimizer.param_groups[0]["lr"] /= 2 if step == 2 else 1
        optimizer.zero_grad()
        F.cross_entropy(model(batch["images"], batch["tokens"]), batch["labels"]).backward()
        optimizer.step()
    want = model.eval().state_dict() | {"output": model(batch["images"], batch["tokens"])}
    torch.testing.assert_close(run(case, batch), want, rtol=1e-8, atol=1e-9)


@pytest.mark.native
def test_threads_share_a_model_and_a_graph_and_train_their_own(run, training, tmp_path):
    model, batch = training
    batch = {name: tensor.repeat_interleave(64, 0) for name, tensor in batch.items()}
    images, tokens, labels = batch.values()
    ours = make_model(rushlight).double().eval()
    ours.load_state_dict(rushlight.safetensors.load_file(tmp_path / "weights.safetensors"))
    example = rushlight.from_dlpack(images), rushlight.from_dlpack(tokens)
    rushlight.graph.save(rushlight.graph.capture(ours, example), tmp_path / "model.safetensors")
    want = dict.fromkeys(["graph", "output"], model.eval()(images, tokens).detach())
    F.cross_entropy(model.train()(images, tokens), labels).backward()
    want |= {name: weight.grad for name, weight in model.named_parameters()}
    want = {f"{thread}.{name}": value for thread in range(4) for name, value in want.items()}
    torch.testing.assert_close(run("threads", batch), want, rtol=1e-8, atol=1e-9)


@pytest.mark.native
def test_weights_load_without_the_counts_of_batches_as_in_pytorch(run, training, tmp_path):
    model, _ = training
    weights = {name: value + 1 for name, value in model.state_dict().items() if "num_batches_tracked" not in name}
    save_file(weights, tmp_path / "weights.safetensors")
    model.load_state_dict(weights)
    torch.testing.assert_close(run("loaded"), model.state_dict(), rtol=0, atol=0)


@pytest.mark.native
def test_a_seed_gives_the_weights_that_python_gets_in_pytorchs_order(run):
    rushlight.manual_seed(5)
    want = {name: torch.tensor(value.numpy()) for name, value in make_model(rushlight).state_dict().items()}
    names = [name for name, _ in make_model(torch).named_parameters()]
    want |= {f"position of {name}": torch.tensor(position) for position, name in enumerate(names)}
    torch.testing.assert_close(run("initial"), want)


def test_two_ranks_average_their_gradients_and_share_buffers(built, training, tmp_path, monkeypatch):
    model, batch = training
    save_file(batch, tmp_path / "given")
    monkeypatch.chdir(tmp_path)
    on_two_ranks(built / "shared_cases", "ranks", "given", "results")

    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(4):
        optimizer.zero_grad()
        replicas = [model, copy.deepcopy(model)]
        for sample in range(4):
            images, tokens, labels = (tensor[sample : sample + 1] for tensor in batch.values())
            (F.cross_entropy(replicas[sample // 2](images, tokens), labels) / 2).backward()
        for own, other in zip(*(replica.parameters() for replica in replicas), strict=True):
            own.grad += other.grad
        optimizer.step()
    for rank in range(2):
        want = model.state_dict() | {"rank": torch.tensor(rank), "sum": torch.tensor(3), "last": torch.tensor(1)}
        torch.testing.assert_close(load_file(f"results{rank}"), want, rtol=1e-8, atol=1e-9)


@pytest.mark.native
@pytest.mark.parametrize("dtype, tolerance", [("float32", 1e-5), ("float16", 3e-3)])
def test_a_saved_graph(run, tmp_path, dtype, tolerance):
    def make(nn):
        return nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten(), nn.Linear(288, 5)).eval()

    torch.manual_seed(0)
    theirs, ours, images = make(torch.nn), make(rushlight.nn), torch.randn(5, 3, 8, 8)
    ours.load_state_dict({name: rushlight.tensor(value.numpy()) for name, value in theirs.state_dict().items()})
    example = rushlight.zeros(2, 3, 8, 8, dtype=getattr(rushlight, dtype))
    captured = rushlight.graph.capture(ours.to(example.dtype), example, {"input": [0]})
    rushlight.graph.save(captured, tmp_path / "model.safetensors")
    want = theirs(images).to(getattr(torch, dtype))
    torch.testing.assert_close(run("graph", {"images": images})["output"], want, rtol=tolerance, atol=tolerance)


@pytest.mark.native
@pytest.mark.parametrize("command", ["./xor", "./own_operator libsnake.so"])
def test_an_example_succeeds(built, command):
    assert "tensor([" in succeed(*EMULATOR, *command.split(), cwd=built / "examples", env=BARE)


def test_the_cnn_learns_alone_and_on_two_ranks_and_pytorch_loads_it(built, tmp_path):
    assert "ranks 1" in succeed(built / "examples/cnn", env={})
    assert "ranks 2" in on_two_ranks(built / "examples/cnn", tmp_path / "weights")
    nn = torch.nn
    block = lambda inputs, outputs: (nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs))
    features = nn.Sequential(*block(1, 8), nn.ReLU(), nn.MaxPool2d(2), *block(8, 16), nn.ReLU())
    model = nn.ModuleDict({"features": features, "head": nn.Linear(16, 4)}).eval()
    model.load_state_dict(load_file(tmp_path / "weights"))
    torch.manual_seed(0)
    stripes = torch.arange(16.0).sin().expand(16, 16)
    images = torch.stack([stripes, stripes.T]).unsqueeze(1) + torch.randn(2, 1, 16, 16)
    assert model["head"](features(images).mean((2, 3))).argmax(1).tolist() == [0, 2]


def test_python_loads_a_library_of_operators(built, tmp_path):
    # In a process of its own, as operators cannot be removed again.
    python(HERE / "use_snake.py", built / "examples/libsnake.so", cwd=tmp_path)


def test_another_library_is_refused_unopened():
    with pytest.raises(OSError, match="does not define rushlight_define_operators"):
        rushlight.ops.load_library(Path(torch.__file__).with_name(Path(torch._C.__file__).name))
    with pytest.raises(OSError, match="cannot load"):
        rushlight.ops.load_library(__file__)
    with pytest.raises(AttributeError, match="no library has defined"):
        rushlight.ops.absent
