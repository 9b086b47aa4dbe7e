from operator_cases import ALL, INTEGERS, NUMBERS, WIDE_FLOATS, Data, case, check_cases, refusal

INF, NAN = float("inf"), float("nan")
SPECIAL = [0.0, -0.0, 1.0, -1.0, 1.5, -2.0, 200.0, -200.0, INF, -INF, NAN]
EVERYWHERE = ("exp", "exp2", "expm1", "tanh", "sigmoid")
POSITIVE = ("log", "log2", "log10", "log1p", "sqrt", "rsqrt")

test_functions = check_cases(
    *(case(name, Data(2, 3, 7), dtypes=ALL) for name in EVERYWHERE),
    *(case(name, Data(2, 3, 7, low=0.1), dtypes=ALL) for name in POSITIVE),
    *(case(name, Data(*shape, low=0.1)) for name in ("exp", "log") for shape in ((), (0, 3))),
    *(case(name, Data(values=SPECIAL), orders=0) for name in EVERYWHERE + POSITIVE),
)

test_pow = check_cases(
    *(case("pow", Data(2, 3, 7), exponent, dtypes=NUMBERS) for exponent in (0, 1, 2, 3, 5)),
    *(case("pow", Data(2, 3, 7, low=0.5), exponent) for exponent in (0.5, -0.5, -1, -2, -3, 1.7, 2.0)),
    *(case("pow", Data(values=SPECIAL), x, dtypes=WIDE_FLOATS, orders=0) for x in (0, 2, 3, 0.5, -0.5, -1, -2, 1.7)),
    *(case("pow", base, Data(3, 7), dtypes=NUMBERS) for base in (2, 0.7)),
    case("pow", Data(9, low=0), 0.5, dtypes=(*INTEGERS, "bool")),
    case("pow", Data(values=[True, False]), 2, dtypes=("bool",)),
    case("pow", Data(2, 3, 7, low=0.5), Data(7)),
    case("pow", Data(40, 7), Data(7, low=-3, high=30), dtypes=INTEGERS),
    case("pow", Data(3, 7, low=0.5), Data(7, dtype="int32")),
    case("pow", Data(3, 7, low=1, dtype="int32"), Data(7), dtypes=WIDE_FLOATS, tolerance=1e-6),
    case("pow", Data(values=[[x] for x in SPECIAL]), Data(values=SPECIAL), dtypes=WIDE_FLOATS, orders=0),
    case("pow", Data(values=[0.0] * 5), Data(values=[0.0, 0.5, 1.0, 2.0, -1.0]), dtypes=WIDE_FLOATS, orders=1),
    *(case("pow", Data(values=[0.0, 1.0]), exponent, orders=1) for exponent in (0, 0.5, 1, 2)),
    case("pow", 0, Data(values=[0.0, 2.0, -1.0]), orders=1),
    case(lambda m, x, y: (x**2, 2**x, x**y), Data(5, low=0.5), Data(5)),
    refusal("pow", Data(3), -1, dtypes=("int64",)),
    refusal("pow", Data(3), 300, dtypes=("int8",)),
    refusal("pow", Data(3), Data(3), dtypes=("bool",)),
    refusal("Tensor.pow_", Data(3), 0.5, dtypes=("int64",)),
    refusal("Tensor.exp_", Data(3), dtypes=("int64",)),
)

COLUMN, ROW = Data(values=[[x] for x in SPECIAL]), Data(values=SPECIAL)

test_other_powers = check_cases(
    case("pow", COLUMN, Data(values=[0.5, -0.5, 4.0, 5.0, -3.0, 1e-3, 1e30]), dtypes=WIDE_FLOATS, orders=0),
    case("pow", ROW, Data(values=0.5), dtypes=WIDE_FLOATS, orders=0),
    case("float_power", Data(2, 3, 7, low=0.5), Data(7), dtypes=ALL),
    case("float_power", Data(7, low=0.5), 1.7, dtypes=("float64", "int32")),
    case("float_power", 1.7, Data(7)),
    case("Tensor.float_power_", Data(7, low=0.5), Data(7), dtypes=("float64",), orders=0),
    refusal("Tensor.float_power_", Data(3), 2),
)

test_logarithms_of_pairs = check_cases(
    *(case(name, Data(2, 3, 7), Data(7)) for name in ("logaddexp", "logaddexp2")),
    *(case(name, COLUMN, ROW, dtypes=WIDE_FLOATS, orders=0) for name in ("logaddexp", "logaddexp2")),
    *(
        row
        for name in ("xlogy", "special.xlog1py")
        for row in (
            case(name, Data(2, 3, 7), Data(7, low=0.1), dtypes=ALL),
            case(name, 2, Data(7, low=0.1)),
            case(name, Data(7), 2),
            case(name, COLUMN, ROW, dtypes=WIDE_FLOATS, orders=0),
            case(name, Data(values=[0.0] * 4), Data(values=[-2.0, -1.0, 0.0, 3.0]), orders=1),
        )
    ),
    refusal("logaddexp", Data(3), Data(3), dtypes=("int64",)),
)

test_logit = check_cases(
    *(case("logit", Data(2, 3, 7, low=0.02, high=0.98), eps, dtypes=ALL) for eps in (None, 0.25)),
    *(
        case("logit", Data(values=[0.0, 0.25, 0.75, *SPECIAL[2:]]), eps, dtypes=WIDE_FLOATS, orders=1)
        for eps in (None, 0.25, -1.0)
    ),
)
