import numpy as np
import pytest
from operator_cases import WIDE_FLOATS, Data, Named, case, check_cases, refusal
from oracle import to_framework, to_numpy

import rushlight

INF, NAN = float("inf"), float("nan")
REDUCTIONS = [((37,), None), ((2, 19, 4, 5), (0, 2, 3)), ((3, 4, 5), -1), ((0, 3), 1)]
SPECIAL = Data(values=[[1.0, INF, 2.0], [NAN, 1.0, 0.0], [0.0, -0.0, 0.0]])

pytestmark = pytest.mark.filterwarnings("ignore:.*degrees of freedom")

test_variance = check_cases(
    case(lambda m, x: x.var(1).add_(1e-5), Data(3, 4)),
    case(lambda m, x: [result.mul_(2) for result in m.var_mean(x, 1)], Data(3, 4)),
    *(
        row
        for name in ("var", "std", "var_mean", "std_mean")
        for row in (
            *(case(name, Data(*shape), dim) for shape, dim in REDUCTIONS),
            case(name, Data(3, 4), False),
            case(name, Data(3, 4), unbiased=False),
            case(name, Data(3, 4), 1, False, True),
            case(name, Data(3, 4), dim=0, correction=0.5, keepdim=True),
            case(name, Data(3, 4), correction=20, orders=0),
            *(case(name, Data(*shape), orders=0) for shape in ((), (0,))),
            refusal(name, Data(3), dtypes=("int64",)),
            refusal(name, Data(3), 1),
            refusal(name, Data(3), unbiased=True, correction=1),
        )
    ),
    case("var", SPECIAL, 1, orders=0),
    case("std", Data(values=[[0.1] * 7, [1e9 / 3] * 7]), 1, dtypes=WIDE_FLOATS, orders=1),
)


@pytest.mark.parametrize(("dtype", "centre"), [("float32", 5e3), ("float64", 1e12)])
@pytest.mark.parametrize("dim", [0, 1, None])
def test_variance_is_accurate_when_the_mean_dwarfs_the_spread(dtype, centre, dim):
    array = np.random.default_rng(0).normal(centre, 1, (3000, 70)).astype(dtype)
    want = (array.astype(np.float64) - centre).var(dim, ddof=1)
    np.testing.assert_allclose(to_numpy(to_framework(rushlight, array).var(dim)), want, rtol=2e-7)


def test_too_few_elements_warn():
    with pytest.warns(UserWarning, match="degrees of freedom"):
        assert np.isnan(rushlight.ones(1).std().item())


test_scaling = check_cases(
    *(case("dist", Data(3, 4), Data(4), p, dtypes=WIDE_FLOATS) for p in (2, 1, 3.5, INF)),
    *(case("renorm", Data(5, 3, 2), p, dim, 3.5, dtypes=WIDE_FLOATS) for p in (2, 1, INF) for dim in (0, -1)),
    case("renorm", Data(values=[[0.0, 0.0], [3.0, 4.0]]), 2, 0, 1, orders=1),
    refusal("renorm", Data(3), 2, 0, 1),
    refusal("renorm", Data(3, 3), 0, 0, 1),
    refusal("renorm", Data(3, 3), 2, 0, -1),
    refusal("renorm", Data(3, 3), 2, 2, 1),
)

COUNTS, IMPORTANCE = Data(7, low=1, high=4, dtype="int64"), Data(7, low=0.1, high=2)

test_covariance = check_cases(
    *(case(name, Data(*shape), dtypes=WIDE_FLOATS) for name in ("cov", "corrcoef") for shape in ((3, 7), (7,), (1, 7))),
    *(
        case(name, Data(*shape), dtypes=("float32", "int32"), orders=0)
        for name in ("cov", "corrcoef")
        for shape in ((3, 7), (), (0,), (2, 0), (0, 2), (2, 1))
    ),
    *(
        case("cov", Data(3, 7), correction=correction, fweights=counts, aweights=importance, dtypes=WIDE_FLOATS)
        for correction in (0, 2)
        for counts in (None, COUNTS)
        for importance in (None, IMPORTANCE)
    ),
    refusal("cov", Data(2, 3, 4)),
    refusal("cov", Data(3, 6), fweights=COUNTS),
    refusal("cov", Data(3, 7), fweights=IMPORTANCE),
    refusal("cov", Data(3, 7), aweights=Data(7)),
    refusal("cov", Data(2), aweights=Data(values=[0.0, 0.0])),
)

test_norm = check_cases(
    *(
        row
        for p in (2, 1, INF, -INF, 3, 0.5, -1.5)
        for row in (
            *(case("norm", Data(*shape), p, dim, dtypes=WIDE_FLOATS) for shape, dim in [*REDUCTIONS, ((), None)]),
            case("Tensor.norm", Data(3, 4), p=p, dim=1, keepdim=True),
            case("norm", SPECIAL, p, 1, orders=0),
            case("norm", Data(values=[[0.0, 0.0, 0.0], [1.0, 0.0, -2.0]]), p, 1, orders=1 if p > 0 else 0),
        )
    ),
    case("norm", SPECIAL, 0, 1, orders=0),
    case(lambda m, x: x.detach().requires_grad_().norm(0).requires_grad, Data(3, 4), orders=0),
    case("norm", Data(3, 4)),
    case("norm", Data(3, 4), None),
    case("norm", Data(0, 4), 3, 0, orders=0),
    case("norm", Data(2, 3, 4), "fro", (1, 2)),
    case("norm", Data(3, 4), dim=0, dtype=Named("float64"), tolerance=1e-6),
    case("norm", Data(999, low=200, high=300), dtypes=("float16",)),
    refusal("norm", Data(3), dtypes=("int64",)),
    refusal("norm", Data(3), dtype=Named("float16")),
    refusal("norm", Data(3, 3), "big"),
    *(refusal("norm", Data(0, 3), p, 0) for p in (INF, -1)),
)
