from operator_cases import Data, Named, case, check_cases, refusal

BLOCK = Data(2, 3, 1, 4)
TWO = {"dtypes": ("float64", "uint8")}
VIEWS = [
    ("alias",), ("diagonal", 1, 1, 3), ("expand", (2, 2, -1, 5, 4)), ("narrow", 1, 1, 2), ("permute", (3, 0, 2, 1)),
    ("select", 1, -1), ("slice", 3, 1, None, 2), ("slice",), ("split", 2, 1), ("split_with_sizes", (1, 3), 3),
    ("squeeze",), ("squeeze", 2), ("squeeze", (0, 2)), ("transpose", 0, 3), ("unbind", 1), ("unfold", 3, 2, 1),
    ("unsqueeze", 1), ("view", (4, -1)),
]  # fmt: skip

test_copies = check_cases(
    *(case(f"{name}_copy", BLOCK, *args, **TWO) for name, *args in VIEWS),
    case("t_copy", Data(2, 3)),
    case("detach_copy", BLOCK, orders=0),
    case("view_copy", BLOCK, Named("int32"), dtypes=("float32",), orders=0, strides=False),
    case(lambda m, x: m.as_strided_copy(x.contiguous().clone(), (2, 2), (1, 2), 1), Data(3, 3), **TWO),
    case(lambda m, x: (m.select_copy(x, 0, 1).zero_(), x), BLOCK, orders=0),
    refusal("view_copy", BLOCK, (5, -1)),
    refusal("slice_copy", BLOCK, 0, 0, 2, 0),
)

test_scatters = check_cases(
    case("select_scatter", BLOCK, Data(2, 1, 4), 1, -1),
    case("slice_scatter", BLOCK, Data(2, 3, 1, 2), -1, 1, None, 2),
    case("slice_scatter", Data(3), Data(3)),
    case("diagonal_scatter", Data(3, 2, 4), Data(2, 2), 2, 0, 2),
    refusal("select_scatter", BLOCK, Data(4), 1, 0),
    refusal("slice_scatter", Data(4), Data(3), 0, 2),
    refusal("diagonal_scatter", Data(3, 3), Data(1)),
)
