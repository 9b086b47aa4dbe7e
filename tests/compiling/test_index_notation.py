"""`rushlight.kernel`, against PyTorch and against plain loops."""

import copy
import itertools
import pickle

import numpy as np
import pytest
import torch
from operator_cases import WIDE_FLOATS, Data, case, places
from oracle import to_framework, to_numpy
from torch.nn import functional

import rushlight
from rushlight import kernel
from rushlight.compiler import graphs


def like(source, reference, *args, dtypes=WIDE_FLOATS, **options):
    """A row that compares values and two orders of gradient, for every arrangement in memory."""
    ours = kernel(source)
    row = case(
        lambda fw, *xs: (ours if fw is rushlight else reference)(*xs), *args, dtypes=dtypes, strides=False, **options
    )
    return pytest.param(row, id=" ".join(source.split())[:60])


SOFTMAX = """
    top(b) max=! x(b, c)
    e(b, c) = exp(x(b, c) - top(b))  # at most 1
    total(b) +=! e(b, c)
    p(b, c) = e(b, c) / total(b)
"""
MOMENTS = """
    def moments(x, int N) -> (mean, variance) {
        mean(c) +=! x(n, c) / N
        variance(c) +=! (x(n, c) - mean(c)) ** 2 / (N - 1)
    }
"""
STRIDED = """def conv(int s, double(B, C, H, W) x, double(O, C, KH, KW) w, double(O) bias) -> (y) {
    y(b, o, h, w) +=! x(b, c, s * h + kh, s * w + kw) * w(o, c, kh, kw); y(b, o, h, w) = y(b, o, h, w) + bias(o) }"""
UNARY = """abs sign exp exp2 expm1 log log2 log10 log1p sqrt rsqrt sin cos tan asin acos atan sinh cosh tanh asinh acosh
    atanh erf erfc lgamma floor ceil round trunc sigmoid relu gelu silu softplus isnan isinf isfinite"""

