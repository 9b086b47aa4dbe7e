"""An imported model as a module: its inputs, state, modes, gradients, copies and conversions."""

import copy
import io
import pickle
import warnings

import numpy as np
import pytest
import torch
from huggingface_hub import hf_hub_download
from onnx_graphs import assert_matches_runtime, assert_same, one_node, parse, run_runtime

import rushlight
from rushlight.onnx import load


def exported(model, *inputs, opset=17, **options):
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(model, inputs, file, opset_version=opset, dynamo=False, **options)
    return file.getvalue()


def ours(tensor):
    return rushlight.tensor(tensor.detach().numpy())


class Vision(torch.nn.Module):
    def __init__(self):
        super().__init__()
        nn = torch.nn
        self.body = nn.Sequential(nn.Conv2d(3, 4, 3, padding=1, padding_mode="reflect"), nn.BatchNorm2d(4), nn.PReLU(4))
        self.up = nn.ConvTranspose2d(4, 4, 3, 2, 1, 1)
        self.head = nn.Linear(4, 5)

    def forward(self, x):
        functional = torch.nn.functional
        x = self.body(x)
        y = self.up(functional.max_pool2d(x, 3, 2, 1)) + functional.interpolate(x[..., ::2, ::2], scale_factor=2.0)
        y = functional.interpolate(y.clamp(-2, 2), size=(5, 7), mode="bilinear")
        return self.head(y.view(y.size(0), y.size(1), -1).pow(2).mean(2))


class Text(torch.nn.Module):
    def __init__(self):
        super().__init__()
        nn = torch.nn
        self.embedding = nn.Embedding(20, 8)
        self.layer = nn.TransformerEncoderLayer(8, 2, 16, 0.0, "gelu", batch_first=True)
        self.lstm = nn.LSTM(8, 3, 2, bidirectional=True)
        self.gru = nn.GRU(6, 4)

    def forward(self, ids):
        return self.gru(self.lstm(self.layer(self.embedding(ids)).transpose(0, 1))[0])[0].log_softmax(-1)


def vision(**options):
    torch.manual_seed(0)
    model, x = Vision().eval(), torch.randn(2, 3, 8, 8)
    names = {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}}
    return model, x, load(exported(model, x, do_constant_folding=False, **names, **options))


@pytest.mark.parametrize("opset", [11, 14, 20])
def test_what_pytorch_exports(opset):
    model, x, module = vision(opset=opset)
    x = torch.cat([x, -x[:1]])
    assert_same(module(ours(x)), model(x).detach().numpy())
    model, ids = Text().eval(), torch.randint(20, (2, 5))
    if opset >= 14:
        assert_same(load(exported(model, ids, opset=opset))(ours(ids)), model(ids).detach().numpy())


def test_state_has_the_exporters_names_and_no_constants():
    model, _, module = vision()
    assert sorted(dict(module.named_parameters())) == sorted(dict(model.named_parameters()))
    assert sorted(dict(module.named_buffers())) == ["body.1.running_mean", "body.1.running_var"]
    assert not module.training and (module.input_names, len(module.output_names)) == (("x",), 1)


def test_fine_tuning_follows_pytorchs():
    model, x, module = vision()
    for library, network, batch in ((torch, model, x), (rushlight, module, ours(x))):
        optimizer = library.optim.SGD(network.train().parameters(), 0.05)
        for _ in range(3):
            optimizer.zero_grad()
            network(batch).square().mean().backward()
            optimizer.step()
    for name, value in module.state_dict().items():
        assert_same(value, model.state_dict()[name].numpy(), note=name)
    assert_same(module.eval()(ours(x)), model.eval()(x).detach().numpy())


