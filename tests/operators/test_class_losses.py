import pytest
from operator_cases import WIDE_FLOATS, Data, case, check_cases, ints, refusal

import rushlight

INF = float("inf")
NLL, CROSS_ENTROPY = LOSSES = ("nn.functional.nll_loss", "nn.functional.cross_entropy")
REDUCTIONS = ("none", "mean", "sum")
WEIGHT = Data(5, low=0.5, high=2, grad=False)
# The shapes of the input, with 5 classes, and of its target.
SHAPES = [((5,), ()), ((7, 5), (7,)), ((3, 5, 4), (3, 4)), ((2, 5, 3, 4), (2, 3, 4)), ((0, 5), (0,))]


def labels(*shape, dtype="int64"):
    return Data(*shape, low=0, high=5, dtype=dtype)


def nll_of_rows(framework, x, target, **options):
    """PyTorch's gradient refuses images that are not contiguous."""
    return framework.nn.functional.nll_loss(x.contiguous() if x.dim() > 3 else x, target, **options)


test_class_numbers = check_cases(
    *(
        case(name, Data(*shape), labels(*target), reduction=reduction, **options)
        for name in (CROSS_ENTROPY, nll_of_rows)
        for shape, target in SHAPES
        for reduction, options in (
            ("mean", {}),
            ("none", {"ignore_index": 2}),
            ("mean", {"weight": WEIGHT, "ignore_index": 1}),
        )
    ),
    *(
        case(
            CROSS_ENTROPY, Data(3, 5, 4), labels(3, 4), weight, ignore_index=2, reduction=reduction, label_smoothing=0.3
        )
        for weight in (None, WEIGHT)
        for reduction in REDUCTIONS
    ),
    case(CROSS_ENTROPY, Data(5), labels(), label_smoothing=1.0),
    case(NLL, Data(5), labels(1), reduction="none", orders=0),
    case(NLL, Data(7, 5), labels(7, dtype="uint8"), reduction="sum"),
    *(case(CROSS_ENTROPY, Data(2, 5), ints(-100, -100), weight, orders=1) for weight in (None, WEIGHT)),
    case(CROSS_ENTROPY, Data(values=[[1.0, -INF, 2.0], [-INF, 0.0, 1.0]]), ints(2, -100), orders=1),
    case(CROSS_ENTROPY, Data(20_000, 5), labels(20_000), dtypes=("float32",)),
)

test_probabilities = check_cases(
    *(case(CROSS_ENTROPY, Data(*shape), Data(*shape, low=0, high=1), dtypes=WIDE_FLOATS) for shape, _ in SHAPES),
    *(
        case(CROSS_ENTROPY, Data(3, 5, 4), Data(3, 5, 4, low=0, high=1), WEIGHT, reduction=name, label_smoothing=0.2)
        for name in REDUCTIONS
    ),
    case(CROSS_ENTROPY, Data(3, 5), Data(3, 5, low=0, high=1, dtype="float64"), dtypes=("float32",), tolerance=1e-5),
)

test_refusals = check_cases(
    *(
        row
        for name in LOSSES
        for row in (
            refusal(name, Data(2, 5), ints(0, 5)),
            refusal(name, Data(2, 5), ints(-1, 0)),
            refusal(name, Data(2, 0), ints(0, 0)),
            refusal(name, Data(2, 5), labels(3)),
            refusal(name, Data(2, 5), labels()),
            refusal(name, Data(2, 5), labels(2, 1)),
            refusal(name, Data(2, 5, 3), labels(2, 4)),
            refusal(name, Data(5), labels(2)),
            refusal(name, Data(2, 5), labels(2, dtype="int32")),
            refusal(name, Data(2, 5), labels(2, dtype="float32")),
            refusal(name, Data(2, 5), labels(2), Data(4)),
            refusal(name, Data(2, 5), labels(2), Data(5, dtype="float64")),
            refusal(name, Data(2, 5), labels(2), reduction="average"),
            refusal(name, Data(2, 5), labels(2), dtypes=("int64",)),
        )
    ),
    refusal(NLL, Data(), labels()),
    refusal(CROSS_ENTROPY, Data(2, 5), labels(2, 5)),
    refusal(CROSS_ENTROPY, Data(2, 5), Data(2, 5), ignore_index=1),
    refusal(CROSS_ENTROPY, Data(2, 5), labels(2), label_smoothing=1.5),
)


@pytest.mark.filterwarnings("ignore:size_average")
@pytest.mark.parametrize("size_average", [None, False, True])
@pytest.mark.parametrize("reduce", [None, False, True])
def test_deprecated_arguments_override_the_reduction(size_average, reduce):
    case(CROSS_ENTROPY, Data(3, 5), labels(3), None, size_average, -100, reduce, "sum", orders=0).check()


def test_a_float16_batch_whose_total_overflows_has_a_finite_mean():
    log_p = rushlight.full((70_000, 2), -3.0, dtype=rushlight.float16)
    assert rushlight.nn.functional.nll_loss(log_p, rushlight.zeros(70_000, dtype=rushlight.int64)).item() == 3
