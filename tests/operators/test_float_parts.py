from operator_cases import ALL, FLOATS, WIDE_FLOATS, Data, case, check_cases, refusal

INF, NAN = float("inf"), float("nan")
EDGES = [0.0, -0.0, 1.0, -1.0, 0.3, -5.0, 6e-8, 1e-40, 65504.0, INF, -INF, NAN]


def exactly(m, name, x, y):
    """Whether each result is above and below its input, and the steps in units that the tolerance can't hide."""
    result = getattr(m, name)(x, y).double()
    step = result - x.double()
    return result, step > 0, step < 0, step.abs().log2()


test_parts = check_cases(
    *(case(name, Data(2, 3, 7), dtypes=ALL) for name in ("signbit", "angle")),
    *(case(name, Data(values=EDGES), orders=0) for name in ("signbit", "angle", "frexp")),
    *(case("frexp", Data(*shape, low=-99, high=99)) for shape in ((), (0, 2), (2, 3, 7))),
    case("ldexp", Data(2, 3, 7), Data(7), dtypes=ALL),
    case("ldexp", Data(2, 3, 7), Data(7, low=-9, high=9, dtype="int32")),
    case(
        "ldexp",
        Data(values=[1e-30, 0.0, 3.0]),
        Data(values=[200, 2000, -5000], dtype="int64"),
        dtypes=WIDE_FLOATS,
        orders=0,
    ),
    case("nextafter", Data(2, 3, 7), Data(7)),
    case("nextafter", Data(7), Data(7, dtype="float64")),
    case(exactly, "nextafter", Data(values=[[x] for x in EDGES]), Data(values=EDGES), dtypes=FLOATS, orders=0),
    refusal("frexp", Data(3), dtypes=("int64",)),
    refusal("nextafter", Data(3), Data(3), dtypes=("int64",)),
)

test_real_numbers_as_complex_ones = check_cases(
    *(
        case(name, Data(2, 3), dtypes=ALL)
        for name in ("real", "isreal", "conj", "conj_physical", "resolve_conj", "resolve_neg", "is_conj", "is_neg")
    ),
    case(lambda m, x: [f(x) is x for f in (m.real, m.conj, m.resolve_conj, m.positive)], Data(3), orders=0),
)
