"""Rushlight: a deep-learning framework with PyTorch's API."""

import importlib as _importlib
import typing as _typing
from math import e as e
from math import inf as inf
from math import nan as nan
from math import pi as pi

import rushlight._loading as _loading
from rushlight import _C, _foreach, _overridable, _placeholders, _rank, _tensor
from rushlight._alias import alias_torch as alias_torch
from rushlight._assertions import *  # noqa: F403
from rushlight._C import *  # noqa: F403
from rushlight._C.ops import *  # noqa: F403
from rushlight._counting import *  # noqa: F403
from rushlight._operator_forms import *  # noqa: F403
from rushlight._settings import *  # noqa: F403
from rushlight._sparse_tensors import *  # noqa: F403
from rushlight._tensor_queries import *  # noqa: F403
from rushlight._tensor_storage import *  # noqa: F403
from rushlight._tensor_types import *  # noqa: F403
from rushlight._type_info import *  # noqa: F403
from rushlight.amp import GradScaler as GradScaler
from rushlight.amp.autocast_mode import *  # noqa: F403
from rushlight.autograd.grad_mode import *  # noqa: F403
from rushlight.functional import *  # noqa: F403
from rushlight.random import *  # noqa: F403
from rushlight.storage import *  # noqa: F403
from rushlight.version import __version__ as __version__

half = _C.float16
float = _C.float32
double = _C.float64
chalf = _C.complex32
cfloat = _C.complex64
cdouble = _C.complex128
short = _C.int16
int = _C.int32
long = _C.int64
newaxis = None

# The star import brings the extension's table of operators, which is not what PyTorch has under this name.
del globals()["ops"]
globals().update(_foreach.FUNCTIONS)

# ruff: noqa: E402
# Last, because these use the names above as they load.
from rushlight import accelerator as accelerator
from rushlight import autograd as autograd
from rushlight import backends as backends
from rushlight import cuda as cuda
from rushlight import nn as nn
from rushlight import optim as optim
from rushlight import overrides as overrides
from rushlight import sparse as sparse
from rushlight import special as special
from rushlight import utils as utils

_overridable.open_methods()
for _module in ("_counting", "_operator_forms", "functional", "special"):
    _overridable.open_functions(f"rushlight.{_module}")
_overridable.open_functions("rushlight", ["is_complex", "is_floating_point", "nonzero", "numel"])
_overridable.open_functions("rushlight", ["as_tensor", "asarray", "tensor"], to_modes_only=True)


# The functions whose modules load on first use.
_HOMES = {
    "qint8": "quantization",
    "compile": "compiler",
    "fit": "training",
    "kernel": "_kernel",
    "load": "serialization",
    "save": "serialization",
}

# Editors and type checkers cannot see what `__getattr__` loads.
if _typing.TYPE_CHECKING:
    from rushlight import ao as ao
    from rushlight import compiler as compiler
    from rushlight import cpu as cpu
    from rushlight import distributed as distributed
    from rushlight import distributions as distributions
    from rushlight import export as export
    from rushlight import fft as fft
    from rushlight import func as func
    from rushlight import futures as futures
    from rushlight import graph as graph
    from rushlight import hub as hub
    from rushlight import kvstore as kvstore
    from rushlight import linalg as linalg
    from rushlight import masked as masked
    from rushlight import metrics as metrics
    from rushlight import multiprocessing as multiprocessing
    from rushlight import numpy as numpy
    from rushlight import onnx as onnx
    from rushlight import profiler as profiler
    from rushlight import quantization as quantization
    from rushlight import recordio as recordio
    from rushlight import safetensors as safetensors
    from rushlight import serialization as serialization
    from rushlight import signal as signal
    from rushlight import testing as testing
    from rushlight import torch_version as torch_version
    from rushlight import types as types
    from rushlight import vision as vision
    from rushlight._kernel import kernel as kernel
    from rushlight.compiler import compile as compile
    from rushlight.quantization import qint8 as qint8
    from rushlight.serialization import load as load
    from rushlight.serialization import save as save
    from rushlight.training import fit as fit


def __getattr__(name: str) -> _typing.Any:
    """Loads a subpackage, such as `vision`, on first use."""
    if name in _HOMES:
        return globals().setdefault(name, getattr(__getattr__(_HOMES[name]), name))
    try:
        if name.isidentifier() and not name.startswith("__"):
            return _importlib.import_module(f"rushlight.{name}")
    except ModuleNotFoundError as error:
        if error.name != f"rushlight.{name}":
            raise
    raise AttributeError(f"module 'rushlight' has no attribute {name!r}")
