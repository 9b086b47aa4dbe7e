"""What the fusing passes gather, and that it changes no result."""

import numpy as np
import pytest
import torch
from both import in_hidden_layout
from oracle import assert_matches, dtype_name, to_framework, to_numpy

import rushlight
from rushlight.compiler import graphs
from rushlight.nn import functional

DTYPES = ["float32"] * 6 + [
    "float64",
    "float64",
    "bfloat16",
    "bfloat16",
    "float16",
    "int64",
    "int32",
    "int8",
    "uint8",
    "bool",
]
# From less than a vector to many boxes, with whole chunks, ragged ends, short rows and long ones.
SHAPES = [
    (),
    (1,),
    (7,),
    (3, 5),
    (2, 3, 4, 5),
    (4, 256),
    (3, 1100),
    (700, 3),
    (5, 9, 7, 7),
    (70, 90),
    (2, 2, 300, 2),
    (9, 8, 1024),
]


def steps_of(function, *inputs):
    """The steps of the forward graph, other than views, once the results have been compared with eager mode's."""
    compiled = rushlight.compile(function)
    ours, eager = ([x.detach().clone().requires_grad_(x.requires_grad) for x in inputs] for _ in range(2))
    rushlight.testing.assert_close((compiled(*ours), ours), (function(*eager), eager))
    (graph,) = graphs(compiled)
    return [name for name in graph.operators() if name != "as_strided"]


def arranged(rng, shape, dtype):
    values = to_framework(rushlight, rng.uniform(0 if dtype in ("uint8", "bool") else -3, 3, shape))
    values = values > 1 if dtype == "bool" else values.to(getattr(rushlight, dtype))
    kind = rng.integers(8)
    if kind == 0:
        order = rng.permutation(len(shape)).tolist()
        return values.permute(order).contiguous().permute(np.argsort(order).tolist())
    if kind == 1 and shape:
        return rushlight.cat([values, values], -1)[..., : shape[-1]]
    if kind == 2:
        return rushlight.stack([values, values], -1)[..., 1]
    return in_hidden_layout(values) if kind == 3 and len(shape) > 2 else values


def random_inputs(seed):
    rng = np.random.default_rng(seed)
    shape, usual = SHAPES[rng.integers(len(SHAPES))], rng.choice(DTYPES)
    broadcast = [tuple(1 if rng.random() < 0.5 else size for size in shape[rng.integers(2) :]) for _ in range(2)]
    return [
        arranged(rng, own, usual if rng.random() < 0.7 else rng.choice(DTYPES))
        for own in (shape, shape, *broadcast, ())
    ]


STEPS = [
    lambda x, y: x + y,
    lambda x, y: x * y,
    lambda x, y: x * x,
    lambda x, y: x.sub(y, alpha=3),
    lambda x, y: 0.3 - x,
    lambda x, y: x * 100 + 1,
    lambda x, y: x / y,
    lambda x, y: x**2 + y**3,
    lambda x, y: x.abs() ** 0.5,
    lambda x, y: x.abs() ** y,
    lambda x, y: x.tanh(),
    lambda x, y: (-x).exp().log1p(),
    lambda x, y: x.relu().floor(),
    lambda x, y: functional.gelu(x),
    lambda x, y: x.lgamma(),
    lambda x, y: x // 3 + y % 2,
    lambda x, y: x.maximum(y).clamp(-1, 2),
    lambda x, y: x.addcmul(y, x, value=2),
    lambda x, y: x.lerp(y, 0.7),
    lambda x, y: x > y,
    lambda x, y: (x >= 0.1) & (y != 1),
    lambda x, y: rushlight.where(x < 1, y, x),
    lambda x, y: x.masked_fill(y > 0, 2),
    lambda x, y: x ^ y,
    lambda x, y: x.to(y.dtype),
    lambda x, y: x.bfloat16(),
    lambda x, y: x.detach().contiguous(),
    lambda x, y: rushlight.full_like(x, 1.7) * y,
    lambda x, y: x.transpose(0, -1).neg().transpose(0, -1),
    lambda x, y: x.add_(y),
    lambda x, y: x.mul_(2).sub_(1),
    lambda x, y: x.copy_(y),
    lambda x, y: x.zero_().add_(y),
    lambda x, y: (x[:1].mul_(y[-1:]), x)[1],
    lambda x, y: x.flip(0),
    lambda x, y: x.amax(-1, keepdim=True),
    lambda x, y: x.amin(0),
    lambda x, y: x.any(0, keepdim=True),
    lambda x, y: x.count_nonzero(),
]


