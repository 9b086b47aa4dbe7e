from operator_cases import ALL, NUMBERS, Data, case, check_cases, refusal

INF, NAN = float("inf"), float("nan")
TIES = Data(values=[[1.0, 3.0, 3.0, 1.0], [-INF, -INF, -INF, -INF], [INF, 2.0, INF, 2.0]])
NANS = Data(values=[[1.0, NAN, INF, NAN], [NAN, -INF, 0.0, 1.0], [0.0, 1.0, 2.0, 3.0]])
ALONG = [((), 0), ((37,), 0), ((2, 19, 3, 5), 1), ((2, 3, 4, 5), -1), ((3, 1), 1), ((0, 3), 1)]

test_values = check_cases(
    *(
        row
        for name in ("amax", "amin")
        for row in (
            *(case(name, Data(*shape), dim, dtypes=ALL) for shape, dim in ALONG),
            case(name, Data(2, 3, 4, 5), dtypes=ALL),
            case(name, Data(2, 3, 4, 5), (0, 2), keepdim=True),
            case(name, TIES, 1),
            case(name, NANS, 1, orders=1),
            refusal(name, Data(0, 3)),
            refusal(name, Data(0, 3), 0),
        )
    ),
    case("aminmax", Data(3, 4), dtypes=ALL),
    case("aminmax", Data(3, 4), dim=1, keepdim=True),
)

test_indices = check_cases(
    *(
        row
        for name in ("argmax", "argmin")
        for row in (
            *(case(name, Data(*shape), dim, dtypes=NUMBERS) for shape, dim in ALONG),
            case(name, Data(2, 3, 4, 5), dtypes=NUMBERS),
            case(name, Data(2, 3), keepdim=True),
            *(case(name, data, dim) for data in (TIES, NANS) for dim in (None, 0, 1)),
            refusal(name, Data(0, 3)),
            refusal(name, Data(0, 3), 0),
            refusal(name, Data(3), dtypes=("bool",)),
        )
    )
)

test_max_and_min = check_cases(
    *(
        row
        for name in ("max", "min")
        for row in (
            *(case(name, Data(*shape), dim, dtypes=ALL) for shape, dim in ALONG),
            case(name, Data(2, 3, 4), dim=1, keepdim=True),
            case(name, Data(2, 3, 4), dtypes=ALL),
            case(name, Data(3, 4), Data(4), dtypes=ALL),
            case(name, Data(3, 4), Data(1), dtypes=("int64",)),
            *(case(name, data, *dim) for data in (TIES, NANS) for dim in ((), (1,))),
            refusal(name, Data(0)),
            refusal(name, Data(0, 3), 0),
            refusal(name, Data(3), dtypes=("uint64",)),
        )
    ),
    case(lambda m, x: (x.max(1).values, x.min(0).indices), Data(3, 4)),
)
