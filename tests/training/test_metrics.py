import math

import numpy as np
import pytest
import scipy.special
import sklearn.metrics

import rushlight
from rushlight import metrics

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def problem(seed, classes):
    """Scores with many ties, and labels in which every class occurs."""
    rng = np.random.default_rng(seed)
    labels = np.concatenate(
        [np.arange(classes), rng.choice(classes, rng.integers(5, 200), p=rng.dirichlet([1] * classes))]
    )
    scores = rng.normal(size=(len(labels), classes)) + np.eye(classes)[labels]
    return scores.round(seed % 3 + 1), labels


def streamed(metric, output, target, seed):
    """In uneven batches, with ignored samples among them, and by way of a saved state."""
    rng = np.random.default_rng(seed)
    for chosen in np.split(np.arange(len(target)), np.sort(rng.integers(0, len(target), 4))):
        metric.update(rushlight.tensor(output[[*chosen, 0]]), rushlight.tensor([*target[chosen], -100]))
        state = metric.state_dict()
        metric.reset()
        metric.load_state_dict(state)
    return metric.compute()


@pytest.mark.parametrize("classes", [3, 7])
@pytest.mark.parametrize("seed", range(6))
def test_many_classes(seed, classes):
    scores, labels = problem(seed, classes)
    predicted, chances = (
        scores.argmax(1),
        scipy.special.softmax(scores + np.random.default_rng(0).normal(size=scores.shape) / 1e3, 1),
    )
    rows = [
        (metrics.Accuracy(), scores, "accuracy_score", predicted, {}),
        (metrics.Accuracy(), predicted, "accuracy_score", predicted, {}),
        (metrics.MatthewsCorrelation(), scores, "matthews_corrcoef", predicted, {}),
        (metrics.TopKAccuracy(2), scores, "top_k_accuracy_score", scores, {"k": 2}),
        *(
            (metrics.F1(mean), scores, "f1_score", predicted, {"average": mean})
            for mean in ("macro", "micro", "weighted", None)
        ),
        *(
            (
                metrics.ROCAUC(mean),
                np.log(chances) + labels[:, None],
                "roc_auc_score",
                chances,
                {"average": mean, "multi_class": "ovr"},
            )
            for mean in ("macro", "weighted", None)
        ),
    ]
    for metric, output, name, given, options in rows:
        want = getattr(sklearn.metrics, name)(labels, given, **options)
        np.testing.assert_allclose(streamed(metric, output, labels, seed), want, rtol=1e-12, err_msg=name)
        # The functions take any labels.
        relabelled = 10 * given - 20 if given is predicted else given
        np.testing.assert_allclose(getattr(metrics, name)(10 * labels - 20, relabelled, **options), want, rtol=1e-12)
    want = math.exp(sklearn.metrics.log_loss(labels, scipy.special.softmax(scores, 1)))
    assert streamed(metrics.Perplexity(), scores, labels, seed) == pytest.approx(want, rel=1e-12)


@pytest.mark.parametrize("seed", range(6))
def test_two_classes_from_one_score(seed):
    scores, labels = problem(seed, 2)
    logits = scores[:, 1]
    area, f1 = sklearn.metrics.roc_auc_score(labels, logits), sklearn.metrics.f1_score(labels, logits > 0)
    assert streamed(metrics.ROCAUC(), logits[:, None], labels, seed) == pytest.approx(area, rel=1e-12)
    assert metrics.roc_auc_score((2 * labels - 1).tolist(), logits.tolist()) == pytest.approx(area, rel=1e-12)
    assert streamed(metrics.F1("binary", threshold=0), logits, labels, seed) == pytest.approx(f1, rel=1e-12)
    assert metrics.f1_score(labels, logits > 0) == pytest.approx(f1, rel=1e-12)


@pytest.mark.parametrize("average", ["macro", "weighted", None])
def test_several_labels_for_each_sample(average):
    marks, scores = np.random.default_rng(0).random((2, 30, 4))
    want = sklearn.metrics.roc_auc_score(marks < 0.3, scores, average=average)
    np.testing.assert_allclose(metrics.roc_auc_score(marks < 0.3, scores, average=average), want, rtol=1e-12)


