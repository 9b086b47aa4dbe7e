"""The metrics of a whole data set at once, by scikit-learn's names and with its order of arguments.

They take tensors, NumPy arrays or lists. Labels are whole numbers or strings, in whose order a score's columns are.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rushlight import _C
from rushlight._C import Tensor
from rushlight.metrics._streaming import F1, ROCAUC, Accuracy, MatthewsCorrelation, Metric, TopKAccuracy


def _as_tensor(values: Any) -> Tensor:
    """Python's floats keep their precision."""
    return values.detach() if isinstance(values, Tensor) else _C.tensor(values, dtype=_C.float64)


def _as_array(labels: Any) -> NDArray[Any]:
    if isinstance(labels, Tensor):
        labels = (labels.double() if labels.is_floating_point() else labels).numpy(force=True)
    array = np.asarray(labels)
    # A data frame keeps its strings as objects.
    array = np.array(array.tolist()) if array.dtype == object else array
    return array[:, 0] if array.shape[1:] == (1,) else array


def _ranked(arrays: list[NDArray[Any]]) -> tuple[NDArray[Any], list[Tensor]]:
    """The distinct labels in order, and the place among them of each element."""
    # Labels are mostly a few small integers, which can be counted instead of sorted.
    if all(array.dtype.kind == "i" for array in arrays):
        vectors = [_C.from_numpy(np.require(array, np.int64, ["C", "W", "A"])) for array in arrays]
        end = max(int(vector.max()) for vector in vectors) + 1
        if end <= len(vectors[0]) and min(int(vector.min()) for vector in vectors) >= 0:
            occurs = _C.ops.stack([vector.bincount(minlength=end) for vector in vectors]).any(0)
            ranks = occurs.cumsum(0) - 1
            return np.flatnonzero(occurs.numpy()), vectors if occurs.all() else [ranks[vector] for vector in vectors]
    labels, places = np.unique(np.concatenate(arrays), return_inverse=True)
    return labels, list(_C.from_numpy(places).split(len(arrays[0])))


def _numbered(*vectors: Any) -> tuple[list[Any], list[Tensor]]:
    """The sorted labels, and the vectors with each label replaced by its place among them."""
    arrays = [_as_array(vector) for vector in vectors]
    if any(array.ndim != 1 or array.shape != arrays[0].shape or not len(array) for array in arrays):
        raise ValueError(
            "expected labels in non-empty vectors of one length, but got the shapes "
            f"{[list(array.shape) for array in arrays]}"
        )
    kinds = {array.dtype.kind for array in arrays}
    if not (kinds <= set("biuf") or kinds in ({"U"}, {"S"})):
        raise ValueError(f"labels must be all numbers or all strings, but are {[str(x.dtype) for x in arrays]}")
    labels, places = _ranked(arrays)
    if "f" in kinds and not (np.isfinite(labels).all() and (labels == labels.round()).all()):
        raise ValueError("labels must be whole numbers, but these are continuous")
    return labels.tolist(), places


def _measure(metric: Metric, output: Tensor, target: Tensor) -> Any:
    metric.update(output, target)
    return metric.compute()


def _scores_of(y_true: Any, y_score: Any) -> tuple[Tensor, Tensor]:
    labels, (actual,) = _numbered(y_true)
    scores = _as_tensor(y_score)
    scores = scores.squeeze(1) if scores.dim() == 2 else scores
    fits = len(labels) <= 2 if scores.dim() == 1 else scores.dim() == 2 and scores.size(1) == len(labels)
    if not fits or len(scores) != len(actual):
        raise ValueError(
            f"{len(actual)} samples of {len(labels)} classes do not fit scores of shape {list(scores.shape)}"
        )
    return scores, actual


def accuracy_score(y_true: Any, y_pred: Any) -> float:
    """The share of labels that are predicted rightly."""
    actual, predicted = _numbered(y_true, y_pred)[1]
    return float(_measure(Accuracy(), predicted, actual))


def matthews_corrcoef(y_true: Any, y_pred: Any) -> float:
    """See `MatthewsCorrelation`."""
    actual, predicted = _numbered(y_true, y_pred)[1]
    return float(_measure(MatthewsCorrelation(), predicted, actual))


def f1_score(y_true: Any, y_pred: Any, *, average: str | None = "binary", pos_label: int | str = 1) -> Any:
    """See `F1`. The "binary" score is that of `pos_label`."""
    labels, (actual, predicted) = _numbered(y_true, y_pred)
    if average != "binary":
        return _measure(F1(average), predicted, actual)
    if len({*labels, pos_label}) > 2 or isinstance(labels[0], str) != isinstance(pos_label, str):
        raise ValueError(f"the 'binary' average needs two labels, one of them {pos_label}, but there are {labels}")
    return dict(zip(labels, _measure(F1(None), predicted, actual), strict=True)).get(pos_label, 0.0)


def top_k_accuracy_score(y_true: Any, y_score: Any, *, k: int = 2) -> float:
    """See `TopKAccuracy`, which also takes data in which some classes do not occur."""
    return float(_measure(TopKAccuracy(k), *_scores_of(y_true, y_score)))


def roc_auc_score(y_true: Any, y_score: Any, *, average: str | None = "macro", multi_class: str = "ovr") -> Any:
    """See `ROCAUC`. `y_score` has one score for the greater of two labels, or the probability of each label.

    A `y_true` with the shape of several columns of scores marks any number of labels for each sample with ones.

    >>> torch.metrics.roc_auc_score([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    0.75
    """
    if multi_class != "ovr":
        raise NotImplementedError(f"multi_class must be 'ovr', each class against the rest, not {multi_class!r}")
    metric, marks, scores = ROCAUC(average, from_logits=False), _as_array(y_true), _as_tensor(y_score)
    if marks.ndim != 2 or marks.shape != scores.shape:
        scores, actual = _scores_of(marks, scores)
        # Loose enough for bfloat16.
        if scores.dim() == 2 and ((scores.sum(1, dtype=_C.float64) - 1).abs() > 0.01).any():
            raise ValueError("each sample's scores must be probabilities that add up to 1. Take the softmax of logits.")
        return _measure(metric, scores, actual)
    if not np.isin(marks, (0, 1)).all():
        raise ValueError("a y_true of several columns must hold only zeros and ones")
    areas = [roc_auc_score(*pair) for pair in zip(marks.T, scores.unbind(1), strict=True)]
    weights = marks.sum(0).tolist() if average == "weighted" else [1] * len(areas)
    weighted = [area * weight for area, weight in zip(areas, weights, strict=True) if weight]
    return areas if average is None else sum(weighted) / (sum(weights) or float("nan"))
