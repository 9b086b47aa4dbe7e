"""Joining, rearranging and padding."""

from operator_cases import ALL, NUMBERS, WIDE_FLOATS, Data, case, check_cases, refusal

BLOCK = Data(2, 3, 4, 5)
BULK = {"dtypes": ("float32", "uint8"), "orders": 1}


def counts(values, dtype="int64"):
    return Data(values=values, dtype=dtype)


def from_channels_last(function):
    def run(m, x):
        result = function(m, x.contiguous(memory_format=m.channels_last))
        return result, result.stride()

    return run


test_joining = check_cases(
    *(case("cat", [BLOCK, BLOCK, BLOCK], dim, dtypes=ALL) for dim in (0, 1, -1)),
    case("cat", (Data(2, 1, 3), Data(2, 0, 3), Data(2, 4, 3)), dim=1),
    case("cat", [Data(0), Data(2, 3), Data(0), Data(2, 1)], 1),
    case("cat", [Data(0), Data(0)], 3),
    case("cat", [Data(2), Data(3, dtype="int32"), Data(1, dtype="float16")], dtypes=ALL),
    case("cat", [Data(9, 40, 130), Data(9, 30, 130)], 1, **BULK),
    case("concat", [Data(3)]),
    case("concatenate", [Data(2, 3), Data(2, 1)], axis=1),
    case(from_channels_last(lambda m, x: m.cat([x, x], 1)), BLOCK),
    case(from_channels_last(lambda m, x: m.cat([x, x.contiguous()], 1)), BLOCK),
    *(case("stack", [Data(2, 3, 4)] * 3, dim, dtypes=ALL) for dim in (0, 2, -1)),
    case("stack", [Data(), Data(dtype="int64")]),
    case("stack", [Data(0, 2)] * 2, 1),
    case("stack", [Data(40, 50)] * 40, **BULK),
    *(case("hstack", tensors) for tensors in ([Data(), Data(3)], [Data(2, 3), Data(2, 1)])),
    *(case("vstack", tensors) for tensors in ([Data(), Data(1)], [Data(3), Data(2, 3)])),
    refusal("cat", []),
    refusal("cat", [Data(), Data()]),
    refusal("cat", [Data(2, 3), Data(3)]),
    refusal("cat", [Data(2, 3), Data(2, 4)]),
    refusal("cat", [Data(2, 3), Data(0, 4)]),
    refusal("cat", [Data(2, 3)], 2),
    refusal("cat", [Data(2), 1]),
    refusal("stack", []),
    refusal("stack", [Data(2), Data(3)]),
    refusal("stack", [Data(2)], 2),
    refusal("vstack", []),
)

test_reordering = check_cases(
    *(case("flip", BLOCK, dims, dtypes=ALL) for dims in ((0,), (-1,), (1, 3), (0, 1, 2, 3), ())),
    case("flip", Data(), (0,)),
    case("flip", Data(0, 3), (0, 1)),
    case("flip", Data(5, 70, 130), (0, 2), **BULK),
    case(from_channels_last(lambda m, x: x.flip(2, 3)), BLOCK),
    *(case("roll", BLOCK, *how) for how in ((7,), (-1, 1), ((2, -9), (2, 3)), (5, -1), ((1, 1), (1, 1)))),
    case("roll", Data(), 3),
    case("roll", Data(0, 2), 1, 0),
    refusal("flip", BLOCK, (0, -4)),
    refusal("flip", BLOCK, (4,)),
    refusal("roll", BLOCK, 1, (0, 1)),
    refusal("roll", BLOCK, (1, 1)),
    refusal("roll", BLOCK, 1, 4),
)

test_repeating = check_cases(
    *(case("Tensor.repeat", Data(2, 3, 4), *times, dtypes=ALL) for times in ((1, 1, 1), (2, 1, 3), (2, 1, 2, 1))),
    case("Tensor.repeat", Data(2, 3), 0, 2),
    *(case("Tensor.repeat", Data(), times) for times in ((), (3, 2))),
    *(case("tile", Data(2, 3), times) for times in ((2,), (2, 1, 2))),
    *(case("repeat_interleave", Data(2, 3, 2), 3, dim, dtypes=ALL) for dim in (None, 0, -1)),
    case("repeat_interleave", Data(2, 3), 0, 1),
    case("repeat_interleave", Data(), 2),
    case("repeat_interleave", Data(2, 3), counts([2, 0, 3]), 1, output_size=5),
    *(case("repeat_interleave", Data(2, 3), counts(times), dim=0) for times in (2, [2])),
    *(case("repeat_interleave", counts([1, 0, 3], dtype)) for dtype in ("int64", "int32")),
    refusal("Tensor.repeat", Data(2, 3), 2),
    refusal("Tensor.repeat", Data(2), -1),
    refusal("repeat_interleave", Data(2), -1),
    refusal("repeat_interleave", Data(2), counts([1, -1])),
    refusal("repeat_interleave", Data(2), counts([1, 1, 1])),
    refusal("repeat_interleave", Data(2), counts([1, 1]), output_size=3),
    refusal("repeat_interleave", Data(2), 2, output_size=3),
)

