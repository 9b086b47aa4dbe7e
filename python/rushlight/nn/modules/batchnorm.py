"""Batch normalisation."""

from __future__ import annotations

from typing import Any

from rushlight import _C
from rushlight._C import Tensor
from rushlight.nn import functional as F
from rushlight.nn.modules import _text
from rushlight.nn.modules._weights import Device, DType, register_scale_and_shift, reset_scale_and_shift
from rushlight.nn.modules.module import Module

__all__ = ["BatchNorm1d", "BatchNorm2d", "BatchNorm3d", "SyncBatchNorm"]


class _NormBase(Module):
    """The parameters and the running statistics of a normalisation by channel."""

    _version = 2
    _input_ranks: tuple[int, ...]

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Device = None,
        dtype: DType = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.num_features = num_features
        self.eps = eps
        self.momentum = momentum
        self.affine = affine
        self.track_running_stats = track_running_stats
        register_scale_and_shift(self, (num_features,), affine, bias, device, dtype)
        for name, shape, kind in (
            ("running_mean", (num_features,), dtype),
            ("running_var", (num_features,), dtype),
            ("num_batches_tracked", (), _C.int64),
        ):
            self.register_buffer(name, _C.ops.empty(shape, device=device, dtype=kind) if track_running_stats else None)
        # A subclass's `reset_parameters` may leave the statistics alone.
        _NormBase.reset_running_stats(self)
        self.reset_parameters()

    def reset_running_stats(self) -> None:
        if self.track_running_stats:
            self.running_mean.zero_()
            self.running_var.fill_(1)
            self.num_batches_tracked.zero_()

    def reset_parameters(self) -> None:
        self.reset_running_stats()
        reset_scale_and_shift(self)

    def _check_input_dim(self, input: Tensor) -> None:
        if input.dim() not in self._input_ranks:
            expected = " or ".join(f"{rank}D" for rank in self._input_ranks)
            raise ValueError(f"expected {expected} input (got {input.dim()}D input of shape {list(input.shape)})")

    def _load_from_state_dict(
        self, state_dict: dict[str, Any], prefix: str, local_metadata: dict[str, Any], *args: Any, **kwargs: Any
    ) -> None:
        # Checkpoints of the first version, and many that carry no version, have no count.
        count = self.num_batches_tracked
        if (local_metadata.get("version") or 1) < 2 and count is not None:
            stand_in = _C.ops.zeros((), dtype=_C.int64) if count.is_meta else count
            state_dict.setdefault(prefix + "num_batches_tracked", stand_in)
        super()._load_from_state_dict(state_dict, prefix, local_metadata, *args, **kwargs)

    def extra_repr(self) -> str:
        return _text.joined(
            self.num_features,
            _text.settings(self, "eps", "momentum", "affine"),
            f"bias={self.bias is not None}",
            _text.settings(self, "track_running_stats"),
        )


class _BatchNorm(_NormBase):
    """Normalises each channel by the batch's statistics in training, and by running estimates of them otherwise.

    `momentum` is the weight of each new batch in those estimates; None makes them the mean over all batches. Without
    `track_running_stats` there are none, and the batch's own statistics are always used.
    """

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        momentum = self.momentum
        if not self.training:
            mean, variance = self.running_mean, self.running_var
        elif self.track_running_stats:
            mean, variance, count = self.running_mean, self.running_var, self.num_batches_tracked
            if count is not None:
                count.add_(1)
                if momentum is None:
                    momentum = 1 / count.item()
        else:
            mean = variance = None
        uses_batch = self.training or (mean is None and variance is None)
        return self._normalize(input, mean, variance, uses_batch, momentum or 0.0)

    def _normalize(
        self, input: Tensor, mean: Tensor | None, variance: Tensor | None, uses_batch: bool, momentum: float
    ) -> Tensor:
        return F.batch_norm(input, mean, variance, self.weight, self.bias, uses_batch, momentum, self.eps)


class BatchNorm1d(_BatchNorm):
    """Batch normalisation of `[batch, channels]` or `[batch, channels, length]`."""

    _input_ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """Batch normalisation of `[batch, channels, height, width]`."""

    _input_ranks = (4,)


class BatchNorm3d(_BatchNorm):
    """Batch normalisation of `[batch, channels, depth, height, width]`."""

    _input_ranks = (5,)


class SyncBatchNorm(_BatchNorm):
    """Batch normalisation of `[batch, channels, ...]` that trains on the batches of all ranks together.

    The ranks are those of `process_group`, by default all, and each must run every training pass. Their batches may
    differ in size, or be empty. A lone process is its own group.
    """

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        process_group: Any = None,
        device: Device = None,
        dtype: DType = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)
        self.process_group = process_group

    def _normalize(
        self, input: Tensor, mean: Tensor | None, variance: Tensor | None, uses_batch: bool, momentum: float
    ) -> Tensor:
        from rushlight import distributed, kvstore

        if self.training and (self.process_group is not None or distributed.is_initialized()):
            group = kvstore._group_or_default(self.process_group)
            if group.size() > 1:
                return _C._synchronized_batch_norm(
                    group._native, input, mean, variance, self.weight, self.bias, momentum, self.eps
                )
        return super()._normalize(input, mean, variance, uses_batch, momentum)

    def _check_input_dim(self, input: Tensor) -> None:
        if input.dim() < 2 or input.size(1) == 0:
            raise ValueError(f"expected an input of shape [batch, channels, ...], but got {list(input.shape)}")

    @classmethod
    def convert_sync_batchnorm(cls, module: Module, process_group: Any = None) -> Module:
        """Replaces each batch norm in the tree with one of these that has the same tensors. Returns the new root."""
        converted = module
        if isinstance(module, _BatchNorm):
            converted = SyncBatchNorm(
                module.num_features,
                module.eps,
                module.momentum,
                module.affine,
                module.track_running_stats,
                process_group,
            )
            for name in ("weight", "bias", "running_mean", "running_var", "num_batches_tracked", "training"):
                setattr(converted, name, getattr(module, name))
        for name, child in module.named_children():
            converted.add_module(name, cls.convert_sync_batchnorm(child, process_group))
        return converted
