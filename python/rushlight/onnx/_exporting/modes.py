"""What an export tells the model, which may ask without the `onnx` package."""

from __future__ import annotations

import contextlib
import contextvars
import enum
from collections.abc import Iterator

from rushlight.nn.modules.module import Module

_is_exporting = contextvars.ContextVar("is_exporting", default=False)


class TrainingMode(enum.Enum):
    """The mode in which `export` runs a model."""

    EVAL = 0
    PRESERVE = 1
    TRAINING = 2


class OperatorExportTypes(enum.Enum):
    """Only ONNX's own operators can be written."""

    ONNX = 0


def is_in_onnx_export() -> bool:
    """Whether `export` is running the model."""
    return _is_exporting.get()


@contextlib.contextmanager
def exporting(module: Module, training: TrainingMode) -> Iterator[None]:
    if not isinstance(training, TrainingMode):
        raise TypeError(f"training must be one of onnx.TrainingMode, but got {training!r}")
    flags = [(part, part.training) for part in module.modules()]
    token = _is_exporting.set(True)
    try:
        if training is not TrainingMode.PRESERVE:
            module.train(training is TrainingMode.TRAINING)
        yield
    finally:
        _is_exporting.reset(token)
        for part, flag in flags:
            part.training = flag
