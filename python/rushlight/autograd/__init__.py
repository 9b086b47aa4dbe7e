"""Automatic differentiation."""

import importlib as _importlib
from typing import Any as _Any

from rushlight.autograd import anomaly_mode, function, functional, grad_mode, graph
from rushlight.autograd._passes import backward, grad
from rushlight.autograd._variable import Variable
from rushlight.autograd.anomaly_mode import detect_anomaly, set_detect_anomaly
from rushlight.autograd.function import Function
from rushlight.autograd.grad_mode import enable_grad, inference_mode, no_grad, set_grad_enabled
from rushlight.autograd.gradcheck import gradcheck, gradgradcheck

__all__ = [
    "Function",
    "Variable",
    "anomaly_mode",
    "backward",
    "detect_anomaly",
    "enable_grad",
    "function",
    "functional",
    "grad",
    "grad_mode",
    "gradcheck",
    "gradgradcheck",
    "graph",
    "inference_mode",
    "no_grad",
    "set_detect_anomaly",
    "set_grad_enabled",
]


def __getattr__(name: str) -> _Any:
    """Loads the profiler on first use."""
    if name in ("DeviceType", "ProfilerActivity"):
        return getattr(_importlib.import_module("rushlight.profiler"), name)
    if name not in ("profiler", "profiler_util"):
        raise AttributeError(f"module 'rushlight.autograd' has no attribute {name!r}")
    return _importlib.import_module(f"rushlight.autograd.{name}")
