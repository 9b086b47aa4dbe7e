"""Additions to data-parallel training: uneven inputs, and other ways to exchange gradients."""

from rushlight.distributed.algorithms.join import Join, Joinable, JoinHook

__all__ = ["Join", "JoinHook", "Joinable"]
