import math

import pytest
from operator_cases import WIDE_FLOATS, Data, case, check_cases, ints, places, refusal

import rushlight

pytestmark = pytest.mark.filterwarnings("ignore:index_reduce", "ignore:The reduce argument")

REDUCTIONS = ("sum", "prod", "mean", "amax", "amin")
SOME = (*WIDE_FLOATS, "int8", "uint8", "int64")
NAN = float("nan")


def mean_of_rows(m, x, index, src):
    return x.scatter_reduce(0, index.expand_as(src), src, "mean")


def scattered(*args, **options):
    return case("scatter_reduce", *args, strides=False, **options)


test_scatter_reduce = check_cases(
    *(
        scattered(
            Data(3, 4, 2),
            1,
            places(3, 5, 2, high=4),
            Data(3, 5, 2, high=2),
            how,
            include_self=own,
            dtypes=("float32", "float64", "int64"),
        )
        for how in REDUCTIONS
        for own in (True, False)
    ),
    *(
        scattered(
            Data(4, 3),
            0,
            places(2, 2, high=4),
            Data(3, 3),
            how,
            include_self=False,
            dtypes=(*SOME, "bfloat16"),
            orders=0,
        )
        for how in REDUCTIONS
    ),
    *(
        scattered(Data(4), 0, places(6, high=4), Data(6), how, include_self=False, dtypes=("bool",))
        for how in ("sum", "prod", "amax", "amin")
    ),
    *(scattered(Data(), 0, places(high=1), Data(), how) for how in REDUCTIONS),
    *(scattered(Data(3), 0, places(0, high=1), Data(0), how, dtypes=WIDE_FLOATS) for how in REDUCTIONS),
    *(
        scattered(Data(values=[NAN, 1, 2]), 0, ints(0, 1, 1), Data(values=[1, NAN, 5]), how, orders=0)
        for how in ("amax", "amin")
    ),
    scattered(Data(values=[2.0, 1]), 0, ints(0, 0, 1, 1), Data(values=[2.0, 2, 3, 3]), "amax"),
    scattered(
        Data(values=[2.0, 0, 3, 0]), 0, ints(0, 0, 1, 2, 2, 3), Data(values=[0.0, 5, 7, 0, 0, 0]), "prod", orders=1
    ),
    scattered(Data(values=[0.0]), 0, ints(0), Data(values=[0.0]), "amax", include_self=False),
    *(case(mean_of_rows, Data(3, columns), ints([2], [0], [2]), Data(3, 2)) for columns in (2, 3)),
    case("scatter", Data(4), 0, places(6, high=4), Data(6), reduce="multiply", dtypes=SOME, orders=0),
    case("scatter", Data(4), 0, places(6, high=4), 2, reduce="multiply", dtypes=SOME, orders=0),
    refusal("scatter_reduce", Data(3), 0, ints(0), Data(1), "median"),
    refusal("scatter_reduce", Data(3), 0, ints(3), Data(1), "amax"),
    refusal("scatter_reduce", Data(3), 0, ints(0, 1), Data(1), "prod"),
    refusal("scatter_reduce", Data(3), 0, ints(0), Data(1, dtype="float64"), "mean"),
)

test_index_reduce = check_cases(
    *(
        case(
            "index_reduce",
            Data(3, 4, 10),
            1,
            ints(2, 0, 2),
            Data(3, 3, 10),
            how,
            include_self=own,
            dtypes=(*WIDE_FLOATS, "int64"),
        )
        for how in REDUCTIONS[1:]
        for own in (True, False)
    ),
    refusal("index_reduce", Data(3), 0, ints(0), Data(1), "sum"),
    refusal("index_reduce", Data(3, 2), 0, ints(0), Data(1, 1), "amax"),
)


def test_a_product_with_two_zeros_has_its_second_derivative():
    src = rushlight.tensor([0.0, 0.0, 5.0], requires_grad=True)
    product = rushlight.tensor([2.0]).scatter_reduce(0, rushlight.tensor([0, 0, 0]), src, "prod")
    (slopes,) = rushlight.autograd.grad(product.sum(), src, create_graph=True)
    assert rushlight.autograd.grad(slopes[0], src)[0].tolist() == [0, 10, 0]


@pytest.mark.parametrize("zeros", range(6))
def test_a_product_has_every_derivative_at_zeros(zeros):
    factors = rushlight.tensor([0.0] * zeros + [2.0, 3.0, 5.0, 7.0, 11.0][zeros:], requires_grad=True)
    # Another place's zeros lie between this one's factors.
    src = rushlight.stack([factors[1:], rushlight.zeros(4)], 1).flatten()
    start = rushlight.cat([factors[:1], rushlight.ones(1)])
    for order in ([0, 1, 2, 3, 4], [3, 1, 4, 0, 2]):
        derivative = start.scatter_reduce(0, rushlight.tensor([0, 1] * 4), src, "prod")[0]
        for done, by in enumerate(order, 1):
            derivative = rushlight.autograd.grad(derivative, factors, create_graph=True)[0][by]
            assert derivative.item() == pytest.approx(math.prod(factors[i].item() for i in order[done:]))
