import numpy as np
from operator_cases import ALL, WIDE_FLOATS, Data, Named, case, check_cases, refusal
from oracle import to_framework, to_numpy

import rushlight

INF, NAN = float("inf"), float("nan")
ALONG = [((), 0), ((37,), -1), ((2, 3, 4, 5), 1), ((9, 7), 1), ((3, 1, 4), 1), ((0, 3), 0), ((0, 3), 1)]
SPECIAL = Data(values=[[1.0, INF, 2.0, INF], [-INF, -INF, 0.0, INF], [1.0, NAN, 0.0, NAN], [0.0, -0.0, 0.0, 1.0]])
ZEROS = Data(values=[[2.0, 0.0, 3.0, 4.0], [0.0, 2.0, 0.0, 3.0], [2.0, 3.0, 0.0, 0.0]])

test_cumsum = check_cases(
    *(case("cumsum", Data(*shape), dim, dtypes=ALL) for shape, dim in ALONG),
    case("cumsum", Data(3, 40, 600), 1, dtypes=("float32", "int64")),
    case("cumsum", Data(1_000_000, low=0, high=1), 0, dtypes=("float32",), orders=0),
    case(
        "cumsum", Data(3, 4), 1, dtype=Named("float64"), dtypes=("float64", "float32", "int8", "bool"), tolerance=1e-6
    ),
    case("cumsum", SPECIAL, 1),
    case("Tensor.cumsum_", Data(3, 4), 1, dtypes=("int32",)),
    refusal("cumsum", Data(3), 1),
)

test_cumprod = check_cases(
    *(case("cumprod", Data(*shape, low=-1.5, high=1.5), dim, dtypes=ALL) for shape, dim in ALONG),
    *(case("cumprod", ZEROS, dim) for dim in (0, 1)),
    case("cumprod", Data(3, 5), 1, dtypes=("float64",), orders=3),
    case("cumprod", SPECIAL, 1, orders=0),
    case("cumprod", Data(3, 4), 1, dtype=Named("float64"), dtypes=("float64", "int8")),
    refusal("cumprod", Data(3), 1),
)

test_logcumsumexp = check_cases(
    *(case("logcumsumexp", Data(*shape), dim, dtypes=WIDE_FLOATS) for shape, dim in ALONG),
    case("logcumsumexp", Data(3, 4), 1, tolerance=1e-2),
    case("logcumsumexp", Data(4, 9, low=-2000, high=2000), 1, dtypes=("float64",), orders=1),
    case("logcumsumexp", SPECIAL, 1, orders=0),
    refusal("logcumsumexp", Data(3), 0, dtypes=("int64",)),
    refusal("logcumsumexp", Data(3), 1),
)

test_running_extremes = check_cases(
    *(
        row
        for name in ("cummax", "cummin")
        for row in (
            *(case(name, Data(*shape), dim, dtypes=ALL) for shape, dim in ALONG),
            case(name, SPECIAL, 1),
            refusal(name, Data(3), 1),
        )
    )
)


def test_the_gradient_of_cumprod_survives_a_tail_that_would_overflow_alone():
    x = to_framework(rushlight, np.array([1, 0, 1e30, 1e30, 1e30], np.float32)).requires_grad_()
    x.cumprod(0)[-1].backward()
    np.testing.assert_array_equal(to_numpy(x.grad), [0, INF, 0, 0, 0])
