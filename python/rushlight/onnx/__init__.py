"""Models in ONNX's format. The `onnx` package, which reads and writes the files, is imported on first use."""

import importlib as _importlib
import typing as _typing

# The names whose modules load on first use.
_HOMES: dict[str, str] = {}


def __getattr__(name: str) -> _typing.Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rushlight.onnx' has no attribute {name!r}")
    return globals().setdefault(name, getattr(_importlib.import_module(f"rushlight.onnx.{_HOMES[name]}"), name))
