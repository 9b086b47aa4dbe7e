"""Pointwise operators, copies and joins over every kind of strides, at sizes that reach the blocked paths."""

import itertools
import os

import numpy as np
import pytest
import torch
from processes import python_environment, run_python, succeeded

import rushlight

SIZES = (1, 2, 3, 5, 16, 17, 49, 65, 130, 600, 1025, 4100)
INTEGERS = ("uint8", "int8", "int16", "int32", "int64")
DTYPES = ("bool", *INTEGERS, "float16", "bfloat16", "float32", "float64")


def random_shape(rng):
    shape = []
    for _ in range(rng.integers(1, 4)):
        shape.append(int(rng.choice([size for size in SIZES if size * np.prod(shape) <= 80_000])))
    return [shape[i] for i in rng.permutation(len(shape))]


def on_both(array, dtype):
    return [lib.from_numpy(array.copy()).to(getattr(lib, dtype)) for lib in (rushlight, torch)]


def random_views(rng, shape, dtype, steps=(1, 1, 1, 1, 2, 3, 0, 0)):
    """The same view in both frameworks, with gaps, broadcasts and any order of dimensions."""
    strides, extent = [0] * len(shape), 1
    for dim in rng.permutation(len(shape)) if rng.random() < 0.5 else reversed(range(len(shape))):
        strides[dim] = extent * int(rng.choice(steps))
        extent = max(extent, strides[dim] * shape[dim] + int(rng.random() < 0.2))
    values = rng.integers(0, 2, extent) if dtype == "bool" else rng.integers(-100, 100, extent)
    return [base.as_strided(shape, strides) for base in on_both(values, dtype)]


def assert_same(ours, theirs, note=""):
    assert str(ours.dtype).split(".")[1] == str(theirs.dtype).split(".")[1], note
    if theirs.dtype == torch.bfloat16:
        ours, theirs = ours.float(), theirs.float()
    np.testing.assert_array_equal(ours.numpy(), theirs.numpy(), note, strict=True)


@pytest.mark.parametrize("dtype", DTYPES)
def test_operands_with_any_strides(dtype):
    rng = np.random.default_rng(0)
    for _ in range(50):
        shape = random_shape(rng)
        a, b = random_views(rng, shape, dtype), random_views(rng, shape, rng.choice([dtype, dtype, *DTYPES]))
        mask, target = random_views(rng, shape, "bool"), random_views(rng, shape, dtype, steps=(1, 1, 2))
        for statement in ("a + b", "a < b", "a.where(mask, b)", "a.contiguous()", "target.mul_(a)", "target.copy_(b)"):
            results = [eval(statement, {"a": a[i], "b": b[i], "mask": mask[i], "target": target[i]}) for i in (0, 1)]
            assert_same(*results, f"{statement} {shape} {a[1].stride()} {b[1].stride()} {target[1].stride()}")


LONG_STATEMENTS = (
    "a + b; a.t() + b.t(); a[:, 1:] * b[:, :-1]; a[:, ::2] - b[:, 1::2]; a * b[0]; a * b[:, :1]; a < b; a.double(); "
    "a.flip(0); a.flip(1); a.t().contiguous(); a + b.view(a.shape[::-1]).t(); a.clone().mul_(b); a.clone().fill_(7); "
    "a.view(-1, 3).flip(0); a.view(-1, 3) + b[0, :3]; a.view(-1, 33) * b.view(33, -1).t(); a.view(-1)[5:].clone(); "
    "b.clone()[:, 3:].copy_(a[:, 3:]); a.where((a < 9).view(a.shape[::-1]).t(), b.view(a.shape[::-1]).t().double())"
)