def random_program(seed):
    """A function, and the inputs that it leaves behind with its results, when it runs eagerly."""
    rng = np.random.default_rng(seed)
    pool, steps = random_inputs(seed), []
    for _ in range(rng.integers(2, 40)):
        step, x, y = STEPS[rng.integers(len(STEPS))], *(-1 - rng.geometric(0.4, 2) % len(pool) + 1)
        try:
            # On copies first, as a step that is refused halfway may have written already.
            step(pool[x].clone(), pool[y].clone())
            pool.append(step(pool[x], pool[y]))
            steps.append((step, x, y))
        except (RuntimeError, IndexError):
            continue
    kept = [i for i in range(len(pool)) if i < 5 or i == len(pool) - 1 or rng.random() < 0.2]

    def program(*pool):
        pool = list(pool)
        for step, x, y in steps:
            pool.append(step(pool[x], pool[y]))
        return [pool[i] for i in kept]

    return program


@pytest.mark.parametrize("batch", range(4))
def test_random_programs_give_eager_modes_very_values(batch):
    fused = 0
    for seed in range(200 * batch, 200 * (batch + 1)):
        program = random_program(seed)
        compiled = rushlight.compile(program)
        for got, want in zip(compiled(*random_inputs(seed)), program(*random_inputs(seed)), strict=True):
            assert (got.dtype, got.shape, got.stride()) == (want.dtype, want.shape, want.stride()), seed
            np.testing.assert_array_equal(to_numpy(got), to_numpy(want), err_msg=f"seed {seed}")
        fused += sum(graph.operators().count("_fused") for graph in graphs(compiled))
    assert fused > 200


@pytest.mark.parametrize("batch", range(2))
def test_reductions_match_float64_at_any_thread_count(batch):
    previous = rushlight.get_num_threads()
    shapes = [*SHAPES[2:], (300_001,), (40_000, 3), (3, 40_000), (130, 1030), (40, 33, 10, 10)]
    for seed in range(100 * batch, 100 * (batch + 1)):
        rng = np.random.default_rng(seed)
        shape, dtype, keepdim = shapes[seed % len(shapes)], rng.choice(DTYPES[4:11]), rng.random() < 0.5
        dims = tuple(dim for dim in range(len(shape)) if rng.random() < 0.5) or tuple(range(len(shape)))
        x, y = arranged(rng, shape, dtype), arranged(rng, shape[rng.integers(2) :], dtype)

        def reductions(x, y, dims=dims, keepdim=keepdim):
            z = x * y + 5
            return z.sum(dims, keepdim), z.mean(dims, keepdim), z.amax(dims, keepdim), (z > 5).sum(dims, keepdim)

        compiled, results = rushlight.compile(reductions), []
        try:
            for threads in (1, 2, 3):
                rushlight.set_num_threads(threads)
                results.append([to_numpy(result) for result in compiled(x, y)])
        finally:
            rushlight.set_num_threads(previous)
        assert graphs(compiled)[0].operators() == ["_fused"]
        z = to_numpy(x * y + 5).astype(np.float64)
        totals = [function(z, dims, keepdims=keepdim) for function in (np.sum, np.mean, np.max)]
        bound = {"float64": 1e-13, "float32": 3e-7, "float16": 1e-3, "bfloat16": 5e-3}[dtype_name(x)]
        for want, *got in zip([*totals, (z > 5).sum(dims, keepdims=keepdim)], *results, strict=True):
            want = np.where(want > 65519, np.inf, want) if got[0].dtype == np.float16 else want
            np.testing.assert_allclose(got[0], want, rtol=bound, atol=10 * bound, err_msg=f"seed {seed}")
            assert got[0].tobytes() == got[1].tobytes() == got[2].tobytes(), seed


def adam(p, g, m, v):
    m.lerp_(g, 0.1)
    v.mul_(0.99).addcmul_(g, g, value=0.01)
    p.addcdiv_(m, v.sqrt().add_(1e-8), value=-0.1)


def read_before_a_write(x, y, *_):
    before = x * 2
    x.cumsum_(0)
    return before + x


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x, y, *_: (((x * y + 1).sigmoid() * x - y).tanh() * 2).relu(), ["_fused"]),
        (lambda x, y, *_: (z := x.exp(), (z * y).sum(1), (z + y).amax(1)), ["_fused"]),
        (lambda x, y, *_: rushlight.where(x > y, x.half(), rushlight.zeros_like(x)).double().mean(), ["_fused"]),
        (lambda x, y, *_: ((x + 1).detach() * y).prod(0), ["_fused"]),
        (adam, ["_fused"]),
        (lambda x, y, *_: x * y[0].exp().sin() + 1, ["_fused", "_fused"]),
        (lambda x, y, *_: (z := x * y, z.sum(0), z.sum(1)), ["_fused", "sum"]),
        (lambda x, y, *_: (z := x * y + 1, z @ y.T, z.exp()), ["_fused", "matmul", "exp"]),
        (lambda x, y, *_: (x * y).flatten().exp(), ["mul", "exp"]),
    ],
)
def test_what_is_fused(function, expected):
    assert steps_of(function, *rushlight.rand(4, 6, 8).unbind(0)) == expected


