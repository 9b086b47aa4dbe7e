"""Factories, copies and conversions."""

from operator_cases import ALL, NUMBERS, Data, Named, case, check_cases, refusal

BLOCK = Data(2, 3, 4, 5)
ONCE = {"dtypes": ("float32",)}
FORMATS = [Named(name) for name in ("preserve_format", "contiguous_format", "channels_last")]
CASTS = ("bool", "byte", "char", "short", "int", "long", "half", "bfloat16", "float", "double")
INF = float("inf")


def form(tensor):
    """All that there is to compare about an uninitialised tensor."""
    return tuple(tensor.shape), tensor.stride(), str(tensor.dtype).split(".")[1], tensor.requires_grad


def with_strides(tensor):
    return tensor, tensor.stride()


test_constants = check_cases(
    *(case(name, *size, **ONCE) for name in ("zeros", "ones") for size in ((2, 3), ((2, 0),), ((),))),
    *(case("ones", 3, dtype=Named(dtype), **ONCE) for dtype in ALL),
    *(case("full", (2, 3), value, **ONCE) for value in (True, -3, 0.5, INF)),
    case("full", (300, 200), 2.7, dtype=Named("int16"), **ONCE),
    *(case(name, BLOCK, dtypes=ALL) for name in ("zeros_like", "ones_like")),
    case("full_like", BLOCK, 2.5, dtypes=ALL),
    *(case(lambda m, x, to: with_strides(m.ones_like(x, memory_format=to)), BLOCK, to, **ONCE) for to in FORMATS),
    *(case(f"Tensor.{name}", Data(2), 3, 1, dtypes=ALL) for name in ("new_zeros", "new_ones")),
    case("Tensor.new_full", Data(2), (3,), 4, dtype=Named("int8")),
    case(lambda m, x: x.clone().fill_(2), BLOCK, dtypes=ALL),
    case(lambda m, x, value: x.clone().fill_(value), BLOCK, Data()),
    case(lambda m, x: x.clone().zero_(), BLOCK, dtypes=ALL),
    refusal("zeros", 2, -1),
    refusal("zeros", 2**62, 4),
    refusal("ones", 2.0),
    refusal("ones", 2, dtype=Named("int32"), requires_grad=True),
    refusal("full", (2,), 300, dtype=Named("uint8")),
    refusal("Tensor.fill_", Data(2), Data(2)),
    refusal("zeros_like", Data(2), memory_format=Named("channels_last")),
)

test_uninitialised = check_cases(
    case(lambda m: form(m.empty(2, 0, 3, dtype=m.int16)), **ONCE),
    case(lambda m: form(m.empty((2, 3, 4, 5), memory_format=m.channels_last, requires_grad=True)), **ONCE),
    case(lambda m: form(m.empty_strided((2, 3), (1, 5))), **ONCE),
    case(lambda m, x: form(m.empty_like(x)), BLOCK),
    case(lambda m, x: form(m.empty_like(x.expand(2, 3, 4))), Data(3, 1)),
    case(lambda m, x: form(x.new_empty(4, 2)), Data(2)),
    refusal("empty_strided", (2, 3), (1,)),
    refusal("empty_strided", (2,), (-1,)),
)

test_ranges = check_cases(
    *(
        case("arange", *bounds, **ONCE)
        for bounds in ((5,), (0,), (2.5,), (3, 3), (-2, 9, 3), (9, -2, -4), (0, 1, 0.1), (1, -1.0, -0.3), (70001,))
    ),
    case("arange", 2**60, 2**60 + 7, 3, **ONCE),
    case("arange", start=1, end=4, **ONCE),
    case("arange", Data(values=3, dtype="int64"), **ONCE),
    *(case("arange", 1, 100, 7, dtype=Named(dtype), **ONCE) for dtype in NUMBERS),
    case("arange", 0.5, 3.7, 1.5, dtype=Named("int32"), **ONCE),
    *(case("linspace", -1.5, 10.7, steps, **ONCE) for steps in (0, 1, 2, 5, 70001)),
    *(case("linspace", 100, 3.5, 6, dtype=Named(dtype), **ONCE) for dtype in NUMBERS),
    *(case("eye", *size, **ONCE) for size in ((0,), (3,), (2, 4), (4, 2))),
    *(case("eye", 2, dtype=Named(dtype), **ONCE) for dtype in ALL),
    refusal("arange", 0, 1, 0),
    refusal("arange", 1, 0),
    refusal("arange", 0, 1, -0.5),
    refusal("arange", INF),
    refusal("arange", 0, 1e30, 1e-3),
    refusal("arange", 2, dtype=Named("bool")),
    refusal("linspace", 0, 1, -1),
    refusal("eye", -1),
)


