import numpy as np
import pytest
from operator_cases import WIDE_FLOATS, Data, case, check_cases, refusal
from oracle import to_framework, to_numpy

import rushlight

NAN = float("nan")
MSE, L1, SMOOTH, HUBER = REGRESSION = [f"nn.functional.{name}_loss" for name in ("mse", "l1", "smooth_l1", "huber")]
BCE, LOGITS = "nn.functional.binary_cross_entropy", "nn.functional.binary_cross_entropy_with_logits"
REDUCTIONS = ("none", "mean", "sum")


def chance(*shape, **options):
    return Data(*shape, low=0.05, high=0.95, **options)


def weight(*shape):
    return Data(*shape, low=0.5, high=2, grad=False)


pytestmark = pytest.mark.filterwarnings("ignore:Using a target size", "ignore:size_average")

test_regression = check_cases(
    *(
        row
        for name in REGRESSION
        for row in (
            *(case(name, Data(2, 3, 7), Data(2, 3, 7), reduction=reduction) for reduction in REDUCTIONS),
            case(name, Data(), Data()),
            case(name, Data(0, 3), Data(0, 3), orders=1),
            case(name, Data(3, 1), Data(4), dtypes=WIDE_FLOATS),
            case(name, Data(values=[1.0, 2.0, NAN]), Data(values=[1.0, 3.0, 0.0]), reduction="none", orders=0),
            case(name, Data(values=[1.0, 2.0]), Data(values=[1.0, 3.0]), orders=1),
            refusal(name, Data(3), Data(4)),
            refusal(name, Data(3), Data(3), reduction="average"),
            refusal(name, Data(3), Data(3), dtypes=("int64",)),
        )
    ),
    *(
        case(name, Data(3, 4), Data(3, 4), reduction=reduction, weight=weight(3, 4))
        for name in (MSE, L1, HUBER)
        for reduction in REDUCTIONS
    ),
    *(case(SMOOTH, Data(3, 9), Data(3, 9), beta=beta) for beta in (0.0, 0.11, 2.5)),
    case(HUBER, Data(3, 9), Data(3, 9), "sum", 2.5),
    case(MSE, Data(3), Data(3, dtype="int64"), orders=0),
    *(case(name, Data(3), Data(3), False) for name in (MSE, L1, SMOOTH)),
    refusal(MSE, Data(3, 4), Data(3, 4), weight=Data(4)),
    refusal(SMOOTH, Data(3), Data(3), beta=-1),
    refusal(HUBER, Data(3), Data(3), delta=0),
)

test_binary = check_cases(
    *(
        row
        for name, data in ((BCE, chance), (LOGITS, Data))
        for row in (
            *(case(name, data(2, 3, 7), chance(2, 3, 7), reduction=reduction) for reduction in REDUCTIONS),
            case(name, data(3, 4), chance(3, 4), weight(4)),
            case(name, data(3), chance(3), None, None, False),
            case(name, data(), chance()),
            case(name, data(0, 3), chance(0, 3), orders=1),
            refusal(name, data(3, 1), chance(3)),
            refusal(name, data(3), chance(3), weight(2, 3)),
            refusal(name, data(3), chance(3, dtype="int64")),
        )
    ),
    case(
        BCE,
        Data(values=[0.0, 0.0, 1.0, 1.0]),
        Data(values=[0.0, 1.0, 0.0, 1.0], grad=False),
        reduction="none",
        dtypes=WIDE_FLOATS,
        orders=1,
    ),
    case(LOGITS, Data(3, 4), chance(3, 4), weight(3, 1), pos_weight=weight(4)),
    case(
        LOGITS, Data(values=[0.0, 200.0, -200.0, 200.0]), Data(values=[0.3, 0.0, 1.0, 1.0]), reduction="none", orders=1
    ),
    case(LOGITS, Data(3), chance(3, dtype="float32"), dtypes=("float64",), orders=0),
    *(refusal(BCE, Data(values=[bad]), chance(1)) for bad in (-0.1, 1.1, NAN)),
    refusal(BCE, chance(1), Data(values=[2.0])),
)


def test_a_confident_right_answer_keeps_its_tiny_loss():
    logits, target = (to_framework(rushlight, values, "float32") for values in ([-30.0, 30.0], [0.0, 1.0]))
    losses = rushlight.nn.functional.binary_cross_entropy_with_logits(logits, target, reduction="none")
    np.testing.assert_allclose(to_numpy(losses), np.exp(-30), rtol=1e-6)


def test_a_broadcast_target_warns():
    with pytest.warns(UserWarning, match="target size"):
        rushlight.nn.functional.mse_loss(rushlight.ones(3, 1), rushlight.ones(3))
