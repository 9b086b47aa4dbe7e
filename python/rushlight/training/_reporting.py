"""The handlers that show how a run is going."""

from __future__ import annotations

import importlib
import os
import sys
import time
from collections.abc import Callable
from typing import Any

from rushlight.training._run import Handler, Run


def _numbers(results: dict[str, Any]) -> dict[str, float]:
    """A metric may also give a list, which has no place in a line or a curve."""
    return {name: value for name, value in results.items() if name != "epoch" and isinstance(value, int | float)}


def _check_interval(every_steps: int | None) -> None:
    if every_steps is not None and every_steps < 1:
        raise ValueError(f"every_steps must be at least 1, but is {every_steps}")


class Reporter(Handler):
    """Of the ranks that share a run, only the first has these."""


class Logger(Reporter):
    """Reports each epoch's results in a line, and the loss every `every_steps` steps.

    Lines go to the standard output, or to `write`, such as a logger's `info`.
    """

    def __init__(self, write: Callable[[str], object] | None = None, *, every_steps: int | None = None) -> None:
        _check_interval(every_steps)
        self._write, self._every_steps = write or (lambda line: print(line, flush=True)), every_steps

    def on_epoch_start(self, run: Run) -> None:
        self._started = time.perf_counter()

    def on_batch_end(self, run: Run) -> None:
        if self._every_steps and run.step % self._every_steps == 0:
            self._write(f"Step {run.step}: loss {run.loss:.4g}")

    def on_epoch_end(self, run: Run) -> None:
        values = ", ".join(f"{name} {value:.4g}" for name, value in _numbers(run.history[-1]).items())
        self._write(f"Epoch {run.epoch}/{run.epochs}: {values} ({time.perf_counter() - self._started:.1f} s)")


class ProgressBar(Reporter):
    """A bar for the current epoch on the standard error, if that is a terminal."""

    _bar: Any = None

    def on_epoch_start(self, run: Run) -> None:
        if sys.stderr is not None and sys.stderr.isatty():
            title = f"Epoch {run.epoch + 1}/{run.epochs}"
            tqdm = importlib.import_module("tqdm").tqdm
            self._bar = tqdm(desc=title, total=run.batches, initial=run.batch, unit="batch", leave=False)

    def on_batch_end(self, run: Run) -> None:
        if self._bar is not None:
            self._bar.set_postfix(loss=f"{run.loss:.4g}", refresh=False)
            self._bar.update()

    def on_end(self, run: Run) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar = None

    def on_epoch_end(self, run: Run) -> None:
        self.on_end(run)


class TensorBoard(Reporter):
    """Writes TensorBoard's curves to `folder`: each epoch's results, and every `every_steps` the loss and the rate."""

    def __init__(self, folder: str | os.PathLike[str], *, every_steps: int = 10) -> None:
        _check_interval(every_steps)
        try:
            self._summary = importlib.import_module("tensorboard.summary")
        except ModuleNotFoundError as error:
            raise ModuleNotFoundError(
                "TensorBoard needs its package: pip install tensorboard", name=error.name
            ) from error
        self._folder, self._every_steps = os.fspath(folder), every_steps
        self._writer: Any = None

    def on_start(self, run: Run) -> None:
        self._writer = self._summary.Writer(self._folder)

    def on_batch_end(self, run: Run) -> None:
        if run.step % self._every_steps == 0:
            self._writer.add_scalar("step/loss", run.loss, run.step)
            self._writer.add_scalar("step/lr", float(run.optimizer.param_groups[0]["lr"]), run.step)

    def on_epoch_end(self, run: Run) -> None:
        for name, value in _numbers(run.history[-1]).items():
            self._writer.add_scalar(f"epoch/{name}", value, run.epoch)
        self._writer.flush()

    def on_end(self, run: Run) -> None:
        if self._writer is not None:
            self._writer.close()
        self._writer = None
