"""Graphs in files: in Python, in the C++ program, and across versions."""

import base64
import collections
import io
import json
import pathlib
import pickle
import subprocess
import warnings

import pytest
import safetensors
from operator_cases import Data, _flatten
from operator_rows import all_rows

import rushlight
from rushlight import graph, nn, quantization
from rushlight.safetensors import load_file, read_metadata, save_file

HERE = pathlib.Path(__file__).parent
PROGRAM = pathlib.Path(rushlight.__file__).with_name("bin") / "rushlight-run"
Pair = collections.namedtuple("Pair", "first second")


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm, self.lstm = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.LSTM(8, 4, batch_first=True)
        self.offsets = rushlight.linspace(0, 1, 4)

    def forward(self, images, scale=1.0):
        x = self.norm(self.conv(images)).relu_().flatten(2).transpose(1, 2)
        y = self.lstm(x.masked_fill(x > 2, -float("inf")).clamp(min=-1))[0][:, -1] * scale + self.offsets
        return {"pair": Pair(y.view(len(images), 2, 2), y.argmax(1)), "note": None}


@pytest.fixture
def saved(tmp_path):
    rushlight.manual_seed(0)
    model, path = Model().eval(), tmp_path / "model.safetensors"
    graph.save(graph.capture(model, (rushlight.randn(2, 3, 6, 6), 2.0), {"images": [0]}), path)
    return model, path


def test_a_loaded_graph_runs_and_trains_without_its_code(saved):
    model, path = saved
    loaded, x = graph.load(path), rushlight.randn(5, 3, 6, 6)
    got, want = loaded(x, scale=2.0), model(x, 2.0)
    rushlight.testing.assert_close(got, {"pair": tuple(want["pair"]), "note": None})
    got["pair"][0].sum().backward()
    want["pair"][0].sum().backward()
    rushlight.testing.assert_close(loaded.conv.weight.grad, model.conv.weight.grad)
    with pytest.raises(RuntimeError, match="Only dynamic axes"):
        loaded(rushlight.randn(5, 3, 7, 6), 2.0)
    with safetensors.safe_open(path, "numpy") as file:
        assert (file.get_tensor("conv.bias") == model.conv.bias.detach().numpy()).all()


def test_a_graph_can_be_pickled_for_another_process(saved):
    module, x = graph.load(saved[1]), rushlight.randn(3, 3, 6, 6)
    rushlight.testing.assert_close(pickle.loads(pickle.dumps(module))(x, 2.0), module(x, 2.0), rtol=0, atol=0)


def test_a_transformer_with_a_mask_that_it_would_examine():
    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16), 1).eval()
    x, mask = rushlight.randn(4, 2, 8), nn.Transformer.generate_square_subsequent_mask(4)
    captured = graph.capture(model, (x, mask))
    rushlight.testing.assert_close(captured(x, mask.T.contiguous()), model(x, mask.T))


def run_program(path, inputs):
    save_file(inputs, given := path.with_name("inputs"))
    return subprocess.run([PROGRAM, path, given, path.with_name("outputs")], capture_output=True, text=True, env={})


@pytest.mark.parametrize("is_quantized", [False, True])
def test_the_program_needs_no_python(saved, is_quantized):
    (model, path), x = saved, rushlight.randn(3, 3, 6, 6)
    if is_quantized:
        graph.save(model := quantization.quantize(model, [(x, 2.0)]), path)
    assert b"libpython" not in PROGRAM.read_bytes()
    assert run_program(path, {"images": x}).returncode == 0
    want = dict(zip(("output_0", "output_1"), model(x, 2.0)["pair"], strict=True))
    rushlight.testing.assert_close(load_file(path.with_name("outputs")), want)
    for inputs, message in (({"image": x}, "no tensor 'images'"), ({"images": x.double()}, "float32")):
        result = run_program(path, inputs)
        assert result.returncode == 1 and message in result.stderr


def test_every_kind_of_argument_survives():
    """A sample of the operator table, captured, saved and loaded."""
    compared = 0
    for row in [row for row in all_rows() if not row.raises and row.args and isinstance(row.args[0], Data)][::7]:
        (first, *rest), kwargs = row.arguments(rushlight, row.dtypes[0])
        function = lambda x: [
            y for y in _flatten(row.function(rushlight)(x, *rest, **kwargs)) if rushlight.is_tensor(y)
        ]
        with warnings.catch_warnings(action="ignore"):
            try:
                captured = graph.capture(function, first.clone())
                graph.save(captured, file := io.BytesIO())
            except (RuntimeError, TypeError, ValueError):
                continue
            results = []
            for module in (graph.load(io.BytesIO(file.getvalue())), captured):
                rushlight.manual_seed(0)
                results.append(module(first.clone()))
        rushlight.testing.assert_close(*results, equal_nan=True, msg=lambda text: f"{row}: {text}")
        compared += 1
    assert compared > 400


def damage(path, change):
    metadata = read_metadata(path)
    description = json.loads(metadata["rushlight.graph"])
    tensors = load_file(path)
    change(description, metadata, tensors)
    save_file(tensors, path, metadata | {"rushlight.graph": json.dumps(description)})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda g, m, t: m.update({"rushlight.graph.version": "2"}), "version 2"),
        (lambda g, m, t: m.pop("rushlight.graph.version"), "holds no graph"),
        (lambda g, m, t: m.update({"rushlight.graph.interface": "{}"}), "arguments and results is damaged"),
        (lambda g, m, t: t.pop("conv.bias"), "no tensor 'conv.bias'"),
        (lambda g, m, t: t.update({"conv.bias": rushlight.ones(3)}), "another dtype or shape"),
        (lambda g, m, t: g.pop("steps"), "damaged"),
        (lambda g, m, t: g["steps"].reverse(), "read before it is made"),
        (lambda g, m, t: g["outputs"].append(10**6), "no variable"),
        (lambda g, m, t: g["steps"][0].update(operator="conv9d"), "no such operator"),
        (lambda g, m, t: g["steps"][0]["arguments"].update(input=None), "'input'.*wrong type"),
    ],
)
def test_a_damaged_file_is_refused(saved, change, message):
    damage(saved[1], change)
    with pytest.raises(Exception, match=message):
        graph.load(saved[1])


def test_every_operator_that_a_file_can_name_is_still_there():
    """A record may gain parameters that have defaults. Anything else needs a migration in src/io/graph_text.cpp."""
    now = collections.defaultdict(list)
    for name, parameters in rushlight._C._operator_parameters():
        now[name].append(dict(parameters))
    overloads = collections.Counter()
    for line in (HERE / "version_1_operators.txt").read_text().splitlines():
        name, *stored = line.split()
        parameters = now[name][overloads[name]]
        overloads[name] += 1
        assert set(stored) <= parameters.keys(), line
        assert all(has_default or parameter in stored for parameter, has_default in parameters.items()), line


def test_a_file_of_version_1_opens():
    loaded = graph.load(io.BytesIO(base64.b64decode((HERE / "version_1_graph.txt").read_text())))
    x = rushlight.tensor([[1.0, -2.0], [0.5, 0.25], [0.0, 3.0]])
    weight, bias = rushlight.tensor([[1.0, 2.0], [-3.0, 4.0]]), rushlight.tensor([0.5, -0.5])
    rushlight.testing.assert_close(
        loaded(x), ((x @ weight.T + bias).relu() * rushlight.tensor([2.0, 3.0])).view(3, 2, 1)
    )