def test_gradients_pass_through_recurrent_layers_and_attention():
    torch.manual_seed(0)
    model, ids = Text().eval(), torch.randint(20, (2, 5))
    module = load(exported(model, ids))
    model(ids)[..., 0].sum().backward()
    module(ours(ids))[..., 0].sum().backward()
    assert all(parameter.grad is not None for parameter in module.parameters())
    assert_same(module.embedding.weight.grad, model.embedding.weight.grad.numpy())


def test_gradients_pass_through_a_loop():
    graph = """g (float[2] x, int64 n) => (float[2] y) {
      y = Loop(n, , x) <body = b (int64 i, bool c, float[2] now) => (bool c, float[2] next) { next = Mul(now, w) }>
    }"""
    module = load(parse(graph, w=np.float32([2, 3])))
    module(rushlight.ones(2), rushlight.tensor(3)).sum().backward()
    assert module.w.grad.tolist() == [12, 27]


def test_statistics_that_are_given_have_gradients_and_stay_frozen():
    rng = np.random.default_rng(0)
    arrays = [rng.uniform(1, 2, shape) for shape in ((2, 3, 2), 3, 3, 3, 3)]
    model, feed = one_node("BatchNormalization", arrays, 15)
    module, inputs = load(model).train(), [rushlight.tensor(array, requires_grad=True) for array in arrays]
    assert_same(module(*inputs), run_runtime(model, feed)[0])
    assert rushlight.autograd.gradcheck(module, inputs)


def test_settings_and_masks_are_not_trained():
    graph = """g (float[1, 1, 2, 2] x) => (float[1, 1, 4, 4] y) {
      a = Resize(x, , scales)
      b = Pow(a, exponent)
      c = Div(b, scalar)
      d = Mul(c, weight)
      y = Add(d, mask)
    }"""
    values = {"scales": [1, 1, 2, 2], "exponent": [2], "scalar": 8, "weight": [1, 2, 3, 4], "mask": [0, 0, 0, -np.inf]}
    module = load(parse(graph, **{name: np.float32(value) for name, value in values.items()}))
    assert ([*dict(module.named_parameters())], [*dict(module.named_buffers())]) == (["weight"], ["mask"])


def test_names_that_a_module_cannot_have():
    names = ["training", "a", "a.b", ".c/0", "forward.x"]
    model = parse(
        "g (float[1] x) => (float[1] y) { y = Sum(x, " + ", ".join(f'"{n}"' for n in names) + ") }",
        **{name: np.float32([2**index]) for index, name in enumerate(names)},
    )
    module = load(model)
    assert module(rushlight.zeros(1)).item() == 31 and len(module.state_dict()) == 5


@pytest.mark.parametrize("trains", [False, True])
def test_dropout_follows_the_mode(trains):
    graph = "g (float[N] x) => (float[N] y) { y = Dropout(x, ratio, switch) }"
    module, x = load(parse(graph, ratio=np.float32(0.75), switch=trains)), rushlight.ones(4000)
    assert module.training == trains
    assert module.eval()(x).equal(x)
    rushlight.manual_seed(0)
    dropped = module.train()(x)
    assert dropped.unique().tolist() == [0, 4] and abs(dropped.mean() - 1) < 0.1 and not module(x).equal(dropped)


@pytest.mark.parametrize("seed", [None, 3.5])
def test_random_operators(seed):
    rushlight.manual_seed(0)

    def draw(op, *inputs, **attributes):
        module = load(one_node(op, inputs, 22, seed=seed, **attributes)[0])
        first, second = (module(*map(rushlight.tensor, inputs)).double() for _ in range(2))
        assert not first.equal(second)
        return pytest.approx((first.mean().item(), first.std().item()), abs=0.06)

    assert (1, 2) == draw("RandomNormal", shape=[100, 100], mean=1.0, scale=2.0)
    assert (2, 3**-0.5) == draw("RandomUniformLike", np.zeros(10000, np.float32), low=1.0, high=3.0)
    assert (0.2, 0.4) == draw("Bernoulli", np.full(10000, 0.2))
    assert (1.6, 0.8) == draw("Multinomial", np.float32([[0, -np.inf, np.log(4)]]), sample_size=10000)


