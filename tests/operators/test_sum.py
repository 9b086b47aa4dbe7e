from operator_cases import ALL, FLOATS, NUMBERS, WIDE_FLOATS, Data, Named, case, check_cases, refusal

INF, NAN = float("inf"), float("nan")
REDUCTIONS = [
    ((), None),
    ((), 0),
    ((37,), -1),
    ((2, 3, 4, 5), None),
    ((2, 19, 4, 5), (0, 2, 3)),
    ((2, 3, 4, 5), (2, 3)),
    ((2, 3, 4, 5), 1),
    ((3, 1, 4), 1),
    ((0, 3), 0),
    ((0, 3), 1),
]
SPECIAL = Data(values=[[1.0, INF, 2.0], [INF, -INF, 0.0], [NAN, 1.0, 0.0], [0.0, -0.0, 0.0]])
EXACT = tuple(dtype for dtype in ALL if dtype not in ("float16", "bfloat16"))

test_sum = check_cases(
    *(case("sum", Data(*shape), dim, dtypes=ALL) for shape, dim in REDUCTIONS),
    case("sum", Data(3, 4, 5), (0, -1), keepdim=True),
    case("sum", Data(3, 4), ()),
    *(
        case(name, Data(rows, width), 0, dtypes=("float64", "float32", "int64"), orders=0)
        for name in ("sum", "amax")
        for rows in (80, 9001)
        for width in (2, 3, 15)
    ),
    case("sum", SPECIAL, 1, orders=0),
    case("sum", Data(3, 4), 1, dtype=Named("float64"), dtypes=ALL),
    *(
        case(lambda m, x, to: x.sum(1, dtype=to), Data(3, 4), Named(to), dtypes=EXACT, orders=0)
        for to in ("int8", "bool")
    ),
    case("Tensor.sum_to_size", Data(2, 3, 4), 3, 1),
    case("Tensor.sum_to_size", Data(2, 3, 4), (4,)),
    case("Tensor.sum_to_size", Data(), (), dtypes=ALL),
    case("nansum", SPECIAL, 1),
    *(case("nanmean", Data(*shape), dim) for shape, dim in REDUCTIONS),
    case("nanmean", Data(values=[[1.0, NAN, 4.0], [2.0, 3.0, NAN]]), 1, keepdim=True),
    case("nanmean", SPECIAL, 1, dtype=Named("float64"), orders=0),
    refusal("nanmean", Data(3), dtypes=("int64",)),
    case("nansum", Data(3, 4), dtypes=ALL),
    refusal("sum", Data(3, 4), 2),
    refusal("sum", Data(3, 4), (1, -1)),
    refusal("Tensor.sum_to_size", Data(3, 4), 2),
)

test_mean = check_cases(
    *(case("mean", Data(*shape), dim) for shape, dim in REDUCTIONS),
    case("mean", Data(3, 4, 5), (0, 2), True),
    case("mean", Data(3, 4), 0, dtype=Named("float32"), dtypes=EXACT),
    case("mean", Data(3000, low=100, high=200), dtypes=FLOATS, orders=0),
    refusal("mean", Data(3), dtypes=("int64",)),
    refusal("mean", Data(3), dtype=Named("int32")),
)

test_counting = check_cases(
    *(
        case(name, Data(*shape, low=0, high=2), dim, dtypes=("bool", "uint8", "int64", "float32"))
        for name in ("any", "all", "count_nonzero")
        for shape, dim in [*REDUCTIONS, ((2, 3), ())]
    ),
    *(case(name, SPECIAL, 1) for name in ("any", "all", "count_nonzero")),
    case("all", Data(3, 4), 1, keepdim=True, dtypes=ALL),
    case("any", Data(values=[0.0, 1e-300]), dtypes=("float64",)),
)

test_closeness = check_cases(
    case(lambda m, x: (m.equal(x, x.clone()), x.equal(x.t()), x.equal(x * 0)), Data(3, 4), dtypes=NUMBERS, orders=0),
    case(lambda m, x: (m.equal(x, x), m.equal(x.narrow(0, 0, 0), x.narrow(0, 1, 0))), SPECIAL, orders=0),
    case("isclose", Data(9, 9), Data(9), 0.5, 0.25, dtypes=EXACT),
    case("isclose", Data(9, 9), Data(9), 0, 0, dtypes=EXACT),
    *(
        case(name, SPECIAL, other, rtol=2.0, equal_nan=equal_nan, dtypes=WIDE_FLOATS)
        for name in ("isclose", "allclose")
        for other in (SPECIAL, Data(values=[INF, 1.0, NAN]))
        for equal_nan in (False, True)
    ),
    case(lambda m, x: (m.allclose(x, x * (1 + 1e-6)), x.allclose(x + 1e-3)), Data(9), dtypes=WIDE_FLOATS, orders=0),
    refusal("isclose", Data(3), Data(3, dtype="float64")),
    refusal("allclose", Data(3), Data(3), rtol=-1),
    refusal("allclose", Data(3), Data(4)),
)

test_prod = check_cases(
    *(case("prod", Data(*shape, low=-2, high=2), dim, dtypes=EXACT) for shape, dim in REDUCTIONS if type(dim) is int),
    *(case("prod", Data(*shape), dtypes=ALL) for shape in ((), (0,), (2, 3))),
    case("prod", Data(3, 4, 5), 1, keepdim=True),
    case("prod", Data(3, 4), 0, dtype=Named("float64"), dtypes=ALL, tolerance=1e-6),
    case(lambda m, x: x.prod(1, dtype=m.bool), Data(5, 3), dtypes=("int32",)),
    case(
        "prod",
        Data(values=[[2.0, 0.0, 3.0, 4.0, 5.0], [0.0, 2.0, 0.0, 3.0, 1.0], [0.0, 0.0, 0.0, 1.0, 2.0]]),
        1,
        orders=3,
    ),
    case("prod", SPECIAL, 1, orders=0),
    refusal("prod", Data(3, 4), 2),
)