ROWS = [
    like(
        "out(b, o) +=! x(b, i) * w(o, i)",
        functional.linear,
        Data(3, 4),
        Data(5, 4),
        dtypes=[*WIDE_FLOATS, "int64", "bfloat16"],
    ),
    like("out(b, o) += x(b, i) * w(o, i)", lambda out, x, w: out + x @ w.T, Data(3, 5), Data(3, 4), Data(5, 4)),
    like("y(i) +=! a(i, k) * x(k)", torch.mv, Data(3, 4), Data(4)),
    like(
        "y(b, k) +=! x(b, i) * w(k, i, j) * z(b, j)",
        lambda x, w, z: functional.bilinear(x, z, w),
        Data(2, 3),
        Data(4, 3, 5),
        Data(2, 5),
    ),
    like(
        "y(i, j) +=! -a(i, k) * s(j) * b(k, j) / t - a(i, k) + 2",
        lambda a, s, b, t: -(a @ b) * s / t - a.sum(1, True) + 8,
        Data(3, 4),
        Data(5),
        Data(4, 5),
        Data(low=1),
    ),
    like("y(i, j) +=! a(i, k) / b(k, j) where r in 0:3", lambda a, b: 3 * a @ (1 / b), Data(3, 4), Data(4, 5, low=1)),
    like("d(i, j) +=! abs(x(i, k) - y(j, k))", lambda x, y: (x[:, None] - y).abs().sum(2), Data(3, 4), Data(5, 4)),
    like("t +=! a(i, i)", torch.trace, Data(4, 4)),
    like("t(c, b, a) = x(a, b, c)", lambda x: x.permute(2, 1, 0), Data(2, 3, 4), dtypes=["float32", "bool"]),
    like("p(i) *=! x(i, j, k)", lambda x: x.flatten(1).prod(1), Data(2, 3, 2)),
    like("m(j) min= x(i, j)", lambda m, x: m.minimum(x.amin(0)), Data(4), Data(3, 4)),
    like(SOFTMAX, lambda x: x.softmax(1), Data(3, 4)),
    like(MOMENTS, lambda x, n: (x.mean(0), x.var(0)), Data(5, 3), 5),
    like(
        STRIDED,
        lambda s, x, w, b: functional.conv2d(x, w, b, s),
        2,
        Data(2, 3, 8, 7),
        Data(4, 3, 3, 2),
        Data(4),
        dtypes=["float64"],
    ),
    like(
        "y(b, c, t) +=! x(b, c, t + 2 * k) * w(c, k)",
        lambda x, w: functional.conv1d(x, w[:, None], dilation=2, groups=3),
        Data(2, 3, 9),
        Data(3, 3),
    ),
    like(
        "y(b, o, t) +=! w(o, c, k) * x(b, c, 3 * t + 2 * k)",
        lambda w, x: functional.conv1d(x, w, stride=3, dilation=2),
        Data(4, 3, 2),
        Data(2, 3, 11),
    ),
    like(
        "y(c, h, w) max=! x(c, 2 * h + i, 2 * w + j) where i in 0:3, j in 0:K",
        lambda x, k: functional.max_pool2d(x, (3, k), 2),
        Data(2, 8, 7),
        2,
    ),
    like(
        "y(c, i, j) +=! x(c, i + h, j + w) * w(c, h, w)",
        lambda x, w: functional.conv2d(x, w[:, None], groups=3),
        Data(3, 70, 75),
        Data(3, 3, 2),
        orders=1,
    ),
    like("y(i) +=! x(i - k + 2) * w(k)", lambda x, w: x.unfold(0, 3, 1) @ w.flip(0), Data(7), Data(3)),
    like(
        "def f(double(N) x) -> (y) { y(i) = x(N - 1 - i) + x(0) }",
        lambda x: x.flip(0) + x[0],
        Data(5),
        dtypes=["float64"],
    ),
    like("d(i) = x(i + 1) - x(i)", torch.diff, Data(6)),
    like("d(i) = x(i + 1) - x(i)", torch.diff, Data(1), orders=0),
    like("y(i) = x(i - 1) + x(i + 1) where i in 1:4", lambda x: functional.pad(x[:3] + x[2:], (1, 0)), Data(5)),
    like("y(i) = x(i) y(i) *= 2 where i in 1:3", lambda x: x * torch.tensor([1, 2, 2, 1]), Data(4)),
    like("e(b, d) +=! table(idx(b, n), d)", lambda table, idx: table[idx].sum(1), Data(5, 3), places(4, 2, high=5)),
    like("e(d, b) = x(b, idx(b), d + 1)", lambda x, idx: x[range(4), idx, 1:].T, Data(4, 5, 3), places(4, high=5)),
    like("y(i) = x(i / 2, i % 3) where i in 0:6", lambda x: x[[0, 0, 1, 1, 2, 2], [0, 1, 2, 0, 1, 2]], Data(3, 3)),
    like("y(j) = x(k(), j)", lambda x, k: x[k], Data(3, 4), places(high=3)),
    like(
        "y(i, j) = j <= i && !(x(i, j) > 2) ? x(i, j) * a : -inf",
        lambda x, a: (x * a).masked_fill((x > 2) | (torch.ones(3, 4).triu(1) > 0), -torch.inf),
        Data(3, 4),
        1.5,
    ),
    like(
        "y(i) = max(0.5f, x(i)) + 1 / sqrt(n) * clamp(x(i), -1, 1) - 2 ** -1",
        lambda x, n: x.clamp(min=0.5) + x.clamp(-1, 1) / 3 - 0.5,
        Data(9),
        9,
    ),
    like("y(i) = 1 where exists x(i)", lambda x: torch.ones(3).long(), Data(3), orders=0),
    like("n +=! long(1 < x(i))", lambda x: (x > 1).sum(), Data(9), orders=0),
    like("out(b, o) +=! x(b, i) * w(o, i)", functional.linear, Data(3, 0), Data(5, 0)),
    like("y(b, t) +=! x(b, t + k) * w(k)", lambda x, w: x.unfold(1, 2, 1) @ w, Data(0, 5), Data(2)),
    *(
        like(
            f"y(i) = {name}(x(i))",
            getattr(torch, name, None) or getattr(functional, name),
            Data(5, low=0.1, high=0.9),
            orders=0,
        )
        for name in UNARY.split()
    ),
    *(
        like(f"z(i) = {name}(x(i), y(i))", getattr(torch, name), Data(5, low=0.1), Data(5), orders=0)
        for name in ("max", "min", "fmax", "fmin", "pow", "atan2", "hypot", "fmod", "copysign")
    ),
]


