from operator_cases import ALL, WIDE_FLOATS, Data, case, check_cases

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
    case("arcsin", Data(low=-1, high=1)),
)

test_atan2 = check_cases(
    case("atan2", Data(2, 3, 7), Data(7), dtypes=ALL),
    case("atan2", Data(values=[[x] for x in SPECIAL]), Data(values=SPECIAL), dtypes=WIDE_FLOATS, orders=0),
    case("atan2", Data(values=[0.0, 0.0, 1.0]), Data(values=[0.0, 1.0, 0.0]), orders=1),
)