@pytest.mark.parametrize(("shape", "dim"), [((2, 5, 3), 1), ((2, 3, 5), 2), ((2, 5, 3, 4), 1)])
def test_the_dimension_of_the_classes(shape, dim):
    scores, metric = rushlight.randn(shape), metrics.Accuracy()
    metric.update(scores, scores.argmax(dim))
    assert metric.compute() == 1


def test_edges():
    kinds = (
        metrics.Accuracy,
        metrics.F1,
        metrics.MatthewsCorrelation,
        metrics.Perplexity,
        metrics.ROCAUC,
        metrics.TopKAccuracy,
    )
    for metric in (kind() for kind in kinds):
        assert math.isnan(metric.compute())
        metric.update(rushlight.ones(0, 3), rushlight.ones(0, dtype=rushlight.int64))
        assert math.isnan(metric.compute())
    for metric in (kind() for kind in kinds[:3]):
        metric.update(rushlight.tensor([[math.nan, 0], [0, 1]]), rushlight.tensor([0, 1]))
        assert math.isnan(metric.compute())
    assert math.isnan(metrics.roc_auc_score([1, 1], [0.2, 0.3]))
    assert metrics.matthews_corrcoef([0, 1, 1], [1, 1, 1]) == metrics.f1_score([0, 0], [0, 0]) == 0
    assert metrics.top_k_accuracy_score([0, 1, 2], np.full((3, 3), np.nan)) == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: metrics.Accuracy().update([0.2, 0.9], [0, 1]), "threshold"),
        (lambda: metrics.Accuracy().update([[0.2, 0.9]], [2]), "from 0 to 1, but got 2"),
        (lambda: metrics.Accuracy().update([[0.2, 0.9]], [0.5]), "whole class numbers"),
        (lambda: metrics.Accuracy().update(rushlight.ones(4, 3), [0, 1]), "dimension for the classes"),
        (lambda: metrics.TopKAccuracy().update([1, 2], [1, 2]), "a score for each class"),
        (lambda: metrics.f1_score([0, 1, 2], [0, 1, 2]), "two labels"),
        (lambda: metrics.accuracy_score([0, 1], [0.2, 0.7]), "continuous"),
        (lambda: metrics.accuracy_score([0, 1], [0]), "one length"),
        (lambda: metrics.roc_auc_score([0, 1], [0.2, math.nan]), "NaN"),
        (lambda: metrics.roc_auc_score([0, 1, 2], [0.2, 0.3, 0.4]), "3 classes"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    "labels", [np.array([2**60, 2**60 + 1]), np.array(["cat", "dog"]), np.array(["cat", "dog"], object)], ids=str
)
def test_labels_of_any_kind_stay_apart(labels):
    actual, predicted = labels[[0, 1, 1, 0, 1]], labels[[1, 1, 0, 0, 1]].tolist()
    assert metrics.accuracy_score(actual, predicted) == pytest.approx(3 / 5)
    assert metrics.matthews_corrcoef(actual, predicted) == pytest.approx(1 / 6)
    assert metrics.f1_score(actual, predicted, pos_label=predicted[0]) == pytest.approx(2 / 3)
    assert metrics.roc_auc_score(actual, [0.1, 0.9, 0.2, 0.3, 0.8]) == pytest.approx(5 / 6)


def test_what_scikit_learn_refuses_gives_no_number():
    with pytest.raises(ValueError, match="softmax"):
        metrics.roc_auc_score([0, 1, 2], [[3, 1, 2], [1, 2, 5], [0, 0, 1]])
    with pytest.raises(ValueError, match="zeros and ones"):
        metrics.roc_auc_score([[0, 2], [2, 0]], [[0.1, 0.5], [0.4, 0.6]])
    with pytest.raises(ValueError, match="all numbers or all strings"):
        metrics.accuracy_score(["1", "2"], [1, 2])
    with pytest.raises(ValueError, match="one of them 1"):
        metrics.f1_score(["cat"], ["cat"])


@pytest.mark.parametrize("present", [[0, 1, 2], [1, 5, 9], [3, 4000], [-2, 0, 3]])
def test_labels_keep_their_order_whether_counted_or_sorted(present):
    actual, predicted = np.random.default_rng(0).choice(present, (2, 100)).astype("int32")
    want = sklearn.metrics.f1_score(actual, predicted, average=None)
    np.testing.assert_allclose(metrics.f1_score(actual, predicted, average=None), want, rtol=1e-12)
