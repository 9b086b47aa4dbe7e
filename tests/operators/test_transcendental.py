from operator_cases import ALL, WIDE_FLOATS, Data, case, check_cases, refusal

INF, NAN = float("inf"), float("nan")
SPECIAL = [0.0, -0.0, 1.0, -1.0, 1.5, -2.0, 200.0, -200.0, INF, -INF, NAN]
DOMAINS = {
    **dict.fromkeys(("sin", "cos", "atan", "sinh", "cosh", "asinh", "erf", "erfc"), (-3, 3)),
    **dict.fromkeys(("asin", "acos", "atanh", "erfinv"), (-0.99, 0.99)),
    "tan": (-1.5, 1.5),
    "acosh": (1.1, 9),
}

test_functions = check_cases(
    *(case(name, Data(2, 3, 7, low=low, high=high), dtypes=ALL) for name, (low, high) in DOMAINS.items()),
    *(case(name, Data(values=SPECIAL), orders=0) for name in DOMAINS),
    case(lambda m, x: x.erfinv().mul_(2), Data(9, low=-0.9, high=0.9)),
    case("arcsin", Data(low=-1, high=1)),
)

test_atan2 = check_cases(
    case("atan2", Data(2, 3, 7), Data(7), dtypes=ALL),
    case("atan2", Data(values=[[x] for x in SPECIAL]), Data(values=SPECIAL), dtypes=WIDE_FLOATS, orders=0),
    case("atan2", Data(values=[0.0, 0.0, 1.0]), Data(values=[0.0, 1.0, 0.0]), orders=1),
)

test_lengths_and_angles = check_cases(
    case("hypot", Data(2, 3, 7), Data(7)),
    case("hypot", Data(values=[[x] for x in SPECIAL]), Data(values=SPECIAL), orders=0),
    case(lambda m, x: m.hypot(x, x) / x, Data(values=[1e-37, 1e-20, 1e20, 1e38]), dtypes=WIDE_FLOATS, orders=0),
    case(lambda m, x: m.hypot(x, x) / x, Data(values=[1e-307, 1e-170, 1e170, 1e308]), dtypes=("float64",), orders=0),
    *(case(name, Data(2, 3, 7), dtypes=ALL) for name in ("deg2rad", "rad2deg")),
    refusal("hypot", Data(3), Data(3), dtypes=("int64",)),
)
