"""The training loop."""

from __future__ import annotations

import contextlib
import io
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import rushlight
from rushlight import _C, amp
from rushlight._C import Tensor
from rushlight.autograd import enable_grad, no_grad
from rushlight.metrics import Metric
from rushlight.nn import Module
from rushlight.nn.utils import clip_grad_norm_
from rushlight.optim import Optimizer
from rushlight.optim.lr_scheduler import CyclicLR, LRScheduler, OneCycleLR, ReduceLROnPlateau
from rushlight.training import _randomness
from rushlight.training._keeping import Checkpoint
from rushlight.training._reporting import Logger, ProgressBar, Reporter
from rushlight.training._run import Handler, Run, Tally
from rushlight.utils import _pytree

_Forward = Callable[[Module, Any], tuple[Any, Any]]


def _call_with_all_but_the_last(model: Module, batch: Any) -> tuple[Any, Any]:
    if not isinstance(batch, tuple | list) or len(batch) < 2:
        raise TypeError(
            f"fit: expected a batch of inputs and then a target, but got {type(batch).__name__}. For other batches, "
            "pass forward=, a function of the model and a batch that returns the output and the target."
        )
    return model(*batch[:-1]), batch[-1]


class _Loop:
    """Drives a run."""

    def __init__(
        self, run: Run, loss: Callable[[Any, Any], Tensor], forward: _Forward, precision: _C.dtype | None
    ) -> None:
        self._run, self._loss, self._forward, self._precision = run, loss, forward, precision
        self._device = next((parameter.device for parameter in run.model.parameters()), _C.device("cpu"))
        self.scaler = amp.GradScaler(self._device.type, enabled=precision == _C.float16)
        self.max_grad_norm: float | None = None
        self.step_scheduler: LRScheduler | None = None

    def notify(self, event: str) -> None:
        """A handler may stop one rank alone. All must know of that before they save the run, or go on with it."""
        run = self._run
        for handler in run.handlers:
            if not isinstance(handler, Checkpoint):
                getattr(handler, event)(run)
        run.is_stopping = run._ranks.any(run.is_stopping)
        for handler in run.handlers:
            if isinstance(handler, Checkpoint):
                getattr(handler, event)(run)

    def _measure(self, batch: Any, tally: Tally) -> Tensor:
        if self._device.type != "cpu":
            batch = _pytree.tree_map(lambda x: x.to(self._device) if isinstance(x, Tensor) else x, batch)
        with contextlib.nullcontext() if self._precision is None else amp.autocast(self._device.type, self._precision):
            output, target = self._forward(self._run.model, batch)
            loss = self._loss(output, target)
        if not isinstance(loss, Tensor) or loss.numel() != 1:
            found = f"the shape {list(loss.shape)}" if isinstance(loss, Tensor) else type(loss).__name__
            raise ValueError(f"fit: the loss must be a tensor of one element, but got {found}")
        with no_grad():
            tally.add(float(loss), len(target) if isinstance(target, Tensor) and target.dim() else 1, output, target)
        return loss

    def start(self) -> None:
        """What a resumed run does here for the second time must not move its random streams."""
        run = self._run
        saved = _randomness.capture(run._sources) if run.step else None
        self.notify("on_start")
        for data in run._sources if 0 < run.epoch < run.epochs else ():
            # Such workers call their `worker_init_fn`, which often seeds them, only in the first epoch.
            if getattr(data, "persistent_workers", False):
                iter(data)
        if saved is not None:
            _randomness.restore(saved, run._sources)

    def _begin_epoch(self, data: Iterable[Any]) -> Iterator[Any]:
        """A resumed epoch draws its batches as it did before, and passes over those that it has trained on."""
        run = self._run
        now = _randomness.capture(run._sources)
        if run.batch:
            _randomness.restore(run._randomness_at_epoch_start, run._sources)
        else:
            run._randomness_at_epoch_start = now
        self.notify("on_epoch_start")
        for part in _randomness.parts_of(data):
            if hasattr(part, "set_epoch"):
                part.set_epoch(run.epoch)
        batches = iter(data)
        if run.batch:
            if (found := run._trail.replay(batches, run.batch)) < run.batch:
                raise ValueError(f"fit: the run was saved after batch {run.batch}, but the data has only {found}")
            _randomness.restore(now, run._sources)
        return run._trail.follow(batches)

    @enable_grad()
    def train(self, data: Iterable[Any]) -> bool:
        """Whether the epoch came to its end."""
        run = self._run
        run.model.train()
        for batch in run._ranks.in_step(self._begin_epoch(data)):
            run.optimizer.zero_grad()
            loss = self._measure(batch, run._tally)
            self.scaler.scale(loss).backward()
            if self.max_grad_norm is not None:
                self.scaler.unscale_(run.optimizer)
                clip_grad_norm_(
                    [p for group in run.optimizer.param_groups for p in group["params"]], self.max_grad_norm
                )
            self.scaler.step(run.optimizer)
            self.scaler.update()
            if self.step_scheduler is not None:
                self.step_scheduler.step()
            [losses] = run._ranks.gather_numbers(float(loss.detach()))
            run.batch, run.step, run.loss = run.batch + 1, run.step + 1, sum(losses) / len(losses)
            self.notify("on_batch_end")
            if run.is_stopping:
                return False
        if run.batch == 0:
            raise ValueError(f"fit: the data has no batch for epoch {run.epoch + 1}. An iterator lasts only for one.")
        return True

    @no_grad()
    def validate(self, data: Iterable[Any], tally: Tally) -> dict[str, Any]:
        self._run.model.eval()
        tally.reset()
        ranks = self._run._ranks
        with ranks.without_padding(data):
            batches = sum(1 for batch in data if self._measure(batch, tally) is not None)
        if not ranks.any(batches > 0):
            raise ValueError("fit: the validation data has no batch. An iterator lasts only for one epoch.")
        return tally.across(ranks).results("val_")


