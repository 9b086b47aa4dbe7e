"""What handlers see of a training run, and what they can do."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from typing import Any

import numpy as np

from rushlight._C import Tensor
from rushlight.distributed.optim import ZeroRedundancyOptimizer
from rushlight.metrics import Metric
from rushlight.nn import Module
from rushlight.nn.parallel.distributed import DistributedDataParallel
from rushlight.optim import Optimizer
from rushlight.training import _randomness
from rushlight.training._ranks import Ranks

_FORMAT = 1


def _plain(value: Any) -> Any:
    """With Python's numbers for NumPy's, such as a rate from `np.cos`, since `load` refuses a file that has those."""
    if isinstance(value, np.generic):
        return value.item()
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    if not isinstance(value, dict):
        return value
    (plain := copy.copy(value)).clear()
    for key, item in value.items():
        plain[_plain(key)] = _plain(item)
    return plain


class Handler:
    """Its methods are called as a run goes on. Whatever `state_dict` returns is saved with the run, and given back."""

    _IS_ALIKE_ON_ALL_RANKS = False

    def on_start(self, run: Run) -> None:
        """Before the first batch. A resumed run has its state by then."""

    def on_epoch_start(self, run: Run) -> None:
        """Also when a run resumes in the middle of an epoch."""

    def on_batch_end(self, run: Run) -> None:
        """After each step of the optimizer."""

    def on_epoch_end(self, run: Run) -> None:
        """After validation. The epoch's results are `run.history[-1]`."""

    def on_end(self, run: Run) -> None:
        """Always, even after an exception, which is then `run.error`."""

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(state_dict)


class Run:
    """A run of `fit`.

    `epoch` counts the finished epochs, of `epochs`, and `batch` the finished batches of the current one, of `batches`
    (None if unknown). `step` counts all batches, and `loss` is that of the last. `history` has a dict for each finished
    epoch, with "epoch", "lr", "loss" and the metrics, and those of validation as "val_loss" and so on.

    This process is `rank` of the `world_size` that share the run. `loss` and `history` are those of all together.
    """

    def __init__(self, model: Module, optimizer: Optimizer, epochs: int, handlers: list[Handler]) -> None:
        self.model, self.optimizer, self.epochs, self.handlers = model, optimizer, epochs, handlers
        self._ranks = Ranks(model)
        self.rank, self.world_size = self._ranks.rank, self._ranks.size
        # Its state dict also loads into a model that is not wrapped.
        self._module = model.module if isinstance(model, DistributedDataParallel) else model
        self.epoch = self.batch = self.step = 0
        self.batches: int | None = None
        self.loss = float("nan")
        self.history: list[dict[str, Any]] = []
        self.is_stopping = False
        self.error: BaseException | None = None
        self._tally = Tally({})
        self._extras: dict[str, Any] = {}  # a scheduler, a loss scaler, and a loss that has parameters or buffers
        self._sources: list[Iterable[Any]] = []
        self._randomness_at_epoch_start: dict[str, Any] = {}
        self._trail = _randomness.Trail()

    def stop(self) -> None:
        """Ends the run after the current batch, or epoch if that is what has just ended, on every rank."""
        self.is_stopping = True

    def _parts(self) -> dict[str, Any]:
        return {"model": self._module, "optimizer": self.optimizer, **self._extras}

    def _outside_parameters(self) -> list[Tensor]:
        """Those that are trained but are not the model's, such as a temperature."""
        inside = set(map(id, self.model.parameters()))
        return [p for group in self.optimizer.param_groups for p in group["params"] if id(p) not in inside]

    def _handlers_by_name(self) -> dict[str, Handler]:
        named: dict[str, Handler] = {}
        for handler in self.handlers:
            kind = type(handler).__name__
            named[next(name for i in range(len(named) + 1) if (name := f"{kind}.{i}") not in named)] = handler
        return named

    def _own_state(self) -> dict[str, Any]:
        """What differs between ranks."""
        return {
            "tally": _plain(self._tally.state_dict()),
            "trail": self._trail.state_dict(),
            "handlers": {
                name: _plain(handler.state_dict())
                for name, handler in self._handlers_by_name().items()
                if self.rank == 0 or not handler._IS_ALIKE_ON_ALL_RANKS
            },
            "buffers": [buffer.detach() for buffer in self._ranks.own_buffers()],
            "randomness": _randomness.capture(self._sources),
            "randomness_at_epoch_start": self._randomness_at_epoch_start,
        }

    def state_dict(self) -> dict[str, Any]:
        """All that `fit` needs to resume. Its "model" is the model's `state_dict`.

        All ranks must call it together. The first gets the state, and the others an empty dict.
        """
        if isinstance(self.optimizer, ZeroRedundancyOptimizer):
            self.optimizer.consolidate_state_dict()
        other_ranks = self._ranks.gather(self._own_state() if self.rank else {})[1:]
        if self.rank != 0:
            return {}
        return {
            "format": _FORMAT,
            **{name: _plain(part.state_dict()) for name, part in self._parts().items()},
            "outside_parameters": [parameter.detach() for parameter in self._outside_parameters()],
            "batches": self.batches,
            "progress": {name: getattr(self, name) for name in ("epoch", "batch", "step", "loss")},
            "history": _plain(self.history),
            **self._own_state(),
            "other_ranks": other_ranks,
        }

    def _load_state_dict(self, state: Any, origin: str) -> None:
        if not isinstance(state, dict) or not isinstance(state.get("format"), int) or "progress" not in state:
            raise ValueError(f"{origin} is not a checkpoint of a run. To start from its weights, use load_state_dict.")
        if state["format"] > _FORMAT:
            raise ValueError(f"{origin} has format {state['format']}, and needs a newer version of Rushlight")
        for name in ("scheduler", "scaler", "stateful loss"):
            if (name in state) != (name in self._extras):
                raise ValueError(f"the run in {origin} had {'a' if name in state else 'no'} {name}, unlike this one")
        if state["progress"]["batch"] and state["batches"] != self.batches:
            raise ValueError(
                f"the run in {origin} was in the middle of {state['batches']} batches, but the data has {self.batches}"
            )
        by_rank = [state, *state.get("other_ranks", ())]
        if state["progress"]["batch"] and len(by_rank) != self.world_size:
            raise ValueError(
                f"the run in {origin} was in the middle of an epoch on {len(by_rank)} ranks, but this one has "
                f"{self.world_size}"
            )
        outside, saved = self._outside_parameters(), state["outside_parameters"]
        if (shapes := [list(p.shape) for p in outside]) != (expected := [list(p.shape) for p in saved]):
            raise ValueError(f"besides its model, the run in {origin} trained the shapes {expected}, and not {shapes}")
        for parameter, values in zip(outside, saved, strict=True):
            parameter.detach().copy_(values)
        for name, part in self._parts().items():
            part.load_state_dict(state[name])
        vars(self).update(state["progress"], history=list(state["history"]))
        own = by_rank[self.rank] if self.rank < len(by_rank) else None
        # Handlers may come and go between runs.
        for name, handler in self._handlers_by_name().items():
            if handler_state := (own or state)["handlers"].get(name, state["handlers"].get(name)):
                handler.load_state_dict(handler_state)
        # A rank that is new to the run keeps its random streams, rather than repeat another's.
        if own is not None:
            self._load_own_state(own)

    def _load_own_state(self, state: dict[str, Any]) -> None:
        self._tally.load_state_dict(state["tally"])
        self._trail.load_state_dict(state["trail"])
        if len(buffers := self._ranks.own_buffers()) == len(state.get("buffers", ())):
            for buffer, values in zip(buffers, state.get("buffers", ()), strict=True):
                buffer.detach().copy_(values)
        self._randomness_at_epoch_start = state["randomness_at_epoch_start"]
        _randomness.restore(state["randomness"], self._sources)


