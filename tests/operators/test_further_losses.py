import numpy as np
import pytest
from layer_checks import assert_thread_count_changes_nothing
from operator_cases import WIDE_FLOATS, Data, case, check_cases, ints, refusal

import rushlight

REDUCTIONS = ("none", "mean", "sum")
FIRST = {"dtypes": WIDE_FLOATS, "orders": 1}
SIGNS = Data(values=[1, -1, -1, 1], grad=False)

pytestmark = pytest.mark.filterwarnings("ignore:.*(batchmean|size_average|not chunked)")


def positive(*shape):
    return Data(*shape, low=0.1)


def loss(name, *args, **kwargs):
    return [case(f"nn.functional.{name}", *args, reduction=how, **kwargs) for how in REDUCTIONS]


def refused(name, *args, **kwargs):
    return refusal(f"nn.functional.{name}", *args, **kwargs)


test_likelihoods = check_cases(
    *loss("kl_div", Data(3, 4), positive(3, 4), dtypes=WIDE_FLOATS),
    case("nn.functional.kl_div", Data(3, 4), Data(4), reduction="batchmean", log_target=True, dtypes=WIDE_FLOATS),
    case("nn.functional.kl_div", Data(3), Data(values=[0, 0.5, 0.5], grad=False), size_average=False),
    *loss("poisson_nll_loss", Data(3, 4), positive(3, 4), full=True, dtypes=WIDE_FLOATS),
    *loss("poisson_nll_loss", positive(3, 4), positive(4), log_input=False, eps=0.1, dtypes=WIDE_FLOATS),
    *(
        row
        for var in (positive(3, 4), positive(3), positive(3, 1), 0.7)
        for row in loss("gaussian_nll_loss", Data(3, 4), Data(3, 4), var, full=True, eps=0.5, dtypes=WIDE_FLOATS)
    ),
    *loss("soft_margin_loss", Data(3, 4), SIGNS, dtypes=WIDE_FLOATS),
    *loss("multilabel_soft_margin_loss", Data(3, 4), Data(3, 4, low=0, high=1), positive(4), dtypes=WIDE_FLOATS),
    refused("kl_div", Data(3), Data(3), dtypes=("int64",)),
    refused("gaussian_nll_loss", Data(3), Data(3), Data(values=[1, -1, 1])),
    refused("gaussian_nll_loss", Data(3, 4), Data(3, 4), positive(4)),
    refused("poisson_nll_loss", Data(3), Data(3), reduction="batchmean"),
)

test_margins = check_cases(
    *loss("hinge_embedding_loss", Data(3, 4), SIGNS, 0.5),
    *loss("margin_ranking_loss", Data(4), Data(4), SIGNS, 0.5),
    *loss("cosine_embedding_loss", Data(4, 5), Data(4, 5), SIGNS, -0.5, dtypes=WIDE_FLOATS),
    *loss("triplet_margin_loss", Data(6, 3), Data(6, 3), Data(6, 3), 2.0, 3, swap=True, dtypes=WIDE_FLOATS),
    *loss("triplet_margin_with_distance_loss", Data(6, 3), Data(6, 3), Data(6, 3), swap=True, dtypes=WIDE_FLOATS),
    *(row for p in (1, 2) for row in loss("multi_margin_loss", Data(3, 5), ints(4, 0, 2), p, 0.7, **FIRST)),
    *loss("multi_margin_loss", Data(2, 3), ints(1, 0), weight=Data(3, grad=False), **FIRST),
    *loss("multilabel_margin_loss", Data(3, 4), ints([3, 0, -1, 1], [-1, 2, 0, 0], [1, 1, 2, -1]), **FIRST),
    refused("margin_ranking_loss", Data(4, 1), Data(4), SIGNS),
    refused("triplet_margin_loss", Data(2, 3), Data(2, 3), Data(2, 3), 0.0),
    refused("multi_margin_loss", Data(2, 3), ints(0, 3)),
    refused("multi_margin_loss", Data(2, 3), ints(0, 1), 3),
    refused("multilabel_margin_loss", Data(3), ints(0, -2, 1)),
)