@pytest.mark.parametrize(("dtype", "rows"), [("float64", 1544), ("float32", 1051), ("bfloat16", 1571), ("uint8", 3002)])
def test_operands_that_are_larger_than_the_caches(dtype, rows):
    """These are transposed by panels. With AMD's 32 MB of L3 cache, float64 is also streamed where lines are whole."""
    values = np.random.default_rng(6).integers(0, 100, (2, rows, 2046), dtype=np.uint8)
    a, b = on_both(values[0], dtype), on_both(values[1], dtype)
    for statement in LONG_STATEMENTS.split("; "):
        ours, theirs = (eval(statement, {"a": a[i], "b": b[i]}) for i in (0, 1))
        as_bytes = ours.contiguous().view(rushlight.uint8).numpy(), theirs.contiguous().view(torch.uint8).numpy()
        assert ours.shape == theirs.shape and np.array_equal(*as_bytes), statement


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32"])
@pytest.mark.parametrize("channels", [2, 3, 4, 7, 15])
def test_pixels_are_flipped(dtype, channels):
    for width in (64, 65, 203):
        ours, theirs = on_both(np.random.default_rng(7).integers(0, 256, (3, width, channels)), dtype)
        for dims in ((1,), (2,), (1, 2), (0, 1, 2)):
            assert_same(ours.flip(dims), theirs.flip(dims), f"{width} {dims}")


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_with_numbers(dtype):
    limits = np.iinfo(dtype)
    x = np.random.default_rng(8).integers(limits.min, limits.max, 203, dtype, endpoint=True)
    a = on_both(x, dtype)
    for statement in (
        "a * 3",
        "100 - a",
        "a.add(a, alpha=5)",
        "a.addcmul(a, a, value=3)",
        "a.clamp(2, 50)",
        "a.ceil()",
    ):
        assert_same(*(eval(statement, {"a": side}) for side in a), statement)
    for count in (0, 1, 7, 8, 15, 16, 31, 32, 63, 64, 127, *([-1] if limits.min else [])):
        np.testing.assert_array_equal((a[0] << count).numpy(), x << count, f"left by {count}")
        np.testing.assert_array_equal((a[0] >> count).numpy(), x >> count, f"right by {count}")


@pytest.mark.parametrize("dtype", DTYPES)
def test_logical_operators_see_every_bit(dtype):
    size = getattr(torch, dtype).itemsize
    bits = np.append(
        np.uint64(1) << np.arange(1 if dtype == "bool" else 8 * size, dtype=np.uint64), np.zeros(9, np.uint64)
    )
    patterns = np.random.default_rng(9).choice(bits, (2, 700)).astype(f"u{size}").view(np.uint8)
    sides = [lib.from_numpy(patterns).view(getattr(lib, dtype)) for lib in (rushlight, torch)]
    for statement in (
        *(f"a.logical_{name}(b)" for name in ("and", "or", "xor")),
        *("a.bool()", "a.logical_not()", "a.clone().logical_xor_(b)", "a.logical_and(b > 0)", "a.signbit()"),
    ):
        assert_same(*(eval(statement, {"a": side[0], "b": side[1]}) for side in sides), statement)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_parts_of_floats_over_whole_vectors(dtype):
    rng = np.random.default_rng(10)
    limits = np.finfo(dtype)
    edges = np.array([0, limits.smallest_subnormal, limits.tiny, 1, limits.max, np.inf, np.nan], dtype)
    sizes = 2.0 ** rng.uniform(limits.minexp - limits.nmant, limits.maxexp - 1, 2000)
    x = rng.permutation(np.concatenate([sizes.astype(dtype), np.tile(edges, 99)])) * rng.choice([-1, 1], 2693).astype(
        dtype
    )
    a, others, exponents = rushlight.from_numpy(x), rng.permutation(x), rng.integers(-1200, 1200, len(x), np.int32)
    with np.errstate(all="ignore"):
        pairs = [
            *zip(a.frexp(), np.frexp(x), strict=True),
            (a.ldexp(rushlight.from_numpy(exponents)), np.ldexp(x, exponents)),
            (a.nextafter(rushlight.from_numpy(others)), np.nextafter(x, others)),
            (a.nextafter(rushlight.zeros((), dtype=a.dtype)), np.nextafter(x, x.dtype.type(0))),
        ]
    for ours, expected in pairs:
        np.testing.assert_array_equal(ours.numpy(), expected, strict=True)