test_triangles = check_cases(
    *(case(name, Data(2, 3, 5), offset) for name in ("tril", "triu") for offset in (0, 1, -2, 9, -(2**40))),
    *(case(name, Data(4, 3), dtypes=ALL) for name in ("tril", "triu")),
    case("tril", Data(values=[[1.0, float("nan")], [float("inf"), 2.0]]), orders=0),
    case("triu", Data(0, 3)),
    refusal("tril", Data(3)),
)

PAD = "nn.functional.pad"
MODES = ("reflect", "replicate", "circular")

test_padding = check_cases(
    *(case(PAD, BLOCK, amounts, dtypes=ALL) for amounts in ((), (1, 2), (0, 1, 2, 0, 1, 1, 0, 2), (-1, 2, 1, -3))),
    case(PAD, BLOCK, (1, 1, 2, 2), value=-1.5),
    case(PAD, Data(2, 3), (-3, 2), value=float("inf")),
    case(PAD, Data(0, 3), (1, 1, 1, 0), value=2, dtypes=NUMBERS),
    case("constant_pad_nd", Data(3), (2, 1), 7),
    *(
        case(PAD, data, amounts, mode, dtypes=(*WIDE_FLOATS, "uint8"))
        for mode in MODES
        for data, amounts in (
            (Data(2, 5), (4, 1)),
            (BLOCK, (2, 3, 1, 0)),
            (BLOCK, (1, 1, 2, 2, 0, 1)),
            (BLOCK, (2, -1, -1, 1)),
            (BLOCK, (0, 0, 0, 0)),
            (Data(0, 2, 3), (1, 1)),
        )
    ),
    case(PAD, Data(1, 2, 3), (7, 5), "replicate"),
    case(PAD, Data(1, 2, 3), (3, 3), "circular"),
    *(case(PAD, Data(2, 4), amounts, mode) for mode in MODES[:2] for amounts in ((-5, 3), (3, -5), (-3, 2))),
    case(from_channels_last(lambda m, x: m.nn.functional.pad(x, (1, 2, 2, 1))), BLOCK),
    case(from_channels_last(lambda m, x: m.nn.functional.pad(x, (1, 2, 2, 1), "reflect")), BLOCK),
    refusal(PAD, BLOCK, (1,)),
    refusal(PAD, Data(3), (1, 1, 1, 1)),
    refusal(PAD, BLOCK, (-3, -3)),
    refusal(PAD, BLOCK, (1, 1), value=300, dtypes=("uint8",)),
    refusal(PAD, Data(2, 3), (3, 0), "reflect"),
    refusal(PAD, Data(2, 3), (0, 4), "circular"),
    refusal(PAD, Data(2, 3), (-2, -1), "replicate"),
    refusal(PAD, Data(2, 3), (1, 1), "reflect", 1.0),
    refusal(PAD, Data(2, 3), (1, 1), "mirror"),
    *(refusal(PAD, BLOCK, (1, 1), mode) for mode in MODES),
)

RANKS = (Data(), Data(3), Data(2, 3), BLOCK)

test_raising_ranks = check_cases(
    *(case(f"atleast_{rank}d", *args) for rank in (1, 2, 3) for args in (RANKS, [RANKS], [Data()], [])),
    case("dstack", [Data(3), Data(1, 3), Data(1, 3, 2)]),
    case("column_stack", [Data(3), Data(3, 2)]),
    case("column_stack", [Data(), Data(1)]),
    refusal("dstack", []),
    refusal("column_stack", [Data(3), Data(2)]),
)

test_turning = check_cases(
    case("fliplr", BLOCK),
    case("flipud", BLOCK),
    case("rot90", Data(2, 3), dtypes=ALL),
    *(case("rot90", BLOCK, k, (-1, 1), dtypes=("float64",)) for k in range(-1, 5)),
    refusal("fliplr", Data(3)),
    refusal("flipud", Data()),
    *(refusal("rot90", BLOCK, 1, dims) for dims in ((0,), (1, -3), (0, 4))),
    refusal("rot90", Data(3)),
)

test_choosing = check_cases(
    *(
        case("combinations", Data(n), r, again, dtypes=("float32",))
        for n in (0, 1, 5)
        for r in (0, 1, 3)
        for again in (False, True)
    ),
    case("cartesian_prod", Data(2), Data(3), Data(2), dtypes=ALL),
    case("cartesian_prod", Data(2), Data(0)),
    case("cartesian_prod", Data(2)),
    refusal("combinations", Data(2, 2)),
    refusal("combinations", Data(2), -1),
    refusal("cartesian_prod", Data(2), Data(2, 2)),
)