def test_copies_and_checkpoints():
    _, x, module = vision()
    x = ours(x)
    expected = module(x)
    file = io.BytesIO()
    rushlight.save(module.state_dict(), file)
    copies = [copy.deepcopy(module), pickle.loads(pickle.dumps(module))]
    with rushlight.no_grad():
        module.head.weight.zero_()
    assert not module(x).equal(expected)
    module.load_state_dict(rushlight.load(io.BytesIO(file.getvalue())), assign=True)
    assert all(each(x).equal(expected) for each in [module, *copies])


@pytest.mark.parametrize("dtype", [rushlight.float64, rushlight.float16, rushlight.bfloat16])
def test_casts_and_constants_follow_a_conversion(dtype):
    graph = """g (float[2, 2] x, int64[2] mask) => (float[2, 2] y) {
      hidden = Cast <to = 1> (mask)
      offsets = Mul(hidden, lowest)
      scores = Add(x, offsets)
      weights = Softmax(scores)
      y = MatMul(weights, w)
    }"""
    module = load(parse(graph, lowest=np.finfo(np.float32).min, w=np.float32([[1, 2], [3, 4]]))).to(dtype)
    result = module(rushlight.ones(2, 2, dtype=dtype), rushlight.tensor([1, 0]))
    assert result.dtype is dtype and result.tolist() == [[3, 4], [3, 4]]


def test_moving_to_another_device():
    result = vision()[2].to("meta")(rushlight.empty(7, 3, 8, 8, device="meta"))
    assert (result.shape, result.device.type) == ((7, 5), "meta")


def test_inputs_are_checked():
    module = load(
        parse("g (float[N, 2] x, float[2] y, float[2] w) => (float[N, 2] z) { z = Sum(x, y, w) }", w=np.float32([1, 2]))
    )
    x, y = rushlight.zeros(1, 2), rushlight.ones(2)
    assert module(x, y).tolist() == module(y=y, x=x).tolist() == [[2, 3]]
    assert module(x, y, w=y).tolist() == [[2, 2]]
    for args, kwargs, error, message in [
        ((x,), {}, TypeError, r"\['y'\] are missing"),
        ((x, y, y), {}, TypeError, "takes the 2 inputs"),
        ((x, y), {"x": x}, TypeError, "given twice"),
        ((x, y), {"v": y}, TypeError, "no input 'v'"),
        ((x, y.double()), {}, TypeError, "'y' must have the dtype rushlight.float32, but has rushlight.float64"),
        ((x.numpy(), y), {}, TypeError, "must be a tensor"),
        ((y, y), {}, ValueError, r"'x' must have the shape \[N, 2\], but has \[2\]"),
        ((x.T, y), {}, ValueError, r"but has \[2, 1\]"),
    ]:
        with pytest.raises(error, match=message):
            module(*args, **kwargs)


def test_writing_to_an_output_changes_nothing_else():
    graph = """g (float[2] x) => (float[2] a, float[1, 2] b, float[2] w) {
      a = Identity(x)
      k = Constant <value = float[2] {3, 4}> ()
      b = Flatten <axis = 0> (k)
    }"""
    module, x = load(parse(graph, w=np.float32([5, 6]))).requires_grad_(False), rushlight.ones(2)
    for output in module(x):
        output.zero_()
    assert [output.tolist() for output in module(x)] == [[1, 1], [[3, 4]], [5, 6]]


def test_shape_arithmetic_does_not_split_a_compiled_graph():
    _, x, module = vision()
    compiled = rushlight.compile(module, fullgraph=True)
    for batch in (ours(x), ours(x)[:1], ours(x) * 2):
        assert_same(compiled(batch), module(batch).detach().numpy())


