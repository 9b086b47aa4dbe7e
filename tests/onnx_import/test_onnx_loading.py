"""Reading files: their forms, scopes and functions, and what is refused."""

import io
import random

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx_graphs import assert_matches_runtime, assert_same, one_node, parse

import rushlight
from rushlight.onnx import backend, load

WEIGHT = np.arange(300, dtype=np.float32).reshape(3, 100)
X = np.float32([[1, -2, 3], [0, 1, 0]])


def linear_model():
    return parse("g (float[N, 3] x) => (float[N, 100] y) { y = MatMul(x, w) }", w=WEIGHT)


def assert_is_linear(module):
    assert_same(module(rushlight.tensor(X)), X @ WEIGHT)


def test_every_form_of_source(tmp_path):
    model, path = linear_model(), tmp_path / "model.bin"
    path.write_bytes(data := model.SerializeToString())
    with path.open("rb") as file:
        for source in (model, data, bytearray(data), io.BytesIO(data), file, path, str(path)):
            assert_is_linear(load(source))
    assert model.SerializeToString() == data
    with pytest.raises(TypeError, match="got a int"):
        load(3)
    with pytest.raises(FileNotFoundError):
        load(tmp_path / "absent.onnx")


def save_with_external_data(folder, **entries):
    folder.mkdir(exist_ok=True)
    model = linear_model()
    (folder / "weights").write_bytes(bytes(8) + WEIGHT.tobytes())
    weight = model.graph.initializer[0]
    weight.ClearField("raw_data")
    weight.data_location = onnx.TensorProto.EXTERNAL
    for key, value in ({"location": "weights", "offset": 8} | entries).items():
        weight.external_data.add(key=key, value=str(value))
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def test_external_data(tmp_path):
    path = save_with_external_data(tmp_path)
    assert_is_linear(load(path))
    with pytest.raises(ValueError, match="loaded by its path"):
        load(path.read_bytes())
    with pytest.raises(ValueError, match="not within the 1208 bytes"):
        load(save_with_external_data(tmp_path, length=2**50))
    with pytest.raises(ValueError, match="cannot read the tensor 'w'"):
        load(save_with_external_data(tmp_path, length=12))
    with pytest.raises(FileNotFoundError, match="other"):
        load(save_with_external_data(tmp_path, location="other"))


def test_external_data_stays_in_the_models_folder(tmp_path):
    save_with_external_data(tmp_path)
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner" / "link").symlink_to(tmp_path / "weights")
    for location in ("../weights", tmp_path / "weights", "link"):
        with pytest.raises(ValueError, match="outside the model's folder"):
            load(save_with_external_data(tmp_path / "inner", location=location))


def test_a_hub_cache_links_both_files_to_one_folder(tmp_path):
    save_with_external_data(tmp_path / "blobs")
    (tmp_path / "snapshot").mkdir()
    for name in ("model.onnx", "weights"):
        (tmp_path / "snapshot" / name).symlink_to(tmp_path / "blobs" / name)
    assert_is_linear(load(tmp_path / "snapshot" / "model.onnx"))


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]], [1, 6], [[0, 1], [0, 3]], [-1, 2]])
def test_sparse_initializers(indices):
    model = parse("g (float[2, 3] x) => (float[2, 3] y) { y = Add(x, w) }")
    parts = numpy_helper.from_array(np.float32([7, 9]), "w"), numpy_helper.from_array(np.int64(indices))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2, 3]))
    if indices in ([1, 5], [[0, 1], [1, 2]]):
        assert_same(load(model)(rushlight.tensor(X)), X + np.float32([[0, 7, 0], [0, 0, 9]]))
    else:
        with pytest.raises(ValueError, match="outside its shape"):
            load(model)


FUNCTIONS = """
<domain: "local", opset_import: ["": 18]>
Leaky <slope: float = 0.5> (x, limit) => (y, unused) {
  bent = LeakyRelu <alpha: float = @slope> (x)
  y = Clip(bent, limit)
  unused = Neg(x)
}
<domain: "local", opset_import: ["": 18, "local": 1]>
Either <factor> (x, flag) => (y) {
  y = If(flag) <
    then_branch = a () => (float[2, 3] r) { r = local.Leaky <slope: float = @factor> (x) },
    else_branch = b () => (float[2, 3] r) { r = local.Leaky(x) }>
}
"""


@pytest.mark.parametrize("flag, slope", [(True, 0.25), (False, 0.5)])
def test_local_functions(flag, slope):
    graph = """g (float[2, 3] x, bool flag) => (float[2, 3] y, float[2, 3] z) {
      y = local.Either <factor = 0.25> (x, flag)
      z, bent = local.Leaky(x, low)
    }"""
    outputs = backend.run_model(parse(graph, 18, FUNCTIONS, low=np.float32(-0.75)), [X, np.array(flag)])
    assert_same(outputs, [np.where(X < 0, X * slope, X), np.maximum(np.where(X < 0, X / 2, X), -0.75)])
    assert outputs["z"] is outputs[1]


