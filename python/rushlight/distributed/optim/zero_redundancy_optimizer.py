"""An optimizer of whose state each rank keeps only a share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight import _C, distributed, kvstore
from rushlight._C import Tensor
from rushlight.distributed.algorithms.join import Join, Joinable, JoinHook
from rushlight.optim import LBFGS, Optimizer
from rushlight.optim.optimizer import ParamsT

__all__ = ["ZeroRedundancyOptimizer"]


def _options(group: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in group.items() if name not in ("params", "param_names")}


class ZeroRedundancyOptimizer(Optimizer, Joinable):
    """Each rank steps its share of `params` with `optimizer_class(share, **defaults)`, and sends the others the result.

    All ranks must have the same parameters and gradients, as `DistributedDataParallel` leaves them. A parameter is
    never split. `optim` is this rank's optimizer. `parameters_as_bucket_view` only tunes PyTorch's messages.
    """

    def __init__(
        self,
        params: ParamsT,
        optimizer_class: Callable[..., Optimizer],
        process_group: Any = None,
        parameters_as_bucket_view: bool = False,
        overlap_with_ddp: bool = False,
        **defaults: Any,
    ) -> None:
        if overlap_with_ddp:
            raise NotImplementedError("ZeroRedundancyOptimizer does not support overlap_with_ddp=True")
        self.process_group = kvstore._group_or_default(process_group)
        self._store = _C._KVStore.of_group(self.process_group._native)
        self.rank, self.world_size = self._store.rank, self._store.size
        self._shares: list[list[Tensor]] = [[] for _ in range(self.world_size)]
        self._first_groups: list[dict[str, Any]] = []
        self._consolidated: dict[int, Any] | None = None
        super().__init__(params, defaults)
        self.optim = optimizer_class(self._first_groups, **defaults)
        if isinstance(self.optim, LBFGS):
            raise ValueError("LBFGS treats all parameters as one vector, so its state cannot be shared out")
        self.defaults = self.optim.defaults
        self._take_options()

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        super().add_param_group(param_group)
        loads = [sum(map(Tensor.numel, share)) for share in self._shares]
        # The largest first, each to the rank that has least.
        for parameter in sorted(param_group["params"], key=Tensor.numel, reverse=True):
            owner = loads.index(min(loads))
            loads[owner] += parameter.numel()
            self._shares[owner].append(parameter)
        own = set(self._shares[self.rank])
        group = _options(param_group) | {"params": [p for p in param_group["params"] if p in own]}
        self._consolidated = None
        if hasattr(self, "optim"):
            self.optim.add_param_group(group)
            self._take_options()
        else:
            self._first_groups.append(group)

    def _take_options(self) -> None:
        for group, local in zip(self.param_groups, self.optim.param_groups, strict=True):
            group.update(_options(local))

    def _numbers(self) -> dict[Tensor, int]:
        return {p: number for number, p in enumerate(p for group in self.param_groups for p in group["params"])}

    def step(self, closure: Callable[[], Any] | None = None, **kwargs: Any) -> Any:
        """Every rank must call it. `kwargs` go to the local optimizer's `step`."""
        Join.notify_join_context(self)
        # A scheduler changes this object's options, and some optimizers change their own.
        for group, local in zip(self.param_groups, self.optim.param_groups, strict=True):
            local.update(_options(group))
        loss = self.optim.step(**kwargs) if closure is None else self.optim.step(closure, **kwargs)
        self._take_options()
        self._consolidated = None
        for owner, share in enumerate(self._shares):
            self._store.replicate([p for p in share if p.requires_grad or p.grad is not None], owner)
        return loss

    def consolidate_state_dict(self, to: int = 0) -> None:
        """Collects all shares on the group's rank `to`, which can then call `state_dict`. Every rank must call it."""
        if not 0 <= to < self.world_size:
            raise ValueError(f"there is no rank {to} among {self.world_size}")
        numbers = self._numbers()
        local = [p for group in self.optim.param_groups for p in group["params"]]
        saved = self.optim.state_dict()["state"]
        own = {numbers[local[key]] if isinstance(key, int) else key: value for key, value in saved.items()}
        shares: list[Any] | None = [None] * self.world_size if self.rank == to else None
        distributed.gather_object(own, shares, group=self.process_group, group_dst=to)
        self._consolidated = None if shares is None else {k: value for share in shares for k, value in share.items()}

    def state_dict(self) -> dict[str, Any]:
        """That of `optimizer_class` over all parameters, which loads there, or here with any number of ranks."""
        if self._consolidated is None:
            raise RuntimeError(
                f"the state has not been consolidated on rank {self.rank} since the last step. Call "
                f"consolidate_state_dict(to={self.rank}) on every rank first."
            )
        parameters = list(self._numbers())
        keys = sorted(self._consolidated, key=lambda key: key if isinstance(key, int) else -1)
        self.state.update({parameters[key] if isinstance(key, int) else key: self._consolidated[key] for key in keys})
        try:
            return super().state_dict()
        finally:
            self.state.clear()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Every rank passes the whole state, and keeps its share."""
        super().load_state_dict(state_dict | {"state": {}})
        saved_numbers = [number for group in state_dict["param_groups"] for number in group["params"]]
        numbers = self._numbers()
        groups = [
            _options(group) | {"params": [saved_numbers[numbers[p]] for p in local["params"]]}
            for group, local in zip(self.param_groups, self.optim.param_groups, strict=True)
        ]
        others = set(saved_numbers).difference(*(group["params"] for group in groups))
        state = {key: value for key, value in state_dict["state"].items() if key not in others}
        self.optim.load_state_dict({"state": state, "param_groups": groups})
        self._take_options()
        self._consolidated = None

    def join_hook(self, **kwargs: Any) -> JoinHook:
        return _Stepping(self)

    @property
    def join_device(self) -> _C.device:
        return next(iter(self._numbers())).device

    @property
    def join_process_group(self) -> Any:
        return self.process_group


class _Stepping(JoinHook):
    """A rank that has finished still gets the others' gradients, and steps its share with them."""

    def __init__(self, optimizer: ZeroRedundancyOptimizer) -> None:
        self._optimizer = optimizer

    def main_hook(self) -> None:
        self._optimizer.step()
