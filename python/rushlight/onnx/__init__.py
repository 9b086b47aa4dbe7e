"""Models in ONNX's format. The `onnx` package, which reads and writes the files, is imported on first use."""

import importlib as _importlib
import typing as _typing

# The names whose modules load on first use.
_HOMES = {
    "ONNXProgram": "_exporting.writing",
    "OperatorExportTypes": "_exporting.modes",
    "RuntimeBackend": "_runtime",
    "TrainingMode": "_exporting.modes",
    "export": "_exporting.export",
    "is_in_onnx_export": "_exporting.modes",
    "load": "_importing.module",
}

if _typing.TYPE_CHECKING:
    from rushlight.onnx import backend as backend
    from rushlight.onnx._exporting.export import export as export
    from rushlight.onnx._exporting.modes import OperatorExportTypes as OperatorExportTypes
    from rushlight.onnx._exporting.modes import TrainingMode as TrainingMode
    from rushlight.onnx._exporting.modes import is_in_onnx_export as is_in_onnx_export
    from rushlight.onnx._exporting.writing import ONNXProgram as ONNXProgram
    from rushlight.onnx._importing.module import load as load
    from rushlight.onnx._runtime import RuntimeBackend as RuntimeBackend


def __getattr__(name: str) -> _typing.Any:
    if name == "backend":
        return _importlib.import_module("rushlight.onnx.backend")
    if name not in _HOMES:
        raise AttributeError(f"module 'rushlight.onnx' has no attribute {name!r}")
    return globals().setdefault(name, getattr(_importlib.import_module(f"rushlight.onnx.{_HOMES[name]}"), name))
