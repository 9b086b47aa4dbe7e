import pytest
from operator_cases import WIDE_FLOATS, Data, case, check_cases, refusal

import rushlight

POWERS = (0, 0.5, 1, 2, 3, float("inf"))
# PyTorch's cdist has no second derivative.
FIRST = {"dtypes": WIDE_FLOATS, "orders": 1}


def by_definition(m, a, b, p):
    return m.cdist(a, b, p) if m is rushlight else (a[:, None] - b).norm(p, dim=-1)


test_cdist = check_cases(
    *(case("cdist", Data(2, 1, 3, 5), Data(3, 4, 5), p, **FIRST) for p in POWERS),
    *(case(lambda m, x, p: m.cdist(x, x, p), Data(4, 3), p, **FIRST) for p in POWERS),
    *(case(by_definition, Data(3, 5), Data(4, 5), p, dtypes=("float64",), strides=False) for p in POWERS[1:]),
    *(
        case("cdist", Data(*a), Data(*b), **FIRST)
        for a, b in [((0, 3), (2, 3)), ((2, 0), (3, 0)), ((30, 4), (2, 3, 4))]
    ),
    case("cdist", Data(40, 9), Data(700, 9), 1, **FIRST),
    refusal("cdist", Data(3), Data(3, 3)),
    refusal("cdist", Data(3, 2), Data(3, 3)),
    refusal("cdist", Data(3, 3), Data(3, 3), -1),
    refusal("cdist", Data(3, 3), Data(3, 3), dtypes=("int64",)),
    refusal("cdist", Data(3, 3), Data(3, 3), compute_mode="fast"),
)


@pytest.mark.parametrize("mode", ["use_mm_for_euclid_dist", "donot_use_mm_for_euclid_dist"])
def test_points_that_coincide_give_no_gradient(mode):
    x = rushlight.tensor([[1.0, 2.0], [4.0, 6.0]], requires_grad=True)
    rushlight.cdist(x, x, compute_mode=mode).sum().backward()
    assert x.grad.flatten().tolist() == pytest.approx([-1.2, -1.6, 1.2, 1.6])
