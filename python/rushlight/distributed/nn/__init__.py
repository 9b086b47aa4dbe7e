"""Collectives that gradients pass through."""

from rushlight.distributed.nn import functional as functional
from rushlight.distributed.nn.functional import *  # noqa: F403