def test_a_sentence_encoder():
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    ids = np.random.default_rng(0).integers(1000, 20000, (2, 9))
    feed = {"input_ids": ids, "attention_mask": np.int64(np.arange(9) < [[9], [6]]), "token_type_ids": ids * 0}
    module, inputs = load(path), {name: rushlight.tensor(value) for name, value in feed.items()}
    [expected] = run_runtime(path, feed)
    with rushlight.no_grad():
        for network in (module, rushlight.compile(module, fullgraph=True)):
            assert_same(network(**inputs), expected, atol=2e-5)


DETECTOR = """g (float[N, 3, H, W] image) => (float[N, B, 4] boxes, float[N, 2, B] scores, int64[K, 3] kept) {
  c1 = Conv <strides = [2, 2], auto_pad = "SAME_UPPER"> (image, w1)
  n1 = BatchNormalization(c1, gain, bias, mean, variance)
  fine = LeakyRelu <alpha = 0.1> (n1)
  c2 = Conv <strides = [2, 2], pads = [1, 1, 0, 0]> (fine, w2)
  coarse = LeakyRelu <alpha = 0.1> (c2)
  up = Resize <coordinate_transformation_mode = "asymmetric", nearest_mode = "floor"> (coarse, none, scales)
  joined = Concat <axis = 1> (up, fine)
  head = Conv(joined, w3)
  last = Transpose <perm = [0, 2, 3, 1]> (head)
  shape = Shape(head)
  rows = Gather(shape, two)
  columns = Gather(shape, three)
  unused, ys = Loop(rows, yes, zero) <body = count (int64 i, bool c, float now) => (bool d, float next, float out) {
    d = Identity(c)
    next = Add(now, one)
    out = Identity(now)
  }>
  width = Cast <to = 1> (columns)
  xs = Range(zero, width, one)
  y = Unsqueeze <axes = [1, 2]> (ys)
  x = Unsqueeze <axes = [1]> (xs)
  down = Mul(y, first)
  across = Mul(x, second)
  grid = Add(down, across)
  offsets, sizes, objectness, classes = Split <axis = -1, split = [2, 2, 1, 2]> (last)
  within = Sigmoid(offsets)
  centres = Add(within, grid)
  growth = Exp(sizes)
  extents = Mul(growth, anchor)
  low = Sub(centres, extents)
  high = Add(centres, extents)
  corners = Concat <axis = 3> (low, high)
  boxes = Reshape(corners, as_boxes)
  present = Sigmoid(objectness)
  likely = Sigmoid(classes)
  both = Mul(present, likely)
  listed = Reshape(both, as_scores)
  scores = Transpose <perm = [0, 2, 1]> (listed)
  kept = NonMaxSuppression(boxes, scores, most, overlap, threshold)
}"""


@pytest.mark.parametrize("size", [(1, 3, 16, 24), (2, 3, 32, 20)])
def test_a_detector(size):
    rng = np.random.default_rng(0)
    shapes = {"w1": (8, 3, 3, 3), "w2": (8, 8, 3, 3), "w3": (7, 16, 1, 1), "bias": 8, "mean": 8}
    floats = {name: rng.standard_normal(shape) / 4 for name, shape in shapes.items()}
    floats |= {"gain": rng.uniform(1, 2, 8), "variance": rng.uniform(1, 2, 8), "none": [], "scales": [1, 1, 2, 2]}
    floats |= {
        "zero": 0,
        "one": 1,
        "first": [1, 0],
        "second": [0, 1],
        "anchor": [1.5, 2],
        "overlap": [0.3],
        "threshold": [0.3],
    }
    others = {"two": 2, "three": 3, "yes": True, "as_boxes": [0, -1, 4], "as_scores": [0, -1, 2], "most": [20]}
    model = parse(DETECTOR, 11, **{name: np.float32(value) for name, value in floats.items()}, **others)
    feed = {"image": rng.standard_normal(size, np.float32)}
    assert len(run_runtime(model, feed)[2]) > 10
    assert_matches_runtime(model, feed)
    compiled = rushlight.compile(load(model))
    assert_same(compiled(rushlight.tensor(feed["image"])), run_runtime(model, feed))


