import numpy as np
import pytest
from operator_cases import NUMBERS, Data, case, check_cases, refusal
from oracle import to_framework, to_numpy

import rushlight

INF, NAN = float("inf"), float("nan")
RISING = Data(values=[0, 1, 1, 2, 5])
ROWS = Data(values=[[0, 1, 1, 2], [1, 2, 2, 7]])

test_searchsorted = check_cases(
    *(
        row
        for right in (False, True)
        for row in (
            case("searchsorted", RISING, Data(3, 7), right=right, dtypes=NUMBERS),
            case("searchsorted", ROWS, Data(2, 11), right=right, out_int32=True, dtypes=NUMBERS),
            case("bucketize", Data(2, 3, 4), RISING, right=right, dtypes=NUMBERS),
            case("bucketize", Data(values=[NAN, INF, -INF]), RISING, right=right),
            case("bucketize", 0.2, Data(values=[0.1, 0.2, 0.3]), right=right),
        )
    ),
    case("searchsorted", RISING, 1.5, dtypes=NUMBERS),
    case("searchsorted", RISING, Data(9, dtype="float64"), side="right", dtypes=NUMBERS),
    case("searchsorted", Data(values=[2, 0, 1]), Data(9), sorter=Data(values=[1, 2, 0], dtype="int64")),
    case("searchsorted", Data(0), Data(3)),
    case("searchsorted", ROWS, Data(2, 0)),
    refusal("searchsorted", ROWS, Data(3, 2)),
    refusal("searchsorted", ROWS, 1),
    refusal("searchsorted", Data(), Data(3)),
    refusal("searchsorted", RISING, 1, side="middle"),
    refusal("searchsorted", RISING, 1, side="left", right=True),
    refusal("searchsorted", Data(2), Data(3), sorter=Data(values=[0, 2], dtype="int64")),
    refusal("bucketize", Data(2, 3), ROWS),
)

test_isin = check_cases(
    *(case("isin", Data(4, 5), Data(4), invert=invert, dtypes=NUMBERS) for invert in (False, True)),
    case(lambda m, x, tests: m.isin(x, tests.contiguous()), Data(9), Data(2, 2), dtypes=("int64",)),
    case("isin", Data(values=[NAN, INF, 1.0, -0.0, 2.0]), Data(values=[NAN, 0.0, NAN, INF, NAN, 1.0])),
    case("isin", RISING, 1, dtypes=NUMBERS),
    case("isin", 1.0, RISING, dtypes=NUMBERS),
    case("isin", Data(3), Data(0), invert=True),
    case("isin", Data(0, 2), Data(3)),
    refusal("isin", Data(3), Data(3), dtypes=("bool",)),
)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("length", [1, 2, 7, 8, 1000])
def test_places_agree_with_numpy(side, length):
    rng = np.random.default_rng(length)
    pool = np.append(rng.normal(size=length), [NAN, INF, -INF])
    sequence, values = np.sort(rng.choice(pool, length)), rng.choice(pool, 20_001)
    known = ~np.isnan(values)
    places = rushlight.searchsorted(to_framework(rushlight, sequence), to_framework(rushlight, values), side=side)
    np.testing.assert_array_equal(to_numpy(places), np.where(known, np.searchsorted(sequence, values, side), length))
