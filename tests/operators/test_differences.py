from operator_cases import ALL, WIDE_FLOATS, Data, case, check_cases, refusal

SAMPLES = Data(2, 4, 3)
INTEGRALS = ("trapezoid", "cumulative_trapezoid")
WIDE = {"dtypes": (*WIDE_FLOATS, "int64")}

test_diff = check_cases(
    case("diff", SAMPLES, dtypes=ALL),
    *(case("diff", SAMPLES, n, 1, Data(2, 1, 3), Data(2, 2, 3), **WIDE) for n in (0, 2, 9)),
    case("diff", Data(3), append=Data(1, dtype="float64"), **WIDE),
    case("diff", Data(0)),
    refusal("diff", Data()),
    refusal("diff", SAMPLES, -1),
    refusal("diff", SAMPLES, prepend=Data(2, 3, 3)),
)

test_integrals = check_cases(
    *(case(name, SAMPLES, x, dim=1, **WIDE) for name in INTEGRALS for x in (SAMPLES, Data(4), Data(4, 1))),
    *(case(name, SAMPLES, dx=0.5, **WIDE) for name in INTEGRALS),
    case("trapz", Data(2, 0), orders=0),
    case("trapz", Data(2, 1), Data(1)),
    *(refusal(name, SAMPLES, Data(4)) for name in INTEGRALS),
    refusal("trapezoid", Data()),
    refusal("trapezoid", SAMPLES, dtypes=("bool",)),
)