def copied(m, x, source):
    return x.clone().copy_(source)


test_copies = check_cases(
    case("clone", BLOCK, dtypes=ALL),
    *(case(lambda m, x, to: with_strides(x.clone(memory_format=to)), BLOCK, to) for to in FORMATS),
    *(case(lambda m, x, to: with_strides(x.contiguous(memory_format=to)), BLOCK, to) for to in FORMATS[1:]),
    *(case(copied, BLOCK, Data(3, 1, 5, low=0, dtype=dtype), dtypes=ALL, orders=0) for dtype in ALL),
    case(copied, BLOCK, Data(3, 1, 5)),
    case(copied, Data(3, 130, 140), Data(3, 130, 140, dtype="float64"), orders=0),
    *(case(f"Tensor.{name}", Data(2, 3, 4, low=0), dtypes=ALL, tolerance=1e-6) for name in CASTS),
    case("Tensor.to", BLOCK, Named("float64")),
    case("Tensor.to", BLOCK, Data(dtype="float64")),
    case("Tensor.to", BLOCK, "cpu", Named("int32")),
    case("Tensor.type_as", BLOCK, Data(dtype="float64")),
    case(lambda m, x: with_strides(x.to(memory_format=m.channels_last)), BLOCK),
    case(lambda m, x: (x.to(x.dtype) is x, x.to(x.dtype, copy=True) is x, x.contiguous() is x), BLOCK),
    case(lambda m, x: (x.cpu() is x) == x.is_cpu, BLOCK),
    refusal(copied, Data(3), Data(2, 3)),
    refusal(lambda m, x: x.expand(2, 3).copy_(x), Data(3)),
    refusal(lambda m, x: x[1:].copy_(x[:-1]), Data(3)),
    refusal("Tensor.contiguous", Data(3), memory_format=Named("channels_last")),
    refusal("Tensor.to", Data(3), "abacus"),
)

TRIANGLES = [(4, 3, 0), (3, 5, 1), (5, 3, -2), (3, 3, 7), (3, 3, -7), (0, 4, 1), (4, 0, 0)]

test_positions = check_cases(
    *(case(name, *shape, **ONCE) for name in ("tril_indices", "triu_indices") for shape in TRIANGLES),
    case("tril_indices", 3, 3, dtype=Named("int32"), **ONCE),
    *(case("logspace", -1, 2.5, steps, **ONCE) for steps in (0, 1, 8)),
    case("logspace", 0, 10, 11, 2, dtype=Named("int64"), **ONCE),
    *(case(name, Data(), 2, 5, **ONCE) for name in ("linspace", "logspace")),
    refusal("tril_indices", -1, 3),
    refusal("logspace", 0, 1, -1),
    *(refusal(name, Data(2), 2, 5) for name in ("linspace", "logspace")),
)

test_given_layouts = check_cases(
    case(lambda m: form(m.empty_permuted((2, 3, 4), (1, 2, 0))), **ONCE),
    case(lambda m, x: form(x.new_empty_strided((2, 3), (1, 4))), BLOCK, dtypes=("int8",)),
    case("scalar_tensor", 3, **ONCE),
    case("fill", BLOCK, 2, dtypes=ALL),
    *(refusal("empty_permuted", (2, 3), layout) for layout in ((0,), (0, 0), (0, 2))),
)
