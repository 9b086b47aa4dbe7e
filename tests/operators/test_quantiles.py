from operator_cases import ALL, NUMBERS, WIDE_FLOATS, Data, case, check_cases, refusal

NAN = float("nan")
ALONG = [((), 0), ((37,), 0), ((2, 8, 3), 1), ((3, 1), -1)]
GAPS = Data(values=[[4.0, NAN, 1.0, 3.0, NAN], [NAN, NAN, NAN, NAN, NAN], [5.0, 2.0, 7.0, 6.0, 0.0]])
TENTHS = Data(values=[i / 10 for i in range(11)], grad=False)
INTERPOLATIONS = ("linear", "lower", "higher", "midpoint", "nearest")

test_nanmedian = check_cases(
    *(case("nanmedian", Data(*shape), dim, dtypes=WIDE_FLOATS) for shape, dim in [*ALONG, ((0, 3), 1)]),
    case("nanmedian", GAPS, 1, keepdim=True),
    *(case("nanmedian", Data(values=values)) for values in ([2.0, NAN, 1.0, 2.0, 3.0], [NAN, NAN])),
    case("nanmedian", Data(0), orders=0),
    case("nanmedian", Data(4, 5), dtypes=NUMBERS, orders=0),
    refusal("nanmedian", Data(0, 3), 0),
)

test_quantile = check_cases(
    *(
        row
        for name in ("quantile", "nanquantile")
        for row in (
            *(
                case(name, Data(*shape), q, dim, keepdim, dtypes=WIDE_FLOATS, strides=False)
                for shape, dim in [*ALONG, ((3, 4), None)]
                for q, keepdim in ((0.3, False), (Data(2, low=0, high=1), True))
            ),
            *(
                case(name, data, q, -1, interpolation=how, dtypes=WIDE_FLOATS, orders=1, strides=False)
                for data, q in ((GAPS, TENTHS), (Data(11), TENTHS), (Data(11), 0.3), (Data(31), 0.1))
                for how in INTERPOLATIONS
            ),
            *(refusal(name, Data(3), q) for q in (-0.1, 1.1, NAN, Data(values=[0.5, 2.0]), Data(values=[[0.5]]))),
            refusal(name, Data(0), 0.5),
            refusal(name, Data(3), 0.5, dtypes=("int64",)),
            refusal(name, Data(3), 0.5, interpolation="cubic"),
            refusal(name, Data(3), 0.5, 1),
        )
    )
)

# PyTorch leaves open which occurrence it names, so long rows compare only the values.
test_mode = check_cases(
    *(case("mode", Data(*shape), dim, dtypes=WIDE_FLOATS) for shape, dim in [*ALONG, ((0, 3), 1)]),
    case("mode", Data(values=[[2, 1, 2, 1, 3, 1, 2], [4, 4, 4, 4, 4, 4, 4]]), keepdim=True, dtypes=NUMBERS),
    case(lambda m, x: x.mode(0).values, Data(90, 5), dtypes=ALL, orders=0),
    refusal("mode", Data(0, 3), 0),
)
