"""Rushlight: a deep-learning framework with PyTorch's API."""

from rushlight import _C, autograd, nn, optim
from rushlight._C import *  # noqa: F403
from rushlight._C.ops import *  # noqa: F403
from rushlight.autograd import no_grad