@pytest.mark.parametrize("row", ROWS)
def test_against_pytorch(row):
    row.check()


def random_statement(rng):
    """Source that is also Python for one element, with the ranges of its indices and arrays that hold them."""
    ranges = {
        name: range(start := int(rng.integers(-1, 2)) * (name in "kl"), start + rng.integers(1, 5)) for name in "ijkl"
    }
    arrays = {}

    def element():
        subscripts, shape = [], []
        for _ in range(rng.integers(1, 4)):
            terms = [(int(rng.choice([1, 1, 1, 2, -1])), name) for name in rng.choice(list(ranges), rng.integers(1, 3))]
            lowest = sum(min(factor * ranges[name][0], factor * ranges[name][-1]) for factor, name in terms)
            highest = sum(max(factor * ranges[name][0], factor * ranges[name][-1]) for factor, name in terms)
            words = [name if factor == 1 else f"{factor} * {name}" for factor, name in terms]
            subscripts.append(" + ".join(words + [str(-lowest)] * (lowest != 0)))
            shape.append(highest - lowest + 1 + rng.integers(2))
            if rng.random() < 0.1:
                subscripts[-1] = f"({subscripts[-1]}) * k % {shape[-1]}"
        arrays[name := f"x{len(arrays)}"] = rng.uniform(-1, 1, shape)
        return f"{name}({', '.join(subscripts)})"

    def expression(depth):
        if depth == 0 or rng.random() < 0.2:
            return element() if rng.random() < 0.85 else rng.choice(["2", "0.5", "(j * 0.25)"])
        form = rng.choice(
            ["{} * {}"] * 4 + ["({} + {})", "({} - {})", "-{}", "sin({})", "max({}, {})", "{} / (2 + cos({}))"]
        )
        return form.format(*(expression(depth - 1) for _ in range(form.count("{}"))))

    return expression(3), ranges, arrays


def test_random_statements_match_plain_loops():
    reductions = {"+": np.sum, "*": np.prod, "max": np.max, "min": np.min}
    for seed in range(300):
        rng = np.random.default_rng(seed)
        value, ranges, arrays = random_statement(rng)
        operator = rng.choice(["+", "+", "+", *reductions])
        clauses = ", ".join(f"{name} in {span.start}:{span.stop}" for name, span in ranges.items())
        source = f"out(j, i) {operator}=! {value} where {clauses}"
        names = {name: lambda *at, array=array: array[at] for name, array in arrays.items()} | {
            "sin": np.sin,
            "cos": np.cos,
        }
        code = compile(value, "<kernel>", "eval")
        terms = [
            eval(code, names, dict(zip("jikl", at, strict=True))) for at in itertools.product(*map(ranges.get, "jikl"))
        ]
        want = reductions[operator](np.reshape(terms, (len(ranges["j"]), len(ranges["i"]), -1)), 2)
        inputs = [to_framework(rushlight, array).requires_grad_() for array in arrays.values()]
        function = kernel(source)
        got = function(*inputs)
        # Indices and numbers alone compute in float32.
        np.testing.assert_allclose(to_numpy(got), want, rtol=1e-5, atol=1e-5, err_msg=source)
        assert got.is_contiguous()
        if seed % 10 == 0 and operator == "+" and inputs and "max" not in value:
            assert rushlight.autograd.gradcheck(function, inputs), source