LOOP = """g (float[2, 3] x, int64 n, float limit) => (float[2, 3] total, float[T, 3] rows) {
  go = Constant <value = bool {1}> ()
  total, rows = Loop(n, go, x) <body = b (int64 i, bool c, float[2, 3] sum)
      => (bool more, float[2, 3] next, float[3] row) {
    two = Constant <value = int64 {2}> ()
    which = Mod(i, two)
    is_odd = Cast <to = 9> (which)
    next = If(is_odd) <
      then_branch = odd () => (float[2, 3] r) { r = Add(sum, x) },
      else_branch = even () => (float[2, 3] r) { r = Mul(sum, w) }>
    row = Gather(next, which)
    peak = ReduceMax <keepdims = 0> (next)
    more = Less(peak, limit)
  }>
}"""


@pytest.mark.parametrize("trips, limit", [(0, 9), (1, 9), (5, 1e6), (100, 50)])
def test_a_loop_with_outer_names(trips, limit):
    feed = {"x": X, "n": np.array(trips), "limit": np.array(limit, np.float32)}
    assert_matches_runtime(parse(LOOP, w=np.float32([1.5, 2, 2.5])), feed)


def test_scan_with_axes_and_directions():
    graph = """g (float[2] start, float[2, 3] x) => (float[2] last, float[2, 3] all) {
      last, all = Scan <num_scan_inputs = 1, scan_input_axes = [-1], scan_input_directions = [1],
                        scan_output_axes = [1], scan_output_directions = [1],
        body = b (float[2] state, float[2] item) => (float[2] next, float[2] out) {
          scaled = Mul(state, start)
          next = Add(scaled, item)
          out = Neg(next)
        }> (start, x)
    }"""
    assert_matches_runtime(parse(graph), {"start": np.float32([2, 3]), "x": X})


def test_the_first_scan_has_a_batch_of_lengths():
    graph = """g (int64[2] lengths, float[2, 1] start, float[2, 3, 1] x) => (float[2, 1] last, float[2, 3, 1] all) {
      last, all = Scan <num_scan_inputs = 1, directions = [1],
        body = b (float[1] state, float[1] item) => (float[1] next, float[1] out) {
          next = Add(state, item)
          out = Identity(next)
        }> (lengths, start, x)
    }"""
    assert_matches_runtime(parse(graph, 8), {"lengths": np.int64([2, 3]), "start": X[:, :1], "x": X[..., None]})


def test_sequences():
    graph = """g (float[2, 3] x) => (seq(float[2]) items, float[3, 2] joined, int64 count) {
      columns = SplitToSequence <axis = 1, keepdims = 0> (x)
      at = Constant <value = int64 {-2}> ()
      item = SequenceAt(columns, at)
      items = SequenceErase(columns, at)
      longer = SequenceInsert(items, item, at)
      joined = ConcatFromSequence <axis = 0, new_axis = 1> (longer)
      count = SequenceLength(items)
    }"""
    assert_matches_runtime(parse(graph), {"x": X})


def test_nodes_out_of_order():
    model = parse("g (float[2, 3] x) => (float[2, 3] y) { y = Add(a, b) \n b = Neg(a) \n a = Abs(x) }")
    assert_same(load(model)(rushlight.tensor(X)), np.zeros_like(X))


@pytest.mark.parametrize(
    "op, opset, inputs, attributes, expected",
    [
        ("Add", 1, [X, X[:, 0]], {"broadcast": 1, "axis": 0}, X + X[:, :1]),
        ("Less", 1, [X, X[1]], {"broadcast": 1}, X < X[1]),
        ("Cast", 1, [X], {"to": "INT32"}, X.astype(np.int32)),
        ("Reshape", 1, [X], {"shape": [0, 1, -1]}, X[:, None]),
        ("Concat", 1, [X, X], {}, np.hstack([X, X])),
        ("Pad", 1, [X], {"paddings": [0, 1, 1, 0]}, np.pad(X, [(0, 1), (1, 0)])),
        ("Clip", 1, [X], {"max": 1.0}, np.minimum(X, 1)),
        ("Clip", 6, [X.astype(np.float16)], {"min": 0.0}, np.maximum(X, 0).astype(np.float16)),
        ("PRelu", 6, [X[..., None], np.float32([1, 2, 3])], {}, np.where(X < 0, X * 2, X)[..., None]),
        ("Upsample", 1, [X[None, None]], {"height_scale": 1.0, "width_scale": 2.0}, X.repeat(2, 1)[None, None]),
        (
            "GroupNormalization",
            18,
            [X.T[None], np.float32([2]), np.float32([1])],
            {"num_groups": 1},
            (X.T[None] - X.mean()) / X.std() * 2 + 1,
        ),
    ],
)
def test_forms_that_the_runtime_has_dropped(op, opset, inputs, attributes, expected):
    assert_same(backend.run_model(*one_node(op, inputs, opset, **attributes))[0], expected)