def test_a_read_is_not_moved_past_a_write():
    assert "_fused" not in steps_of(read_before_a_write, *rushlight.rand(2, 6, 8).unbind(0))[:1]


def test_a_result_takes_the_place_of_a_dying_operand():
    def function(x):
        dying = x.cumsum(0)
        first = dying.exp()
        return first, first * dying + dying

    def overwritten(x):
        scratch = rushlight.empty_like(x)
        return scratch.copy_(x).tanh()

    x = rushlight.rand(8, 64)
    assert steps_of(function, x) == ["_running_sum", "_fused"] and steps_of(overwritten, x) == ["_fused"]
    compiled = rushlight.compile(function)
    compiled(x)
    assert graphs(compiled)[0].peak_bytes == 2 * x.nbytes


def test_long_programs_and_those_with_many_tensors_are_cut():
    def chain(x):
        for _ in range(1000):
            x = (x + 1) * 0.5
        return x

    assert steps_of(chain, rushlight.rand(70)) == ["_fused"] * 16
    assert steps_of(lambda *xs: sum(xs), *rushlight.rand(60, 70).unbind(0)) == ["_fused"] * 3


def test_the_backward_pass_is_fused_with_its_sums():
    def run(fw):
        rng = np.random.default_rng(0)
        leaves = [to_framework(fw, rng.normal(size=shape)).requires_grad_() for shape in ((40, 50), (50,), (50,))]

        def loss(x, scale, shift):
            return (fw.nn.functional.gelu(x * scale + shift).tanh() * x).mean()

        loss = rushlight.compile(loss) if fw is rushlight else loss
        return fw.autograd.grad(loss(*leaves), leaves), loss

    ours, compiled = run(rushlight)
    assert_matches(ours, run(torch)[0])
    forward, backward = graphs(compiled)
    assert forward.operators() == ["_fused"] and "_fused" in backward.operators()
    assert not {"sum", "mul", "_tanh_backward"} & set(backward.operators())


def features(fw, tables, ids, dense):
    looked_up = [fw.nn.functional.embedding(ids[:, i], table) for i, table in enumerate(tables)]
    return fw.cat([dense[:, :2], *looked_up, dense[:, 3:]], 1)


def stacked(fw, tables, ids, dense):
    return fw.stack([fw.nn.functional.embedding(column, tables[0]) for column in ids.unbind(1)], 1)


def flattened(fw, tables, ids, dense):
    parts = [fw.nn.functional.embedding(part, table) for part, table in zip(ids.split(2, 1), tables, strict=False)]
    return fw.cat([part.flatten(1) for part in parts], -1)


def lookup_arguments(fw, rows):
    rng = np.random.default_rng(0)
    tables = [to_framework(fw, rng.normal(size=(9, width)), "float32").requires_grad_() for width in (8, 3, 16)]
    return (
        tables,
        to_framework(fw, rng.integers(9, size=(rows, 3))),
        to_framework(fw, rng.normal(size=(rows, 5)), "float32"),
    )


@pytest.mark.parametrize("rows", [1, 3000])
@pytest.mark.parametrize("model", [features, stacked, flattened])
def test_embeddings_are_joined_in_one_kernel(model, rows):
    compiled, results = rushlight.compile(model), []
    for fw, function in ((rushlight, compiled), (torch, model)):
        tables, *rest = lookup_arguments(fw, rows)
        joined = function(fw, tables, *rest)
        results.append((joined, fw.autograd.grad(joined.sin().sum(), tables[0])))
    assert_matches(*results)
    assert graphs(compiled)[0].operators() == ["_joined_lookup"]


@pytest.mark.parametrize("index", [-1, 9])
def test_a_joined_lookup_refuses_bad_indices(index):
    tables, ids, dense = lookup_arguments(rushlight, 3000)
    ids[2999, 1] = index
    with pytest.raises(IndexError, match=f"index {index} is out of bounds for dimension 0 with size 9"):
        rushlight.compile(features)(rushlight, tables, ids, dense)


def test_a_lookup_is_not_moved_past_a_write():
    def model(table, ids):
        first = functional.embedding(ids[:, 0], table)
        table.mul_(2)
        return rushlight.cat([first, functional.embedding(ids[:, 1], table)], 1)

    steps = steps_of(model, rushlight.rand(5, 4), rushlight.randint(5, (6, 2)))
    assert steps == ["embedding", "mul_", "_joined_lookup"]
