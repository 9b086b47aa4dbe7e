"""Automatic differentiation."""

import contextlib

from rushlight import _C


@contextlib.contextmanager
def no_grad():
    previous = _C.is_grad_enabled()
    _C._set_grad_enabled(False)
    try:
        yield
    finally:
        _C._set_grad_enabled(previous)


def _tuple(value):
    return (value,) if value is None or isinstance(value, _C.Tensor) else tuple(value)


def grad(outputs, inputs, grad_outputs=None, retain_graph=None, create_graph=False, allow_unused=False):
    outputs = _tuple(outputs)
    seeds = (None,) * len(outputs) if grad_outputs is None else _tuple(grad_outputs)
    return _C._grad(
        outputs, seeds, _tuple(inputs), create_graph if retain_graph is None else retain_graph, create_graph
    )


def _backward(self, gradient=None, retain_graph=None, create_graph=False):
    _C._backward((self,), (gradient,), create_graph if retain_graph is None else retain_graph, create_graph)


_C.Tensor.backward = _backward