@pytest.mark.parametrize("terms", [3, 512, 1301])
@pytest.mark.parametrize("left", ["uint8", "int8"])
@pytest.mark.parametrize("right", ["uint8", "int8"])
def test_products_of_bytes_are_exact(terms, left, right):
    draw = np.random.default_rng(0)
    a, a_zero = (draw.integers(256, size=shape).astype(left) for shape in [(2, 3, terms), ()])
    b, b_zero = (draw.integers(256, size=shape).astype(right) for shape in [(terms, 5), (5,)])
    # Sums that are odd and too large for float32.
    a[0], b[:, 0], b[:, 1] = np.iinfo(left).max, np.iinfo(right).max, np.iinfo(right).min + 1
    ports = f"({left}[B, T, K] a, {left} a_zero) => (int32[B, T, 5] y, int32[B, T, 5] plain)"
    nodes = "y = MatMulInteger(a, b, a_zero, b_zero) plain = MatMulInteger(a, b)"
    model = load(parse(f"g {ports} {{ {nodes} }}", b=b, b_zero=b_zero))
    wide_a, wide_b = a.astype("int64"), b.astype("int64")
    for run in (model, rushlight.compile(model)):
        y, plain = run(rushlight.tensor(a), rushlight.tensor(a_zero))
        assert y.dtype is plain.dtype is rushlight.int32
        assert y.tolist() == ((wide_a - a_zero) @ (wide_b - b_zero)).tolist()
        assert plain.tolist() == (wide_a @ wide_b).tolist()


def test_quantizing_joins_a_norm_and_an_activation_to_their_layer():
    torch.manual_seed(0)
    nn, x = torch.nn, torch.randn(2, 3, 6, 6)
    peer = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Conv2d(4, 2, 3)).eval()
    model = load(exported(peer, x, training=torch.onnx.TrainingMode.PRESERVE, do_constant_folding=False))
    quantized = rushlight.quantization.quantize(model, [ours(x)], dynamic_axes={})
    assert [name for name, _ in quantized.operators()] == ["_quantize", "_int8_layer", "_int8_layer"]
    np.testing.assert_allclose(quantized(ours(x)).numpy(), peer(x).detach().numpy(), atol=0.03)


@pytest.mark.parametrize(
    ("kind", "options"), [("LSTM", {}), ("GRU", {"bias": False}), ("RNN", {"nonlinearity": "relu"})]
)
def test_recurrent_layers_are_captured_and_exported_at_any_length(kind, options):
    torch.manual_seed(0)
    peer, axes = getattr(torch.nn, kind)(3, 4, bidirectional=True, **options), {"x": {0: "time", 1: "batch"}}
    example, x = torch.randn(5, 2, 3), torch.randn(9, 3, 3)
    model = load(exported(peer, example, input_names=["x"], dynamic_axes=axes))
    captured = rushlight.graph.capture(model, ours(example), axes)
    again = load(rushlight.onnx.export(model, ours(example), dynamic_axes=axes).model_proto)
    for run in (captured, again):
        np.testing.assert_allclose(run(ours(x))[0].detach().numpy(), peer(x)[0].detach().numpy(), atol=1e-5)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("scales", [(1.15, 1.15), (1.15, 2)])
def test_scales_that_keep_a_size(mode, scales):
    x = np.random.default_rng(0).normal(size=(1, 2, 6, 6)).astype("float32")
    model = parse(
        f'g (float[1, 2, 6, 6] x) => (float[1, 2, H, W] y) {{ y = Resize<mode = "{mode}">(x, , scales) }}',
        scales=np.float32([1, 1, *scales]),
    )
    assert_matches_runtime(model, {"x": x})
