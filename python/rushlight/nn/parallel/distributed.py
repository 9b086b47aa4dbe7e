"""Training one model on several ranks, each with its own part of every batch."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from rushlight import _C, distributed, futures
from rushlight import kvstore as stores
from rushlight._C import Tensor
from rushlight.distributed._grad_bucket import GradBucket
from rushlight.distributed.algorithms.ddp_comm_hooks import default_hooks
from rushlight.distributed.algorithms.join import Join, Joinable, JoinHook
from rushlight.nn.modules.module import Module
from rushlight.nn.modules.sparse import Embedding, EmbeddingBag
from rushlight.nn.parameter import UninitializedBuffer, UninitializedParameter
from rushlight.utils import _pytree

__all__ = ["DistributedDataParallel"]

_MIB = 1 << 20
# The first is small, so that sending starts early.
_DEFAULT_BUCKET_MIB = (1, 25)

_Hook = Callable[[Any, GradBucket], "futures.Future[Tensor]"]


def _tensors_in(output: Any) -> Iterator[Tensor]:
    if isinstance(output, Tensor):
        yield output
    elif isinstance(output, Mapping | list | tuple):
        for item in output.values() if isinstance(output, Mapping) else output:
            yield from _tensors_in(item)
    else:
        for field in getattr(type(output), "__dataclass_fields__", ()):
            yield from _tensors_in(getattr(output, field, None))


def _last_with(flags: Sequence[float]) -> int:
    return max(rank for rank, flag in enumerate(flags) if flag)


def _send_to_hook(hook: _Hook, state: Any, store: _C._KVStore, *contents: Any) -> futures.Future[None]:
    bucket = GradBucket(store, *contents)
    with futures._awaited_later():
        future = hook(state, bucket)
        if not isinstance(future, futures.Future):
            raise TypeError(f"a communication hook must return a Future, but returned {type(future).__name__}")
        return future.then(lambda done: bucket._accept(done.value()))


class DistributedDataParallel(Module, Joinable):
    """Wraps `module` on each rank, so that a backward pass leaves every rank with the average of their gradients.

    All ranks of `process_group` wrap their modules together, and start with rank 0's parameters and buffers unless
    `init_sync` is off. With `forward_sync_buffers`, rank 0's buffers are copied again after each training step.

    Gradients travel in buckets of `bucket_cap_mb` MiB, or of the sizes in `bucket_cap_mb_list`, while the pass goes on.
    A parameter that gets no gradient on some rank is an error in the next forward pass, unless `find_unused_parameters`
    or `static_graph` is set. The latter also expects the same parameters to go unused in every step.

    `kvstore`, a `KVStoreBase` or the name of one, carries all of this in place of `process_group`.

    `gradient_as_bucket_view`, `batched_grad_copy` and `skip_all_reduce_unused_params` tune PyTorch's reducer, and
    change no result. Here gradients always lie in their buckets.
    """

    def __init__(
        self,
        module: Module,
        device_ids: Sequence[Any] | None = None,
        output_device: Any = None,
        dim: int = 0,
        broadcast_buffers: bool | None = None,
        init_sync: bool = True,
        process_group: Any = None,
        bucket_cap_mb: float | None = None,
        find_unused_parameters: bool = False,
        check_reduction: bool = False,
        gradient_as_bucket_view: bool = False,
        static_graph: bool = False,
        delay_all_reduce_named_params: Any = None,
        param_to_hook_all_reduce: Any = None,
        mixed_precision: Any = None,
        device_mesh: Any = None,
        skip_all_reduce_unused_params: bool = False,
        bucket_cap_mb_list: Sequence[float] | None = None,
        batched_grad_copy: bool = False,
        forward_sync_buffers: bool | None = None,
        *,
        kvstore: stores.KVStoreBase | str | None = None,
    ) -> None:
        super().__init__()
        for name, value in {
            "delay_all_reduce_named_params": delay_all_reduce_named_params,
            "param_to_hook_all_reduce": param_to_hook_all_reduce,
            "mixed_precision": mixed_precision,
            "device_mesh": device_mesh,
        }.items():
            if value is not None:
                raise NotImplementedError(f"DistributedDataParallel does not support {name}")
        if kvstore is not None and process_group is not None:
            raise ValueError("DistributedDataParallel takes a process_group or a kvstore, but not both")
        sizes = bucket_cap_mb_list or (_DEFAULT_BUCKET_MIB if bucket_cap_mb is None else [bucket_cap_mb])
        if not all(size >= 0 for size in sizes):
            raise ValueError(f"the size of a bucket cannot be negative, but got {list(sizes)}")

        self.module, self.dim = module, dim
        self.parameters_to_ignore = set(getattr(module, "_ddp_params_and_buffers_to_ignore", ()))
        self.find_unused_parameters, self.static_graph = find_unused_parameters, static_graph
        self.gradient_as_bucket_view = gradient_as_bucket_view
        self.forward_sync_buffers = (
            broadcast_buffers is not False if forward_sync_buffers is None else forward_sync_buffers
        )
        self.require_backward_grad_sync = self.require_forward_param_sync = True
        self._bucket_bytes = [int(size * _MIB) for size in sizes]
        self._comm_hook: tuple[Any, _Hook] | None = None
        self._divides_by_all_ranks = True
        self._connection: tuple[_C._KVStore, _C._Reducer] | None = None
        self._kvstore = stores.create(kvstore) if isinstance(kvstore, str) else kvstore
        if kvstore is not None and not isinstance(self._kvstore, stores.KVStoreBase):
            raise TypeError(f"kvstore must be a KVStoreBase or the name of one, not {type(kvstore).__name__}")
        self.process_group = stores._group_or_default(process_group) if kvstore is None else None
        self._place(device_ids, output_device)
        if init_sync:
            copies_buffers = broadcast_buffers is not False or forward_sync_buffers is not None
            self._connect(copies_buffers)
            self._copy_from(0, parameters=True, buffers=copies_buffers)
        # Last, so that if this holds on one rank alone, all learn that their models differ.
        if not any(parameter.requires_grad for parameter in self._own(module.named_parameters()).values()):
            raise RuntimeError("DistributedDataParallel is not needed when no parameter requires a gradient")

    def _place(self, device_ids: Sequence[Any] | None, output_device: Any) -> None:
        parameters = self._own(self.module.named_parameters()).values()
        if any(isinstance(x, UninitializedParameter | UninitializedBuffer) for x in (*parameters, *self.buffers())):
            raise RuntimeError("DistributedDataParallel cannot wrap a lazy module. Run one forward pass first.")
        devices = list(dict.fromkeys(parameter.device for parameter in parameters)) or [_C.device("cpu")]
        if len({device.type for device in devices}) > 1:
            raise ValueError(f"the module's parameters must be on one type of device, but are on {devices}")
        self.device, self.device_type = devices[0], devices[0].type
        if (device_ids or output_device is not None) and (self.device_type == "cpu" or len(devices) > 1):
            raise ValueError(
                f"device_ids and output_device are for a module on one GPU, but got {device_ids} and {output_device} "
                f"for one on {', '.join(map(str, devices))}"
            )
        if device_ids and len(device_ids) > 1:
            raise ValueError(f"device_ids can only be None or contain a single element, but is {device_ids}")
        self.device_ids = [self.device.index] if device_ids else None
        self.output_device = self.device.index if device_ids and output_device is None else output_device

    def _own(self, named: Iterable[tuple[str, Tensor]]) -> dict[str, Tensor]:
        return {name: tensor for name, tensor in named if name not in self.parameters_to_ignore}

    def _connect(self, checks_buffers: bool | None = None) -> tuple[_C._KVStore, _C._Reducer]:
        """A copy does this when it is first trained, since only one rank may have made it."""
        if self._connection is None:
            store = stores._native(self._kvstore or stores.MPI(self.process_group))
            tables = (x for x in self.module.modules() if isinstance(x, Embedding | EmbeddingBag) and x.sparse)
            sparse = {id(table.weight) for table in tables}
            parameters = [(name, x, id(x) in sparse) for name, x in self._own(self.module.named_parameters()).items()]
            buffers = [(name, x, False) for name, x in self._own(self.module.named_buffers()).items()]
            store.check_replicas_match(
                parameters + buffers if checks_buffers or self.forward_sync_buffers else parameters
            )
            self._connection = store, _C._Reducer.create(store, parameters, self._bucket_bytes)
            self._install_comm_hook()
        return self._connection

    def _copy_from(self, root: int, *, parameters: bool = False, buffers: bool = False) -> None:
        tensors = list(self._own(self.module.named_parameters()).values()) if parameters else []
        # An earlier forward pass may have saved a buffer, such as a mask, whose version must then stay as it is.
        tensors += [buffer.data for buffer in self._own(self.module.named_buffers()).values()] if buffers else []
        if tensors:
            self._connect()[0].replicate(tensors, root)

    def __getstate__(self) -> dict[str, Any]:
        if self.process_group is not None and self.process_group != distributed.group.WORLD:
            raise RuntimeError("DistributedDataParallel can be pickled or copied only with the default process group")
        state = self.__dict__ | {"process_group": None, "_connection": None, "_join": None}
        if self._comm_hook is not None and self._comm_hook[0] is self.process_group:
            state["_comm_hook"] = None, self._comm_hook[1]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self._kvstore is None and distributed.is_initialized():
            self.process_group = distributed.group.WORLD
        # The original has copied the buffers if that was due, and a copy is often run on one rank alone.
        self.require_forward_param_sync = False

    @property
    def broadcast_buffers(self) -> bool:
        """The older name of `forward_sync_buffers`."""
        return self.forward_sync_buffers

    @broadcast_buffers.setter
    def broadcast_buffers(self, value: bool) -> None:
        self.forward_sync_buffers = value

    def will_sync_module_buffers(self) -> bool:
        """Whether the next forward pass begins by copying buffers, for which every rank must run it."""
        if not (self.forward_sync_buffers and self.require_forward_param_sync):
            return False
        return any(name not in self.parameters_to_ignore for name, _ in self.module.named_buffers())

    def _prepare(self, root: int, copies_buffers: bool, records: bool, averages: bool) -> None:
        if records:
            allows_unused = self.find_unused_parameters or self.static_graph
            self._connect()[1].before_forward(averages, allows_unused, self.static_graph)
        self._copy_from(root, buffers=copies_buffers)
        self.require_forward_param_sync = averages

    def _agree_on_step(self, *step: bool) -> tuple[int, bool, bool, bool]:
        """Tells the ranks that have joined, and pass nothing, what the last of the others is about to do."""
        store, reducer = self._connect()
        is_training, *rows = stores._gather_numbers(store, bool(step), *(step or (False, False, False)))
        if not self._divides_by_all_ranks:
            reducer.set_divisor(int(sum(is_training)))
        root = _last_with(is_training)
        copies_buffers, records, averages = (bool(row[root]) for row in rows)
        return root, copies_buffers, records, averages

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        records = _C.is_grad_enabled()
        averages = records and self.require_backward_grad_sync
        step = self.will_sync_module_buffers(), records, averages
        if self._join is None:
            self._prepare(0, *step)
        else:
            Join.notify_join_context(self)
            self._prepare(*self._agree_on_step(*step))
        if self.device_ids:
            inputs, kwargs = _pytree.tree_map_only(Tensor, lambda x: x.to(self.device), (inputs, kwargs))
        output = self.module(*inputs, **kwargs)
        if averages:
            self._connect()[1].watch(list(_tensors_in(output)))
        return output

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """The gradients of forward passes in here add up on each rank, until a later pass averages them all."""
        before, self.require_backward_grad_sync = self.require_backward_grad_sync, False
        try:
            yield
        finally:
            self.require_backward_grad_sync = before

    def register_comm_hook(self, state: Any, hook: _Hook) -> None:
        """Has `hook(state, bucket)` exchange each `GradBucket`. It returns a Future of the flat gradients to use."""
        if not callable(hook):
            raise TypeError(f"a communication hook must be callable, but got {type(hook).__name__}")
        if self._comm_hook is not None:
            raise RuntimeError("register_comm_hook can only be called once")
        self._comm_hook = state, hook
        self._install_comm_hook()

    def _install_comm_hook(self) -> None:
        if self._comm_hook is None or self._connection is None:
            return
        (state, hook), (store, reducer) = self._comm_hook, self._connection
        is_default = any(hook is default for default in default_hooks._COMPRESSIONS)
        if is_default and (state is None or state is self.process_group):
            reducer.send_buckets_through(default_hooks._store_for(hook, None, store))
        else:
            reducer.send_buckets_to_hook(store, functools.partial(_send_to_hook, hook, state, store))

    def join(
        self, divide_by_initial_world_size: bool = True, enable: bool = True, throw_on_early_termination: bool = False
    ) -> Join:
        """A `Join` around a loop in which ranks have different numbers of batches.

        A rank that has finished adds zeros, and in the end gets the weights of one that finished last. The sum is
        divided by the number of all ranks, or else by that of the ranks that still train.
        """
        return Join(
            [self], enable, throw_on_early_termination, divide_by_initial_world_size=divide_by_initial_world_size
        )

    def join_hook(self, **kwargs: Any) -> JoinHook:
        if self.process_group is None and not distributed.is_initialized():
            raise RuntimeError("join needs a process group. Call init_process_group first.")
        self._divides_by_all_ranks = kwargs.get("divide_by_initial_world_size", True)
        return _StandIn(self)

    @property
    def join_device(self) -> _C.device:
        return self.device

    @property
    def join_process_group(self) -> Any:
        return self.process_group

    # Libraries call these two.

    @staticmethod
    def _set_params_and_buffers_to_ignore_for_model(module: Module, params_and_buffers_to_ignore: Any) -> None:
        module._ddp_params_and_buffers_to_ignore = params_and_buffers_to_ignore

    def _set_static_graph(self) -> None:
        self.static_graph = True


class _StandIn(JoinHook):
    def __init__(self, model: DistributedDataParallel) -> None:
        self._model = model

    def main_hook(self) -> None:
        root, copies_buffers, records, averages = self._model._agree_on_step()
        self._model._prepare(root, copies_buffers, records, averages)
        if averages:
            self._model._connect()[1].stand_in()

    def post_hook(self, is_last_joiner: bool) -> None:
        store, reducer = self._model._connect()
        reducer.set_divisor(store.size)
        [is_last] = stores._gather_numbers(store, is_last_joiner)
        self._model._copy_from(_last_with(is_last), parameters=True, buffers=self._model.forward_sync_buffers)