@pytest.mark.parametrize(
    "source",
    [
        "y(i, j) +=! a(i, k) * b(j, k)",
        "y(i, j) +=! 2 * exp(a(i, k)) * b(j, k) - b(i, k) * a(j, k) / 3",
        "y(i, j) +=! abs(a(i, k) - b(j, k))",
        "y(i, j) min=! a(i, k) + b(j, k)",
        "t(i, j, k) = a(i, k) - b(j, k); y(i, j) +=! t(i, j, k) * t(i, j, k)",
    ],
)
def test_the_whole_index_space_is_never_in_memory(source):
    function = kernel(source)
    function(rushlight.rand(64, 64), rushlight.rand(64, 64))
    assert max(graph.peak_bytes for graph in graphs(function)) <= 6 * 64 * 64 * 4


def test_signatures_and_arguments():
    scaled = kernel("y(i) = a * x(i); s +=! x(i) where i in 0:n")
    assert (scaled.parameters, scaled.outputs, repr(scaled)) == (
        ("a", "x", "n"),
        ("y", "s"),
        "<kernel(a, x, n) -> (y, s)>",
    )
    x = rushlight.arange(4.0)
    for function in (scaled, pickle.loads(pickle.dumps(scaled)), copy.deepcopy(scaled), rushlight.compile(scaled)):
        y, s = function(2, n=3, x=x)
        assert (y.tolist(), s.item()) == ([0, 2, 4, 6], 3)
    for args, kwargs, message in [
        ((2, x), {}, "did not get 'n'"),
        ((2, x, 3, 4), {}, "got 4 arguments"),
        ((2, x, 3), {"a": 1}, "got 'a' twice"),
        ((2, x, 3), {"b": 1}, "got 'b' as well"),
        ((2, [1.0], 3), {}, "'x' to be a tensor or a number, not list"),
        ((2, 1.0, 3), {}, "'x' to be a tensor, but got the number"),
        ((2, x, 2.5), {}, "must be integers"),
    ]:
        with pytest.raises(TypeError, match=message):
            scaled(*args, **kwargs)


def test_results_are_new_tensors():
    x = rushlight.ones(3)
    for source in ("y(i) = x(i)", "y(i) = float(x(i))", "x(i) += 1", "x(i) = 0 where i in 0:1, exists x(i)"):
        kernel(source)(x).zero_()
    first, second = kernel("def f(x) -> (a, b) { a(i) = -x(i) b(i) = a(i) }")(x)
    first.zero_()
    assert (x.tolist(), second.tolist()) == ([1] * 3, [-1] * 3)