def ctc(m, logits, targets, *args, **kwargs):
    # PyTorch misreads targets that lie end to end unless they are contiguous.
    targets = targets if m is rushlight else targets.contiguous()
    return m.nn.functional.ctc_loss(logits.log_softmax(-1), targets, *args, **kwargs)


PADDED = ints([1, 1, 2], [3, 0, 0], [2, 3, 2], [0, 0, 0])

test_ctc = check_cases(
    *(case(ctc, Data(7, 4, 5), PADDED, (7, 5, 3, 4), (3, 1, 3, 0), reduction=how, **FIRST) for how in REDUCTIONS),
    case(ctc, Data(6, 2, 4), ints(0, 1, 1, 2, 0), ints(6, 4), ints(3, 2), blank=3, **FIRST),
    case(ctc, Data(6, 4), ints(1, 2), (5,), (2,), reduction="none", **FIRST),
    case(ctc, Data(90, 3, 9), Data(3, 20, low=1, high=9, dtype="int64"), (90, 70, 50), (20, 11, 17), **FIRST),
    *(
        case(ctc, Data(3, 4, 5), PADDED, (3, 0, 3, 0), (3, 1, 3, 0), reduction="none", zero_infinity=zero, **FIRST)
        for zero in (False, True)
    ),
    case("nn.functional.ctc_loss", Data(7, 4, 5), PADDED, (7, 5, 3, 4), (3, 1, 3, 0), **FIRST),
    refusal(ctc, Data(3, 1, 4), ints([1]), (4,), (1,)),
    refusal(ctc, Data(3, 1, 4), ints([1]), (3,), (2,)),
    refusal(ctc, Data(3, 1, 4), ints([1]), (3,), (-1,)),
    refusal(ctc, Data(3, 1, 4), ints([1]), (3, 3), (1,)),
    refusal(ctc, Data(3, 1, 4), ints(1, 2), (3,), (1,)),
    refusal(ctc, Data(3, 1, 4), ints([1]), (3,), (1,), blank=4),
)


@pytest.mark.parametrize("label", [-1, 4])
def test_ctc_refuses_a_label_that_is_no_class(label):
    with pytest.raises(RuntimeError, match="out of bounds for 4 classes"):
        ctc(rushlight, rushlight.ones(3, 1, 4), rushlight.tensor([[label]]), (3,), (1,))


def test_ctc_passes_over_classes_that_are_impossible():
    logits = rushlight.tensor([[0.0, 0.0, -np.inf], [-np.inf, 0.0, 0.0]], requires_grad=True)
    loss = ctc(rushlight, logits, rushlight.tensor([1]), (2,), (1,))
    loss.backward()
    assert loss.item() == pytest.approx(np.log(2))
    assert logits.grad.flatten().tolist() == pytest.approx([0, 0, 0, 0, -0.5, 0.5], abs=1e-6)


def test_ctc_is_the_same_on_any_number_of_threads():
    rng = np.random.default_rng(0)
    targets = rushlight.tensor(rng.integers(1, 8, (7, 12)))
    logits = rng.normal(size=(40, 7, 8)).astype(np.float32)
    assert_thread_count_changes_nothing(
        lambda m, x: ctc(m, x, targets, [40] * 7, [12] * 7, reduction="none").view(7, 1, 1), [logits]
    )


def linear_entropy(m, *args, chunk=None, **kwargs):
    options = m.nn.LinearCrossEntropyOptions(batch_chunk_size=chunk) if chunk and m is rushlight else None
    return m.nn.functional.linear_cross_entropy(*args, options=options, **kwargs)


test_linear_cross_entropy = check_cases(
    *(
        case(linear_entropy, Data(5, 3), Data(4, 3), target, chunk=chunk, reduction=how, dtypes=WIDE_FLOATS, **options)
        for chunk in (None, 2)
        for how in REDUCTIONS
        for target, options in [
            (ints(0, 3, 1, 1, 2), {"ignore_index": 1, "weight": Data(4, low=1, grad=False), "linear_bias": Data(4)}),
            (positive(5, 4), {"label_smoothing": 0.2}),
        ]
    ),
    case(linear_entropy, Data(3, 2), Data(4, 2, 2), ints([0, 3], [1, 1], [2, -100]), chunk=1, dtypes=WIDE_FLOATS),
)