class Tally:
    """The mean loss and the metrics of one pass over the data."""

    def __init__(self, metrics: dict[str, Metric]) -> None:
        self._metrics = metrics
        self.reset()

    def reset(self) -> None:
        self._total, self._samples = 0.0, 0
        for metric in self._metrics.values():
            metric.reset()

    def add(self, loss: float, samples: int, output: Any, target: Any) -> None:
        self._total += loss * samples
        self._samples += samples
        for metric in self._metrics.values():
            metric.update(output, target)

    def best_mode(self, result: str) -> str | None:
        """Either "min" or "max", if it is known which end of a result is the good one."""
        metric = self._metrics.get(result, self._metrics.get(result.removeprefix("val_")))
        if metric is not None and metric._BEST is not None:
            return metric._BEST
        return "min" if result.endswith(("loss", "perplexity")) else None

    def check_can_merge(self) -> None:
        for metric in self._metrics.values():
            metric._merged([metric.state_dict()])

    def across(self, ranks: Ranks) -> Tally:
        """That of all ranks' batches."""
        if ranks.size == 1:
            return self
        states, joint = ranks.gather(self.state_dict()), copy.copy(self)
        joint._total, joint._samples = (sum(state[name] for state in states) for name in ("total", "samples"))
        joint._metrics = {
            name: metric._merged(state["metrics"][name] for state in states) for name, metric in self._metrics.items()
        }
        return joint

    def results(self, prefix: str = "") -> dict[str, Any]:
        values = {"loss": self._total / self._samples if self._samples else float("nan")}
        values |= {name: metric.compute() for name, metric in self._metrics.items()}
        return {
            prefix + name: value.tolist() if isinstance(value, Tensor | np.ndarray | np.generic) else value
            for name, value in values.items()
        }

    def state_dict(self) -> dict[str, Any]:
        metrics = {name: metric.state_dict() for name, metric in self._metrics.items()}
        return {"total": self._total, "samples": self._samples, "metrics": metrics}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._total, self._samples = state["total"], state["samples"]
        for name, metric in self._metrics.items() if self._samples else ():
            if name not in state["metrics"]:
                raise ValueError(f"the metric {name!r} cannot join a run in the middle of an epoch")
            metric.load_state_dict(state["metrics"][name])
