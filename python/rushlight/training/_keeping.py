"""The handlers that save a run, and that end it when it no longer improves."""

from __future__ import annotations

import copy
import math
import os
from pathlib import Path
from typing import Any

import rushlight
from rushlight.training._run import Handler, Run


class _Watching(Handler):
    """Follows one of an epoch's results."""

    _IS_ALIKE_ON_ALL_RANKS = True

    def __init__(self, monitor: str, mode: str | None, min_delta: float) -> None:
        if mode not in ("min", "max", None):
            raise ValueError(f"mode must be 'min' or 'max', not {mode!r}")
        self._monitor, self._mode, self._min_delta = monitor, mode, min_delta

    def on_start(self, run: Run) -> None:
        if (mode := self._mode or run._tally.best_mode(self._monitor)) is None:
            raise ValueError(
                f"{type(self).__name__} watches {self._monitor!r}, which is neither a loss nor a built-in metric of "
                "this run. If the name is right, say which is better with mode='min' or mode='max'."
            )
        self._sign = 1 if mode == "min" else -1

    def _best_epoch(self, run: Run) -> int:
        """Found from the history, so that it holds for a resumed run too. 0 while there have only been NaNs."""
        best, lowest = 0, math.inf
        for results in run.history:
            if self._monitor not in run.history[-1]:
                raise ValueError(
                    f"{type(self).__name__} watches {self._monitor!r}, but an epoch only has {list(results)}"
                )
            if (value := self._sign * results.get(self._monitor, math.nan)) < lowest - self._min_delta:
                best, lowest = results["epoch"], value
        return best


class Checkpoint(_Watching):
    """Saves the run to `path` after each epoch, every `every_steps` steps, and when a handler stops it.

    With `best`, the name of a result such as "val_loss", it saves only the epochs that improve on that. `mode` is "min"
    or "max", which a loss and the built-in metrics do not need. A kill while saving leaves the earlier file whole.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        every_steps: int | None = None,
        best: str | None = None,
        mode: str | None = None,
    ) -> None:
        if every_steps is not None and (every_steps < 1 or best):
            raise ValueError(
                f"every_steps must be at least 1 and cannot go with best, but got {every_steps} and {best!r}"
            )
        super().__init__(best or "loss", mode, 0)
        self.path, self.every_steps, self.best = Path(path), every_steps, best

    def on_start(self, run: Run) -> None:
        super().on_start(run)
        if run.rank != 0:
            return
        # Now, and not after an epoch's work.
        self.path.parent.mkdir(parents=True, exist_ok=True)
        if self.path.is_dir() or not os.access(self.path.parent, os.W_OK):
            raise OSError(f"cannot write a checkpoint to {self.path}: it is a folder, or its folder is read-only")

    def _save(self, run: Run) -> None:
        state = run.state_dict()
        if run.rank == 0:
            rushlight.save(state, self.path)

    def on_batch_end(self, run: Run) -> None:
        if not self.best and (run.is_stopping or (self.every_steps and run.step % self.every_steps == 0)):
            self._save(run)

    def on_epoch_end(self, run: Run) -> None:
        if not self.best or self._best_epoch(run) == run.epoch:
            self._save(run)


class EarlyStopping(_Watching):
    """Stops once `monitor` has not improved by more than `min_delta` for `patience` epochs.

    See `Checkpoint` for `mode`. With `restore_best`, the model gets back the weights of its best epoch when the run
    ends without an error.
    """

    def __init__(
        self,
        monitor: str = "val_loss",
        patience: int = 3,
        *,
        mode: str | None = None,
        min_delta: float = 0.0,
        restore_best: bool = False,
    ) -> None:
        if patience < 1 or min_delta < 0:
            raise ValueError(
                f"expected a patience of at least 1 and a min_delta of at least 0, but got {patience} and {min_delta}"
            )
        super().__init__(monitor, mode, min_delta)
        self.patience, self.restore_best = patience, restore_best
        self._best_weights: dict[str, Any] | None = None

    def _stop_if_stale(self, run: Run) -> None:
        if run.epoch - self._best_epoch(run) >= self.patience:
            run.stop()

    def on_start(self, run: Run) -> None:
        super().on_start(run)
        if not run.history:
            self._best_weights = None
        self._stop_if_stale(run)

    def on_epoch_end(self, run: Run) -> None:
        if self.restore_best and self._best_epoch(run) == run.epoch:
            self._best_weights = copy.deepcopy(run._module.state_dict())
        self._stop_if_stale(run)

    def on_end(self, run: Run) -> None:
        if self.restore_best and self._best_weights is not None and run.error is None:
            run._module.load_state_dict(self._best_weights)

    def state_dict(self) -> dict[str, Any]:
        return {"_best_weights": self._best_weights}