@pytest.mark.parametrize("dtype", ["uint8", "bfloat16", "float32", "float64"])
def test_pieces_with_any_strides_are_joined(dtype):
    rng = np.random.default_rng(1)
    for _ in range(40):
        shape = random_shape(rng)
        dim = int(rng.integers(len(shape)))
        shapes = [[*shape[:dim], size, *shape[dim + 1 :]] for size in (shape[dim], 0, 1, shape[dim])]
        pieces = [random_views(rng, each, rng.choice([dtype, dtype, "bool"]), (1,) * 9 + (2, 0)) for each in shapes]
        ours, theirs = zip(*pieces, strict=True)
        assert_same(rushlight.cat(ours, dim), torch.cat(theirs, dim), f"{shape} {dim}")
        assert_same(rushlight.stack(ours[::3], dim + 1), torch.stack(theirs[::3], dim + 1), f"{shape} {dim}")


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_wrap_and_divide_exactly_over_their_whole_range(dtype):
    rng = np.random.default_rng(2)
    limits = np.iinfo(dtype)
    edges = np.array([limits.min, limits.max, 1, 2, 7, 31, 32, 63, 64, -1, -3, 2**50, -(2**50)]).astype(dtype)
    spread = rng.integers(limits.min, limits.max, (2, 4000), dtype) >> rng.integers(limits.bits, size=(2, 4000))
    x = np.concatenate([np.repeat(edges, len(edges)), np.sort(spread[0])]).astype(dtype)
    y = np.concatenate([np.tile(edges, len(edges)), spread[1] >> (limits.bits // 4)]).astype(dtype)
    y[y == 0] = 1
    a, b = on_both(x, dtype), on_both(y, dtype)
    for statement in ("a + b", "a - b", "a * b", "-a", "a.abs()", "a.sign()", "a**2", "a**3", "a.maximum(b)", "a >= b"):
        assert_same(*(eval(statement, {"a": a[i], "b": b[i]}) for i in (0, 1)), statement)
    with np.errstate(over="ignore"):
        for name in ("floor_divide", "remainder", "fmod", "left_shift", "right_shift"):
            ours = getattr(rushlight, f"bitwise_{name}" if "shift" in name else name)(a[0], b[0])
            np.testing.assert_array_equal(ours.numpy(), getattr(np, name)(x, y), name)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_16_bit_floats_are_computed_in_float32_and_rounded_once(dtype):
    patterns = np.arange(-(2**15), 2**15 - 1, dtype=np.int16)
    a, b = (
        rushlight.from_numpy(bits).view(getattr(rushlight, dtype))
        for bits in (patterns, np.random.default_rng(5).permutation(patterns))
    )
    for statement in (
        *("a + b", "a * 1.001", "0.3 - a", "a / b", "a.sqrt()", "a.relu()", "a.maximum(b)", "a**2", "a.round()"),
        *("a.add(b, alpha=0.3)", "a.addcmul(b, b)", "a.lerp(b, 0.3)", "a.where(a < b, b)", "F.hardswish(a)"),
    ):
        functional = {"F": rushlight.nn.functional}
        wide = eval(statement, functional, {"a": a.float(), "b": b.float()}).numpy()
        assert_same(
            eval(statement, functional, {"a": a, "b": b}), torch.from_numpy(wide).to(getattr(torch, dtype)), statement
        )


def test_every_conversion_of_a_long_run():
    rng = np.random.default_rng(3)
    for source, target in itertools.permutations(DTYPES, 2):
        values = rng.uniform(0, 127, 1501) * (rng.random(1501) < 0.9)
        if "float" not in source:
            values = rng.integers(-(2**62), 2**62, 1501) >> np.sort(rng.integers(0, 64, 1501))
        elif target not in INTEGERS:
            values *= rng.choice([1, -1, 1e-7, 1e3, 1e37, np.nan], 1501, p=[0.5, 0.2, 0.1, 0.1, 0.09, 0.01])
        elif target == "int64" and source != "float16":
            values[700:] *= -(2.0**40)
        ours, theirs = on_both(values, source)
        assert_same(ours.to(getattr(rushlight, target)), theirs.to(getattr(torch, target)), f"{source} to {target}")


@pytest.mark.filterwarnings("ignore:ComplexHalf")
@pytest.mark.parametrize("target", ["complex32", "complex64", "complex128"])
def test_complex_numbers_are_made_from_operands_with_any_strides(target):
    rng = np.random.default_rng(11)
    for _ in range(25):
        shape, part = random_shape(rng), rng.choice(["float32", "float64"])
        a, b, c = (random_views(rng, shape, dtype) for dtype in (part, part, rng.choice(DTYPES)))
        for statement in ("lib.complex(a, b)", "lib.complex(a, b).transpose(0, -1)[..., ::2]", "c"):
            made = [
                eval(statement, {"lib": lib, "a": a[i], "b": b[i], "c": c[i]}).to(getattr(lib, target)).to(lib.cdouble)
                for i, lib in enumerate((rushlight, torch))
            ]
            assert_same(*made, f"{statement} {shape}")


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_floats_beyond_int32_convert_as_they_do_alone(dtype):
    values = np.random.default_rng(12).choice(
        [3.5, -7.25, 2.0**31, -(2.0**31), 3e9, np.inf, np.nan], 99, p=[0.4] * 2 + [0.04] * 5
    )
    tensor = on_both(values, dtype)[0]
    assert tensor.int().tolist() == [element.int().item() for element in tensor]


def test_any_nonzero_byte_is_true():
    raw = np.resize(np.array([0, 1, 2, 128, 255], np.uint8), 5003)
    odd, plain = rushlight.from_numpy(raw.view(bool)), rushlight.from_numpy(raw != 0)
    assert (odd == plain).all() and not (odd ^ plain).any()
    assert (odd & plain).sum().item() == odd.sum().item() == odd.float().sum().item() == np.count_nonzero(raw)
    other = np.roll(raw, 1)
    for name, count in [("logical_and", 2), ("logical_or", 2), ("logical_xor", 2), ("logical_not", 1)]:
        result = getattr(rushlight, name)(*[odd, rushlight.from_numpy(other.view(bool))][:count])
        np.testing.assert_array_equal(result.numpy().view(np.uint8), getattr(np, name)(*[raw, other][:count]))


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
@pytest.mark.parametrize(("shape", "dim"), [((3000, 3), 0), ((2, 70, 300), 1), ((5, 3000), 1)])
def test_softmax_of_lines_that_are_copied_first(shape, dim, dtype):
    values = np.random.default_rng(4).standard_normal((2, *shape))
    results = []
    for x, grad in zip(on_both(values[0], dtype), on_both(values[1], dtype), strict=True):
        y = x.requires_grad_().log_softmax(dim)
        y.backward(grad)
        results.append(np.stack([y.detach().float().numpy(), x.grad.float().numpy()]))
    np.testing.assert_allclose(*results, rtol=0, atol=1e-5 if dtype == "float32" else 0.13)


@pytest.mark.parametrize(("dtype", "lowest"), [("float32", -110), ("float64", -750)])
def test_softmax_keeps_its_digits_down_to_the_subnormal_numbers(dtype, lowest):
    logits = np.append(np.linspace(lowest, -40, 5001), [-np.inf, 0]).astype(dtype)
    limits = np.finfo(dtype)
    exact = np.exp(logits.astype(np.longdouble))
    error = np.abs(rushlight.from_numpy(logits).softmax(0).numpy() - exact / exact.sum())
    assert (error <= 4 * limits.eps * exact + limits.smallest_subnormal).all()


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
@pytest.mark.parametrize("length", [1, 2, 3, 8, 15, 16, 17, 1025, 40_001])
def test_complex_arithmetic_over_whole_and_partial_vectors(dtype, length):
    rng = np.random.default_rng(0)
    a, b = (rng.normal(size=(2, length, 2)) @ [1, 1j]).astype(dtype)
    b[::5] = b[::5].real
    expressions = "a + b, a.sub(b, alpha=2 - 1j), a * b, a * b.real, 2j * a, a / b, 1 / b, -a, a.abs(), a.sgn()"
    ours, theirs = (eval(expressions, {"a": lib.from_numpy(a), "b": lib.from_numpy(b)}) for lib in (rushlight, torch))
    for result, expected in zip(ours, theirs, strict=True):
        tolerance = 8 * np.finfo(dtype).eps
        np.testing.assert_allclose(result.numpy(), expected.numpy(), rtol=tolerance, atol=tolerance)


@pytest.mark.skipif("RUSHLIGHT_MAX_ISA" in os.environ, reason="this is already a run with capped instructions")
def test_the_baseline_instructions_agree():
    options = ["-q", "-p", "no:cacheprovider", "-k", "not caches"]
    succeeded(run_python("-m", "pytest", *options, __file__, env=python_environment(RUSHLIGHT_MAX_ISA="DEFAULT")))
