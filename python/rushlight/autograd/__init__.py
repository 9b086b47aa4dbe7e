"""Automatic differentiation."""

from rushlight.autograd import function, grad_mode, graph
from rushlight.autograd._passes import backward, grad
from rushlight.autograd._variable import Variable
from rushlight.autograd.function import Function
from rushlight.autograd.grad_mode import enable_grad, inference_mode, no_grad, set_grad_enabled

__all__ = [
    "Function",
    "Variable",
    "backward",
    "enable_grad",
    "function",
    "grad",
    "grad_mode",
    "graph",
    "inference_mode",
    "no_grad",
    "set_grad_enabled",
]
