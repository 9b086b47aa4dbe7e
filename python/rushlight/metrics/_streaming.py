"""Metrics that take one batch at a time, and give the result that all batches together would."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterable
from typing import Any, Self

from rushlight import _C
from rushlight._C import Tensor, ops

_AVERAGES = ("binary", "macro", "micro", "weighted", None)


class Metric:
    """Call `update(output, target)` for each batch, and then `compute()`, which gives NaN if there was no sample.

    A target holds class numbers, of which those equal to `ignore_index` are left out. The output has the target's shape
    and one more dimension, `dim`, with a score for each class. By default that is dimension 1, as in `cross_entropy`,
    or else the last, whichever fits.

    A subclass lists its attributes that change in `_STATE`, and defines `reset`, `update` and `compute`. To work
    across ranks, it also defines `merge`.
    """

    _STATE: tuple[str, ...] = ()
    _BEST: str | None = None

    def __init__(self, *, dim: int | None = None, ignore_index: int = -100) -> None:
        self.dim, self.ignore_index = dim, ignore_index
        self.reset()

    def reset(self) -> None:
        """Forgets all batches."""
        raise NotImplementedError

    def update(self, output: Tensor, target: Tensor) -> None:
        raise NotImplementedError

    def compute(self) -> Any:
        raise NotImplementedError

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._STATE}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update({name: state_dict[name] for name in self._STATE})

    def merge(self, state_dict: dict[str, Any]) -> None:
        """Adds the batches that another such metric has seen, given its `state_dict`."""
        raise NotImplementedError(f"{type(self).__name__} does not define merge, so it cannot work across ranks")

    def across_ranks(self, group: Any = None) -> Self:
        """A new metric that has the batches of all ranks in a process group. Every rank must call it."""
        from rushlight import distributed

        states: list[Any] = [None] * distributed.get_world_size(group)
        distributed.all_gather_object(states, self.state_dict(), group)
        return self._merged(states)

    def _merged(self, states: Iterable[dict[str, Any]]) -> Self:
        merged = copy.deepcopy(self)
        merged.reset()
        for state in states:
            merged.merge(state)
        return merged

    def _samples(self, output: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """The classes as a vector, and for each a row of scores, or one value if the output has no more."""
        output, target = _C.as_tensor(output).detach(), _C.as_tensor(target).detach()
        if (
            output.is_complex()
            or target.is_complex()
            or (target.is_floating_point() and not target.equal(target.round()))
        ):
            raise ValueError(
                f"{type(self).__name__}: expected real scores and whole class numbers, but got {output.dtype} and "
                f"{target.dtype}, or fractions"
            )
        if (
            output.numel() == target.numel()
            and (target.numel() or output.shape == target.shape)
            and _core(output) == _core(target)
        ):
            output = output.reshape(-1)
        else:
            output = output.movedim(self._class_dim(output, target), -1)
            output = output.reshape(target.numel(), output.size(-1))
        target = target.reshape(-1).long()
        counts = target != self.ignore_index
        return (output, target) if counts.all() else (output[counts], target[counts])

    def _class_dim(self, output: Tensor, target: Tensor) -> int:
        for dim in (1, -1) if self.dim is None else (self.dim,):
            if -output.dim() <= dim < output.dim() and output.movedim(dim, -1).shape[:-1] == target.shape:
                return dim
        raise ValueError(
            f"{type(self).__name__}: the output {list(output.shape)} is not the target {list(target.shape)} with a "
            "dimension for the classes"
        )

    def _score_rows(self, output: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        scores, actual = self._samples(output, target)
        if scores.dim() != 2:
            raise ValueError(f"{type(self).__name__} needs a score for each class, but got one for each sample")
        return scores, actual


def _core(tensor: Tensor) -> list[int]:
    return [size for size in tensor.shape if size != 1]


class _ByCounts(Metric):
    _STATE = ("_counts", "_saw_nan")
    _BEST = "max"

    def __init__(self, *, threshold: float | None = None, dim: int | None = None, ignore_index: int = -100) -> None:
        self.threshold = threshold
        super().__init__(dim=dim, ignore_index=ignore_index)

    def reset(self) -> None:
        self._counts = ops.zeros((3, 0), dtype=_C.int64, device="cpu")
        self._saw_nan = False

    def update(self, output: Tensor, target: Tensor) -> None:
        """The output may also hold predicted classes, or one score each, which above `threshold` means class 1."""
        scores, actual = self._samples(output, target)
        if not len(actual):
            return
        self._saw_nan |= bool(scores.isnan().any())
        if scores.dim() == 2:
            predicted, classes = scores.argmax(1), scores.size(1)
        elif self.threshold is not None:
            predicted, classes = (scores > self.threshold).long(), 2
        elif scores.is_floating_point():
            raise ValueError(
                f"{type(self).__name__} got one score for each sample. Give it a threshold: 0 for logits, or 0.5 for "
                "probabilities."
            )
        else:
            predicted = scores.long()
            classes = max(int(predicted.max()), int(actual.max()), 0) + 1
        self._add(ops._class_counts(predicted, actual, classes).cpu())

    def merge(self, state_dict: dict[str, Any]) -> None:
        self._saw_nan |= state_dict["_saw_nan"]
        self._add(state_dict["_counts"])

    def _add(self, more: Tensor) -> None:
        both = self._counts, more
        old, new = (ops.constant_pad_nd(counts, (0, max(x.size(1) for x in both) - counts.size(1))) for counts in both)
        self._counts = old + new

    def _from_counts(self) -> Any:
        raise NotImplementedError

    def compute(self) -> Any:
        """NaN if a score was, as such a sample has no predicted class."""
        return math.nan if self._saw_nan else self._from_counts()


class Accuracy(_ByCounts):
    """The share of samples whose predicted class is the actual one.

    >>> accuracy = torch.metrics.Accuracy()
    >>> accuracy.update(torch.tensor([[0.1, 0.9], [0.8, 0.2]]), torch.tensor([1, 1]))
    >>> accuracy.compute()
    0.5
    """

    def _from_counts(self) -> float:
        hits, _, total = self._counts.sum(1).tolist()
        return float(hits / total) if total else math.nan


class F1(_ByCounts):
    """The harmonic mean of precision and recall.

    `average` is "macro" for the mean over the classes that occur, "weighted" for that by their frequency, "micro" for
    the score of all counts together, "binary" for that of class 1 of two, or None for a list with that of each class.
    """

    def __init__(
        self,
        average: str | None = "macro",
        *,
        threshold: float | None = None,
        dim: int | None = None,
        ignore_index: int = -100,
    ) -> None:
        if average not in _AVERAGES:
            raise ValueError(f"average must be one of {_AVERAGES}, not {average!r}")
        self.average = average
        super().__init__(threshold=threshold, dim=dim, ignore_index=ignore_index)

    def _from_counts(self) -> Any:
        if self.average != "binary":
            return ops._f1_score(self._counts, self.average).tolist()
        scores = ops._f1_score(self._counts, None).tolist()
        if len(scores) > 2:
            raise ValueError(f"the 'binary' average is for two classes, but there are {len(scores)}")
        return [*scores, 0.0][1] if scores else math.nan


class MatthewsCorrelation(_ByCounts):
    """The correlation between predicted and actual classes, of any number: 1 if they agree, and 0 for guessing."""

    def _from_counts(self) -> float:
        return float(ops._matthews_correlation(self._counts)) if self._counts.numel() else math.nan


class TopKAccuracy(Metric):
    """The share of samples whose actual class is among the `k` with the highest scores."""

    _STATE = ("_hits", "_total")
    _BEST = "max"

    def __init__(self, k: int = 5, *, dim: int | None = None, ignore_index: int = -100) -> None:
        if k < 1:
            raise ValueError(f"k must be at least 1, but is {k}")
        self.k = k
        super().__init__(dim=dim, ignore_index=ignore_index)

    def reset(self) -> None:
        self._hits = self._total = 0

    def update(self, output: Tensor, target: Tensor) -> None:
        scores, actual = self._score_rows(output, target)
        self._hits += int(ops._top_k_hits(scores, actual, self.k))
        self._total += len(actual)

    def merge(self, state_dict: dict[str, Any]) -> None:
        self._hits += state_dict["_hits"]
        self._total += state_dict["_total"]

    def compute(self) -> float:
        return self._hits / self._total if self._total else math.nan


class Perplexity(Metric):
    """e to the mean cross-entropy of the targets. The scores are logits, or logarithms of probabilities."""

    _STATE = ("_entropy", "_total")
    _BEST = "min"

    def reset(self) -> None:
        self._entropy, self._total = 0.0, 0

    def update(self, output: Tensor, target: Tensor) -> None:
        scores, actual = self._score_rows(output, target)
        wide = scores if scores.dtype == _C.float64 else scores.float()
        self._entropy += float(ops.cross_entropy(wide, actual, None, self.ignore_index, "none").sum(dtype=_C.float64))
        self._total += len(actual)

    def merge(self, state_dict: dict[str, Any]) -> None:
        self._entropy += state_dict["_entropy"]
        self._total += state_dict["_total"]

    def compute(self) -> float:
        mean = self._entropy / self._total if self._total else math.nan
        return math.inf if mean > math.log(1.7e308) else math.exp(mean)


class ROCAUC(Metric):
    """The area under the ROC curve: the chance that a sample of a class outscores one of another. Ties count half.

    The output has one score for class 1 of two, or one for each class. Then each class stands against the rest, and the
    areas get their "macro" or "weighted" `average`. `from_logits` takes the softmax of such scores first, without which
    those of two samples cannot be compared. The result is exact, so all scores are kept until `reset`.
    """

    _BEST = "max"

    def __init__(
        self,
        average: str | None = "macro",
        *,
        from_logits: bool = True,
        dim: int | None = None,
        ignore_index: int = -100,
    ) -> None:
        if average not in ("macro", "weighted", None):
            raise ValueError(f"average must be 'macro', 'weighted' or None, not {average!r}")
        self.average, self.from_logits = average, from_logits
        super().__init__(dim=dim, ignore_index=ignore_index)

    def reset(self) -> None:
        self._batches: list[tuple[Tensor, Tensor]] = []

    def state_dict(self) -> dict[str, Any]:
        return {"_batches": list(self._batches)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._batches = list(state_dict["_batches"])

    def merge(self, state_dict: dict[str, Any]) -> None:
        self._batches += state_dict["_batches"]

    def update(self, output: Tensor, target: Tensor) -> None:
        scores, actual = self._samples(output, target)
        classes = scores.size(1) if scores.dim() == 2 else 2
        if len(actual) and not 0 <= actual.min() <= actual.max() < classes:
            raise ValueError(
                f"expected classes from 0 to {classes - 1}, but got {int(actual.min())} to {int(actual.max())}"
            )
        # In float64, so that confident predictions do not tie at 1.
        scores = scores.log_softmax(1, _C.float64) if scores.dim() == 2 and self.from_logits else scores
        self._batches.append((scores.to("cpu", copy=True), actual.to("cpu", copy=True)))

    def compute(self) -> Any:
        """NaN if a class has no samples, unless its weight is then zero."""
        if not self._batches:
            return math.nan
        scores, actual = (ops.cat(part) for part in zip(*self._batches, strict=True))
        if scores.dim() == 1:
            return float(ops._roc_auc(scores, actual == 1))
        areas = [float(ops._roc_auc(column, actual == label)) for label, column in enumerate(scores.unbind(1))]
        if self.average is None:
            return areas
        weights = actual.bincount(minlength=len(areas)).tolist() if self.average == "weighted" else [1] * len(areas)
        return sum(area * weight for area, weight in zip(areas, weights, strict=True) if weight) / (
            sum(weights) or math.nan
        )
