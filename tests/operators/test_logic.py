from operator_cases import ALL, INTEGERS, NUMBERS, Data, case, check_cases, refusal

INF, NAN = float("inf"), float("nan")
SPECIAL = Data(values=[[0.0], [-0.0], [1.5], [INF], [-INF], [NAN]])
SPECIAL_ROW = Data(values=[0.0, -0.0, 1.5, INF, -INF, NAN])
COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
BITS = (*INTEGERS, "bool")
MASK = Data(3, 1, 7, dtype="bool")

test_comparisons = check_cases(
    *(case(name, Data(2, 3, 37), Data(3, 1), dtypes=ALL, orders=0) for name in COMPARISONS),
    *(case(name, Data(37), number, dtypes=NUMBERS, orders=0) for name in COMPARISONS for number in (1, 0.5)),
    *(case(name, SPECIAL, SPECIAL_ROW, orders=0) for name in COMPARISONS),
    case("lt", Data(values=[2**60, 2**60 + 1]), Data(values=[2**60 + 1]), dtypes=("int64",)),
    *(case(name, SPECIAL_ROW, orders=0) for name in ("isnan", "isinf", "isfinite")),
    *(case(name, Data(4), dtypes=BITS) for name in ("isnan", "isinf", "isfinite")),
    refusal("eq", Data(2), Data(3)),
)

test_selection = check_cases(
    case("where", MASK, Data(3, 2, 7), Data(7), dtypes=ALL),
    case("where", MASK, Data(7), 0.5, dtypes=ALL),
    case("where", MASK, 1, 0),
    case("where", Data(6, dtype="bool"), SPECIAL, SPECIAL_ROW, orders=0),
    case(lambda m, x, mask, y: x.where(mask, y), Data(3, 2, 7), MASK, Data(7)),
    case("masked_fill", Data(3, 2, 7), MASK, 2, dtypes=ALL),
    case("masked_fill", Data(3, 2, 7), MASK, -INF),
    case(lambda m, x, mask: x.transpose(0, 2).masked_fill(mask, 1).view(-1), Data(7, 2, 3), MASK),
    case("masked_fill", Data(3, 2, 7), MASK, Data()),
    refusal("where", Data(2), Data(2), Data(2)),
    refusal("masked_fill", Data(2), Data(2, dtype="int64"), 1),
    refusal("masked_fill", Data(2), Data(2, dtype="bool"), Data(2)),
    refusal("masked_fill", Data(2), Data(2, dtype="bool"), 300, dtypes=("int8",)),
    refusal("Tensor.masked_fill_", Data(7), MASK, 1),
)

test_logical = check_cases(
    *(case(f"logical_{name}", Data(3, 9), Data(9), dtypes=ALL, orders=0) for name in ("and", "or", "xor")),
    *(case(f"logical_{name}", SPECIAL, SPECIAL_ROW, orders=0) for name in ("and", "or", "xor")),
    case("logical_not", Data(3, 9), dtypes=ALL, orders=0),
    case("logical_not", SPECIAL_ROW, orders=0),
)

test_bitwise = check_cases(
    *(case(f"bitwise_{name}", Data(3, 9, low=-99, high=99), Data(9), dtypes=BITS) for name in ("and", "or", "xor")),
    case("bitwise_not", Data(9, low=-99, high=99), dtypes=BITS),
    *(
        case(f"bitwise_{side}_shift", Data(9, 1, low=-99, high=99), Data(values=[0, 1, 7, 8, 40, 64]), dtypes=INTEGERS)
        for side in ("left", "right")
    ),
    case(lambda m, x, y: (x & y, x | 1, 1 ^ x, ~x, x << 2, x >> 1), Data(9), Data(9), dtypes=INTEGERS),
    refusal("bitwise_and", Data(2), Data(2)),
    refusal("bitwise_not", Data(2)),
)

test_infinities = check_cases(
    *(case(name, Data(2, 3), dtypes=ALL) for name in ("isposinf", "isneginf")),
    *(case(name, Data(values=[float(x) for x in ("inf", "-inf", "nan", "0")])) for name in ("isposinf", "isneginf")),
)