def _resume(run: Run, resume: bool | str | os.PathLike[str] | None) -> None:
    if resume is True:
        paths = [handler.path for handler in run.handlers if isinstance(handler, Checkpoint) and not handler.best]
        if not paths:
            raise ValueError("fit: resume=True needs a Checkpoint of the latest state among the handlers")
        resume = run._ranks.any(run.rank == 0 and paths[0].exists()) and paths[0]
    if resume is False or resume is None:
        return
    source: Any = resume
    if run.world_size > 1:
        # The first rank wrote it, and other hosts may not see its files.
        source = io.BytesIO(run._ranks.gather(Path(resume).read_bytes() if run.rank == 0 else b"")[0])
    run._load_state_dict(rushlight.load(source, map_location="cpu"), os.fspath(resume))


def _turn(handler: Handler) -> int:
    """A bar clears its line before others print, and checkpoints save what the others have made of the same event.

    The latest state is saved last: a run that resumes from it would not save that epoch as its best.
    """
    if isinstance(handler, Checkpoint):
        return 2 if handler.best else 3
    return 0 if isinstance(handler, ProgressBar) else 1


def _length(data: Any) -> int | None:
    try:
        return len(data)
    except TypeError:
        return None


def fit(
    model: Module,
    data: Iterable[Any],
    optimizer: Optimizer,
    loss: Callable[[Any, Any], Tensor],
    *,
    epochs: int = 1,
    validation: Iterable[Any] | None = None,
    metrics: Mapping[str, Metric] | None = None,
    scheduler: LRScheduler | None = None,
    schedule_every: str | None = None,
    handlers: Sequence[Handler] | None = None,
    resume: bool | str | os.PathLike[str] | None = False,
    forward: _Forward = _call_with_all_but_the_last,
    max_grad_norm: float | None = None,
    precision: _C.dtype | None = None,
) -> list[dict[str, Any]]:
    """Trains until `epochs` passes over `data` are done, and returns the results of each. See `Run` for their form.

    A batch is the model's inputs and then a target, and `loss(output, target)` its mean loss. For other batches,
    `forward(model, batch)` returns the output and the target. `metrics` are measured on `data` and on `validation`.

    `scheduler` steps after every "step" or "epoch", as `schedule_every` says: by default "step" for `OneCycleLR` and
    `CyclicLR`. `ReduceLROnPlateau` gets the validation loss, or without validation the training loss. `precision` is
    the dtype for autocast. `handlers` default to a `ProgressBar` and a `Logger`.

    `resume` is the path of a `Checkpoint` to go on from, or True for that of the handler, if its file exists.

    If `model` is a `DistributedDataParallel`, all of its ranks call this together, each with its share of the data.
    They get the same results, over all shares. Only the first logs and saves.
    """
    metrics = dict(metrics or {})
    if taken := {"epoch", "loss", "lr", *(f"val_{name}" for name in ("loss", *metrics))} & set(metrics):
        raise ValueError(f"fit: a metric cannot be named {taken.pop()!r}")
    if epochs < 0 or precision not in (None, _C.bfloat16, _C.float16):
        raise ValueError(
            f"fit: expected 0 or more epochs, and a 16-bit precision or None, but got {epochs} and {precision}"
        )
    schedule_every = schedule_every or ("step" if isinstance(scheduler, OneCycleLR | CyclicLR) else "epoch")
    if schedule_every not in (("epoch",) if isinstance(scheduler, ReduceLROnPlateau) else ("epoch", "step")):
        raise ValueError(f"fit: {type(scheduler).__name__} cannot step after every {schedule_every!r}")
    chosen = [ProgressBar(), Logger()] if handlers is None else handlers
    run = Run(model, optimizer, epochs, sorted(chosen, key=_turn))
    run.handlers = [handler for handler in run.handlers if run.rank == 0 or not isinstance(handler, Reporter)]
    run._ranks.check_trains_alike(optimizer)
    loop = _Loop(run, loss, forward, precision)
    loop.max_grad_norm, loop.step_scheduler = max_grad_norm, scheduler if schedule_every == "step" else None
    run.batches, run._tally = _length(data), Tally(metrics)
    if run.world_size > 1:
        run._tally.check_can_merge()
    run._sources = [data] if validation is None else [data, validation]
    extras = {
        "scheduler": scheduler,
        "scaler": loop.scaler if loop.scaler.is_enabled() else None,
        "stateful loss": loss if isinstance(loss, Module) and loss.state_dict() else None,
    }
    run._extras = {name: extra for name, extra in extras.items() if extra is not None}
    _resume(run, resume)

    modes = [(module, module.training) for module in model.modules()]
    try:
        loop.start()
        while run.epoch < epochs and not run.is_stopping and loop.train(data):
            run._ranks.share_buffers()
            results = {"epoch": run.epoch + 1, "lr": float(optimizer.param_groups[0]["lr"])}
            results |= run._tally.across(run._ranks).results()
            if validation is not None:
                results |= loop.validate(validation, run._tally)
            if isinstance(scheduler, ReduceLROnPlateau):
                scheduler.step(results.get("val_loss", results["loss"]))
            elif scheduler is not None and schedule_every == "epoch":
                scheduler.step()
            run.history.append(results)
            run._tally.reset()
            run.epoch, run.batch, run._trail = run.epoch + 1, 0, _randomness.Trail()
            loop.notify("on_epoch_end")
        run._ranks.share_buffers()
        # The last checkpoint is then on disk, whichever rank goes on to read it.
        run._ranks.wait_for_all()
    except BaseException as error:
        run.error = error
        raise
    finally:
        for module, was_training in modes:
            if module.training != was_training:
                module.train(was_training)
        # Each handler gets its turn, even if another raises.
        with contextlib.ExitStack() as endings:
            for handler in run.handlers:
                endings.callback(handler.on_end, run)
    return run.history