def assert_points_at(error, source, message):
    """`source` has an @ before the place that the error must show."""
    before, after = source.split("@")
    line, column = before.count("\n") + 1, len(before.rpartition("\n")[2]) + 1
    text = (before + after).splitlines()[line - 1]
    assert message in str(error.value)
    assert str(error.value).endswith(f"at line {line}, column {column}:\n    {text}\n    {' ' * (column - 1)}^")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("y(i) = x(i@", "expected ',' or ')', but found the end"),
        ("y(i) = x(i) +@", "expected a value"),
        ("y(i) = x(i)\n z(i) @-= y(i)", "expected one of =, +=, *=, max= and min="),
        ("y(i) = x(i) @$ 2", "this character has no meaning"),
        ("y(i) = x(i) @× 2", "this character has no meaning"),
        ("y(i) = @1.2.3", "cannot read the number"),
        ("y(i) = @99999999999999999999", "cannot read the number"),
        ("y(i) = 0 < x(i) @< 1", "comparisons do not chain"),
        ("y(i) = x(i, @k)", "the index 'k' is not on the left"),
        ("y(i, @i) = x(i)", "distinct indices"),
        ("y(i) = x(i) + @x(i, i)", "'x' has 1 dimensions, but 2 subscripts"),
        ("y(i) = @exp(x(i), 2)", "takes 1 argument, but got 2"),
        ("y(i) = x(i); y(i) += @y(i - 1)", "only at the element that it writes"),
        ("y(i) +=! x(i + k) where k in 0:3, @k in 0:2", "two ranges"),
        ("y(@i) +=! x(i, k) where k in 0:i", "is a scalar, and cannot be an index"),
        ("y(i) +=! x(i, k) where k in 0:@n(0)", "cannot read a tensor"),
        ("def f(@flaot(N) x) -> (y) { y(i) = x(i) }", "no type named 'flaot'"),
        ("def f(x, @x) -> (y) { y(i) = x(i) }", "declared twice"),
        ("def f(float(N @+ 1) x) -> (y) { y(i) = x(i) }", "a size is a name or an integer"),
        ("def f(x) -> (y) { y(i) = @expp(x(i)) }", "not a parameter, a function or an earlier result"),
        ("def f(x) -> (y) { @y(i) += x(i, k) }", "Add a !"),
        ("def f(x) -> (y, @z) { y(i) = x(i) }", "never assigned"),
        ("def f(x) -> (y) { y(i) = x(i) } @def", "expected the end"),
    ],
)
def test_faults_in_the_source_are_pointed_at(source, message):
    with pytest.raises(ValueError) as error:
        kernel(source.replace("@", ""))
    assert_points_at(error, source, message)


@pytest.mark.parametrize(
    ("source", "shapes", "kind", "message"),
    [
        ("y(b, o) +=! x(b, i) * w(o, @i)", [(2, 3), (4, 5)], RuntimeError, "the size 3 in dimension 1 of 'x', but 5"),
        ("y(b) +=! @x(b, i)", [(2,)], RuntimeError, "to have 2 dimensions, but got the shape [2]"),
        ("y(@i) +=! x(i + k)", [(9,)], RuntimeError, "cannot infer the range of 'i'"),
        ("y(i) = @x(i - 1)", [(3,)], IndexError, "runs from -1 to 2"),
        ("y(i) +=! @x(i + k) * w(k)", [(3,), (5,)], IndexError, "runs from 0 to 4"),
        ("y(i) = @x(i) where i in 0:4", [(3,)], IndexError, "out of bounds for the size 3"),
        ("y(i) = x(i) where @i in 2:1", [(3,)], RuntimeError, "cannot have the range 2:1"),
        ("y(i) = x(@4611686018427387904 * i)", [(3,)], RuntimeError, "too large"),
        ("y(i) = x(i + 1 @/ 0)", [(3,)], RuntimeError, "division by zero"),
        ("y(i) = x(@idx(i))", [(3,), (2,)], TypeError, "must be an integer, but this is float32"),
        ("y(i) max=! x(i, @k)", [(3, 0)], IndexError, "no elements to choose from"),
        ("def f(double(N) @x) -> (y) { y(i) = x(i) }", [(3,)], TypeError, "to be float64, but got float32"),
        ("def f(float(N, @N) x) -> (y) { y +=! x(i, j) }", [(3, 4)], RuntimeError, "to have the size 3"),
    ],
)
def test_faults_in_the_arguments_are_pointed_at(source, shapes, kind, message):
    function = kernel(source.replace("@", ""))
    with pytest.raises(kind) as error:
        function(*map(rushlight.ones, shapes))
    assert_points_at(error, source, message)


def test_a_gather_checks_its_indices():
    with pytest.raises(IndexError, match="index 3 is out of bounds"):
        kernel("y(b, d) = table(idx(b), d)")(rushlight.ones(3, 2), rushlight.tensor([0, 3]))


@pytest.mark.parametrize(
    "source", ["", "y = " + "(" * 100_000, "y = 1" + " + 1" * 100_000, "y = " + "-" * 100_000 + "1"], ids=len
)
def test_empty_and_bottomless_sources_are_refused(source):
    with pytest.raises(ValueError, match=r"too deep|expected a statement"):
        kernel(source)