def test_all_that_is_unsupported_is_in_one_error():
    graph = """g (float[1, 1, 2, 2] x, string[2] text, bool flag) => (float y) {
      a = local.Mystery(x)
      b = StringConcat(text, text)
      c = Resize <mode = "quintic"> (a, , x)
      y = If(flag) <then_branch = t () => (float r) { r = Imagined(c) },
                    else_branch = e () => (float r) { r = Relu(c) }>
    }"""
    with pytest.raises(NotImplementedError) as caught:
        load(parse(graph, 20))
    assert str(caught.value).splitlines()[1:] == [
        "- the element type string",
        "- the operator local.Mystery",
        "- the operator StringConcat",
        "- Resize with mode='quintic'",
        "- the operator Imagined",
    ]
    assert not backend.is_compatible(parse(graph, 20)) and backend.is_compatible(linear_model())


def test_opsets_out_of_range():
    graph = "g (float[2] x) => (float[2] y) { y = Gelu(x) }"
    with pytest.raises(NotImplementedError, match="opset 99"):
        load(parse(graph, 99))
    with pytest.raises(NotImplementedError, match="Gelu in opset 13"):
        load(parse(graph, 13))


@pytest.mark.parametrize(
    "nodes, message",
    [
        ("y = Add(x, ghost)", "nothing defines the value 'ghost'"),
        ("z = Relu(x)", "nothing defines the value 'y'"),
        ("y = Relu(x) \n y = Neg(x)", "defined twice"),
        ("z = Relu(y) \n y = Neg(z)", "depends on itself"),
        ("y = Add(x)", "has 1 inputs, but needs at least 2"),
        ("y = Add(x, n)", "inconsistent type"),
        ("y = Concat(x, x)", "axis"),
        ("y = Concat <axis = 0> (x, , x)", "is missing"),
        ("y = Relu <alpha = 1.0> (x)", "alpha"),
        ("y = Identity(n)", "declared as float, but is int64"),
        ("y = local.Again(x)", "calls itself"),
        ("y = If(n) <then_branch = t () => (float r) { r = Neg(x) }>", "condition must be bool"),
        ("y = Loop(n, , x) <body = b (int64 i, bool c) => (bool d) { d = Not(c) }>", "takes 2 inputs, but is given 3"),
    ],
)
def test_malformed_models(nodes, message):
    again = '<domain: "local", opset_import: ["local": 1]> Again (x) => (y) { y = local.Again(x) }'
    with pytest.raises(ValueError, match=message):
        load(parse(f"g (float[2] x, int64 n) => (float[2] y) {{ {nodes} }}", 18, again))


@pytest.mark.parametrize("name", [b"Elu", b"alpha", b"given", b"result", b"label"])
def test_a_name_that_is_not_text(name):
    model = parse("g (float[2] given) => (float[2] result) { [label] result = Elu<alpha = 2.0>(given) }")
    with pytest.raises(ValueError, match="is not UTF-8"):
        load(model.SerializeToString().replace(name, b"\xff" + name[1:]))


def test_damaged_files_raise():
    data = parse(LOOP, w=np.float32([1.5, 2, 2.5])).SerializeToString()
    for damaged in (b"", b"not a model", data[: len(data) // 2]):
        with pytest.raises(ValueError, match="no ONNX model"):
            load(damaged)
    draw, refused = random.Random(0), 0
    for _ in range(300):
        damaged = bytearray(data)
        damaged[draw.randrange(len(data))] = draw.randrange(20)
        try:
            load(damaged)(rushlight.tensor(X), rushlight.tensor(3), rushlight.tensor(9.0))
        except (ValueError, TypeError, IndexError, RuntimeError):
            refused += 1
    assert refused > 100


def test_an_error_in_a_run_names_the_node():
    model = parse('g (float[N] x, int64[1] i) => (float[1] y) { ["lookup"] y = Gather(x, i) }')
    with pytest.raises(IndexError, match="Gather in lookup: .*5"):
        load(model)(rushlight.ones(2), rushlight.tensor([5]))


def test_the_back_end_runs_a_node():
    assert_same(backend.run_node(helper.make_node("Mul", ["a", "a"], ["b"]), [X]), [X * X])
    squeeze = helper.make_node("Squeeze", ["a"], ["b"], axes=[0])
    assert_same(backend.run_node(squeeze, {"a": X[:1, None]}, opset_version=11).b, X[:1])
    assert backend.supports_device("CPU") and not backend.supports_device("TPU")
    with pytest.raises(ValueError, match="TPU"):
        backend.prepare(linear_model(), "TPU")
