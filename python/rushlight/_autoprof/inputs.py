"""The names that the cases' arguments use. Every library gets the same values, since NumPy makes them."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

# `n` elements, as a square of side `s`, and in the shapes of other families. Where the work grows faster than the
# input, as in a factorization or over all pairs, a case takes the side `k`, so that no call lasts for seconds.
DIMENSIONS: dict[str, dict[str, Any]] = {
    "small": {"s": 4, "k": 4, "image": (1, 4, 2, 2), "volume": (1, 2, 2, 2, 2), "batch": (1, 4, 4)},
    "medium": {"s": 256, "k": 64, "image": (4, 16, 32, 32), "volume": (2, 8, 16, 16, 16), "batch": (16, 64, 64)},
    "large": {"s": 2048, "k": 256, "image": (16, 64, 64, 64), "volume": (8, 16, 32, 32, 32), "batch": (256, 128, 128)},
}

DEFINITIONS = {
    "n": "s * s",
    "c": "image[1]",
    "h": "image[2]",
    # Squares.
    "x": "real(s, s)",
    "y": "real(s, s, seed=1)",
    "z": "real(s, s, seed=2)",
    "p": "unit(s, s)",
    "q": "unit(s, s, seed=1)",
    "near_one": "real(s, s, low=0.99, high=1.01)",
    "waves": "torch.complex(x, y)",
    "mask": "unit(s, s, seed=2) > 0.5",
    "other_mask": "q > 0.5",
    "i": "whole(100, s, s) + 1",
    "j": "whole(7, s, s, seed=1) + 1",
    "pixels": "i.to(torch.uint8)",
    "signs": "fixed(mask * 2.0 - 1)",
    "targets": "fixed(q.clone())",
    "log_p": "p.log()",
    "sparse": "(x * (q < 0.06)).to_sparse()",
    # Vectors.
    "v": "x.flatten()",
    "w": "y.flatten()",
    "row": "real(s, seed=3)",
    "column": "real(s, 1, seed=4)",
    "edges": "torch.arange(s) * (4 / s) - 2",
    "labels": "whole(10, n)",
    "other_labels": "whole(10, n, seed=1)",
    # Indices: of rows, in each row, and in the whole square. Those named `order` hold no index twice.
    "picks": "whole(s, s)",
    "order": "whole(s, s, distinct=True)",
    "index": "whole(s, s, s)",
    "row_orders": "(order + order[:, None]) % s",
    "flat_order": "whole(n, n, distinct=True)",
    # With a batch and channels.
    "images": "real(*image)",
    "signals": "images.flatten(2)",
    "volumes": "real(*volume)",
    "channel": "real(c, seed=3)",
    "grid": "real(image[0], h, h, 2, low=-1, high=1, seed=1)",
    "batches": "real(*batch)",
    "other_batches": "real(*batch, seed=1)",
    "heads": "batches[None]",
    # Of side k. The eigenvalues of `definite` lie apart, so that its eigenvectors are well determined.
    "matrix": "real(k, k, seed=1)",
    "square": "real(k, k) / (4 * k**0.5) + torch.eye(k)",
    "definite": "(matrix + matrix.T) / (8 * k) + torch.diag(torch.arange(k) / 4 + 1)",
    "points": "real(min(s, 4 * k), k)",
    "steps": "real(min(k, 32), min(k, 32), k)",
    "boxes": "corners(s)",
    "many_boxes": "corners(n // 4)",
    "regions": "fixed(torch.cat([whole(image[0], k, 1).float(), corners(k) * (h / 100)], 1))",
    # A classifier's scores for ten classes, or for four in the smallest size, and the true classes.
    "scores": "real(n // min(s, 10), min(s, 10)).softmax(1)",
    "classes": "whole(min(s, 10), n // min(s, 10))",
}

# So that the inputs of the large size stay under a gigabyte.
KEPT = 32


@functools.lru_cache(maxsize=KEPT // 2)
def _shuffled(count: int, seed: int) -> Any:
    # The stream of this generator, unlike that of `default_rng`, is the same in every version of NumPy.
    return np.random.RandomState(seed).permutation(count).astype(np.int32)


class Inputs(dict[str, Any]):
    """The local names of `eval`, each of which is made when it is first used."""

    def __init__(self, framework: Any, size: str) -> None:
        super().__init__()
        self.framework = framework
        makers = (self.real, self.unit, self.whole, self.weight, self.corners, self.fixed)
        self.constants = DIMENSIONS[size] | {maker.__name__: maker for maker in makers}
        self.constants |= {"torch": framework, "F": framework.nn.functional, "at": np.s_}

    def __missing__(self, name: str) -> Any:
        value = self.evaluate(DEFINITIONS[name])
        if len(self) >= KEPT:
            del self[next(iter(self))]
        self[name] = value
        return value

    def evaluate(self, source: str) -> Any:
        return eval(source, self.constants, self)

    def real(self, *shape: int, low: float = -1.9, high: float = 2.1, seed: int = 0) -> Any:
        """Evenly spaced values in a random order. No two tie, none is zero, and their sum does not cancel."""
        count = math.prod(shape)
        values = (_shuffled(count, seed) + 0.5) * ((high - low) / count) + low
        return self.framework.from_numpy(values.astype(np.float32).reshape(shape)).clone()

    def unit(self, *shape: int, seed: int = 0) -> Any:
        return self.real(*shape, low=0.05, high=0.95, seed=seed)

    def weight(self, *shape: int, seed: int = 5) -> Any:
        """A layer's weight, which keeps the scale of its input."""
        bound = math.prod(shape[1:]) ** -0.5
        return self.real(*shape, low=-bound, high=bound, seed=seed)

    def whole(self, high: int, *shape: int, seed: int = 0, distinct: bool = False) -> Any:
        """Integers from 0 up to `high`. All occur if the shape has room, and otherwise some twice unless `distinct`."""
        count = math.prod(shape)
        if distinct or count > high or count < 8:
            values = _shuffled(count, seed + 2) % high
        else:
            values = np.random.RandomState(seed).randint(high, size=count)
        return self.framework.from_numpy(values.astype(np.int64).reshape(shape)).clone()

    def corners(self, count: int) -> Any:
        """Boxes in an image of 100 by 100."""
        starts = self.real(count, 2, low=0, high=70)
        return self.framework.cat([starts, starts + self.real(count, 2, low=5, high=30, seed=1)], 1)

    def fixed(self, tensor: Any) -> Any:
        """Marks a floating-point argument that gets no gradient."""
        tensor.is_fixed = True
        return tensor
