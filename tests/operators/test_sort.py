import numpy as np
import pytest
from operator_cases import ALL, WIDE_FLOATS, Data, case, check_cases, refusal
from oracle import to_framework, to_numpy

import rushlight

INF, NAN = float("inf"), float("nan")
ALONG = [((), 0), ((37,), 0), ((2, 9, 3, 5), 1), ((3, 300), -1), ((3, 1), 1), ((0, 3), 1)]
SPECIAL = Data(values=[[1.0, NAN, INF, 0.0, -NAN, -0.0, -INF, 0.0], [2.0, 1.0, 2.0, 1.0, 5.0, -1.0, 1.5, 3.0]])

test_sort = check_cases(
    *(
        case(name, data, dim=dim, descending=descending, stable=True, dtypes=dtypes)
        for name in ("sort", "argsort")
        for descending in (False, True)
        for data, dim, dtypes in (*((Data(*shape), dim, ALL) for shape, dim in ALONG), (SPECIAL, 1, WIDE_FLOATS))
    ),
    case("sort", Data(3, 0)),
    case("msort", Data(5, 3), dtypes=WIDE_FLOATS),
    case("Tensor.sort", Data(3, 4), 0, True),
    refusal("sort", Data(3), 1),
)

# PyTorch leaves the order of ties open for these, so rows that have ties compare only the values.
test_selection = check_cases(
    *(case(name, Data(*shape), 1, dim, dtypes=WIDE_FLOATS) for name in ("topk", "kthvalue") for shape, dim in ALONG),
    *(case("median", Data(*shape), dim, dtypes=WIDE_FLOATS) for shape, dim in ALONG),
    *(
        case("topk", Data(3, 300), k, largest=largest, dtypes=WIDE_FLOATS)
        for k in (0, 4, 20, 300)
        for largest in (True, False)
    ),
    case("kthvalue", Data(3, 4, 5), 3, 1, keepdim=True, dtypes=WIDE_FLOATS),
    case(lambda m, x: (x.topk(3).values, x.kthvalue(8).values, x.median(1).values, x.median()), SPECIAL, orders=0),
    case(
        lambda m, x: (x.topk(3).values, x.kthvalue(2).values, x.median(0).values), Data(4, 9), dtypes=ALL[:-1], orders=0
    ),
    *(case("median", data) for data in (Data(3, 4), Data(values=[2.0, 1.0, 2.0, 3.0]), SPECIAL)),
    case("median", Data(0), orders=0),
    *(refusal(name, Data(3), k) for name in ("topk", "kthvalue") for k in (-1, 4)),
    refusal("kthvalue", Data(3), 0),
    refusal("median", Data(0, 3), 0),
)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64", "int8"])
@pytest.mark.parametrize("length", [5, 21, 64, 65, 700, 40_000])
def test_ranks_agree_with_a_stable_numpy_sort(dtype, length):
    rng = np.random.default_rng(length)
    pool = rng.integers(0, 256, length * np.dtype(dtype).itemsize, dtype=np.uint8).view(dtype)
    array = rng.choice(pool, (3, length))
    tensor, order = to_framework(rushlight, array), np.argsort(array, axis=1, kind="stable")
    np.testing.assert_array_equal(to_numpy(tensor.argsort()), order)
    falling = to_numpy(tensor.argsort(descending=True))
    for k in (1, 5, min(100, length), length // 2, length):
        np.testing.assert_array_equal(to_numpy(tensor.topk(k).indices), falling[:, :k])
        np.testing.assert_array_equal(to_numpy(tensor.topk(k, largest=False).indices), order[:, :k])
        np.testing.assert_array_equal(to_numpy(tensor.kthvalue(k).indices), order[:, k - 1])
