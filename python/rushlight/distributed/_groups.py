"""Process groups: making and ending them, and the numbers of their ranks."""

from __future__ import annotations

import itertools
import os
import warnings
import weakref
from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import Any, NoReturn

from rushlight import _C, _gpu, distributed
from rushlight._C import Tensor
from rushlight.distributed import _backends
from rushlight.distributed._errors import DistStoreError
from rushlight.distributed._work import Work, seconds_in

default_pg_timeout = timedelta(minutes=30)

_NON_MEMBER = -100


def _only(given: Any) -> Any:
    """The methods of a group take a list with an entry for each of the process's devices, or just that entry."""
    if not isinstance(given, list | tuple):
        return given
    if len(given) != 1:
        raise ValueError(f"a process has one entry in a collective, but got a list of {len(given)}")
    return given[0]


class ProcessGroup:
    """Ranks that call collectives together. `init_process_group` and `new_group` make them.

    Its methods start an operation and return the `Work`. Their ranks count within the group.
    """

    def __init__(self, native: _C._MpiGroup, ranks: list[int], backend: str, description: str) -> None:
        self._live: _C._MpiGroup | None = native
        self._rank, self._ranks, self._backend = native.rank(), ranks, backend
        self.group_name, self.group_desc = str(next(_world.names)), description
        _world.groups.add(self)

    @property
    def _native(self) -> _C._MpiGroup:
        if self._live is None:
            raise ValueError("this process group has been destroyed")
        return self._live

    def rank(self) -> int:
        """This process's rank within the group."""
        return self._rank

    def size(self) -> int:
        """The number of ranks."""
        return len(self._ranks)

    def name(self) -> str:
        """The back end that was asked for."""
        return self._backend

    def allreduce(self, tensors: Tensor | Sequence[Tensor], op: distributed.ReduceOp | None = None) -> Any:
        """Starts `all_reduce`, by default a sum."""
        return distributed.all_reduce(_only(tensors), op or distributed.ReduceOp.SUM, self, async_op=True)

    def broadcast(self, tensor: Tensor | Sequence[Tensor], root: int = 0) -> Any:
        """Starts `broadcast`."""
        return distributed.broadcast(_only(tensor), group=self, async_op=True, group_src=root)

    def allgather(self, output_tensors: Sequence[Any], input_tensors: Tensor | Sequence[Tensor]) -> Any:
        """Starts `all_gather`. If the input comes in a list, so does the list of outputs."""
        outputs = output_tensors if isinstance(input_tensors, Tensor) else _only(output_tensors)
        return distributed.all_gather(outputs, _only(input_tensors), self, async_op=True)

    def barrier(self) -> Any:
        """Starts `barrier`."""
        return barrier(self, async_op=True)

    def send(self, tensors: Sequence[Tensor], dstRank: int, tag: int) -> Any:
        """As `isend`."""
        return distributed.isend(_only(tensors), group=self, tag=tag, group_dst=dstRank)

    def recv(self, tensors: Sequence[Tensor], srcRank: int, tag: int) -> Any:
        """As `irecv`."""
        return distributed.irecv(_only(tensors), group=self, tag=tag, group_src=srcRank)

    def __repr__(self) -> str:
        return f"<ProcessGroup of the ranks {self._ranks}>"

    def __deepcopy__(self, memo: object) -> ProcessGroup:
        # A copy of a model talks with the same ranks.
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError("a ProcessGroup belongs to its process, and cannot be pickled")


class _World:
    def __init__(self) -> None:
        self.job: _C._MpiGroup | None = None
        self.default: ProcessGroup | None = None
        self.timeout = default_pg_timeout
        self.groups: weakref.WeakSet[ProcessGroup] = weakref.WeakSet()
        self.names = itertools.count()


_world = _World()


class _HasWorld(type):
    @property
    def WORLD(cls) -> ProcessGroup | None:
        return _world.default


class group(metaclass=_HasWorld):
    """`group.WORLD` is the group of all ranks, or None before `init_process_group`."""


class GroupMember(metaclass=_HasWorld):
    """`NON_GROUP_MEMBER` is what `new_group` gives the ranks that it leaves out."""

    NON_GROUP_MEMBER = _NON_MEMBER


def _get_default_group() -> ProcessGroup:
    if _world.default is None:
        raise ValueError("the default process group has not been initialized. Call init_process_group first.")
    return _world.default


def member_of(group: ProcessGroup | None, caller: str | None = None) -> ProcessGroup | None:
    """The group that an argument means, or None if this rank is not in it, for which a `caller` gets a warning."""
    if group is None:
        return _get_default_group()
    if isinstance(group, ProcessGroup):
        return group
    if not isinstance(group, int) or group != _NON_MEMBER:
        raise TypeError(f"group must be a ProcessGroup or None, but got {group!r}")
    if caller is not None:
        warnings.warn(f"{caller} does nothing on rank {get_rank()}, which is not in the group", stacklevel=3)
    return None


def _require_member(group: ProcessGroup | None) -> ProcessGroup:
    found = member_of(group)
    if found is None:
        raise ValueError(f"rank {get_rank()} is not in the group")
    return found


def peer_in(group: ProcessGroup, role: str, global_rank: int | None, group_rank: int | None) -> int:
    """The rank within the group, from a pair of arguments such as `src` and `group_src`."""
    if global_rank is not None and group_rank is None:
        return get_group_rank(group, global_rank)
    if global_rank is None and group_rank is not None:
        return get_group_rank(group, get_global_rank(group, group_rank))
    raise ValueError(f"expected one of {role} and group_{role}, but got {global_rank} and {group_rank}")


def _subgroup(ranks: list[int], seconds: float) -> Any:
    """Whatever the back end's name, MPI carries CPU tensors and NCCL those on a GPU."""
    assert _world.job is not None
    native = _world.job.subgroup(ranks, seconds)
    return native if _gpu.backend is None else _gpu.backend.with_nccl(native)


def _refuse_options(caller: str, **options: object) -> None:
    for name, value in options.items():
        if value is not None:
            raise NotImplementedError(f"{caller}: MPI has no use for {name}. Leave it out.")


def init_process_group(
    backend: str | None = None,
    init_method: str | None = None,
    timeout: timedelta | None = None,
    world_size: int = -1,
    rank: int = -1,
    store: object = None,
    group_name: str = "",
    pg_options: object = None,
    device_id: _C.device | int | None = None,
) -> None:
    """Waits for the other ranks, and makes the default group. A process that no launcher started is a world of one.

    `timeout` bounds this wait and each later one. `rank` and `world_size` are checked against the launcher's.
    """
    from rushlight.distributed import _job

    if _world.default is not None:
        raise ValueError("init_process_group was called twice. Call destroy_process_group in between.")
    _refuse_options("init_process_group", store=store, pg_options=pg_options)
    name = _backends.resolve(backend)
    _world.timeout = default_pg_timeout if timeout is None else timeout
    seconds = seconds_in(_world.timeout)
    _world.job = _job.join(init_method, rank, world_size, seconds)
    ranks = list(range(_world.job.size()))
    _world.names = itertools.count()
    try:
        native = _subgroup(ranks, seconds)
    except RuntimeError as error:
        raise DistStoreError(str(error).replace("new_group", "init_process_group")) from None
    _world.default = ProcessGroup(native, ranks, name, "default_pg")


def destroy_process_group(group: ProcessGroup | None = None) -> None:
    """Ends a group, or by default all of them. Operations that have been started still finish."""
    found = member_of(group)
    if found is None:
        return
    if found._live is None:
        raise ValueError("this process group has already been destroyed")
    for ending in list(_world.groups) if found is _world.default else [found]:
        ending._live = None
    if found is _world.default:
        _world.default = None


def new_group(
    ranks: Iterable[int] | None = None,
    timeout: timedelta | None = None,
    backend: str | None = None,
    pg_options: object = None,
    use_local_synchronization: bool = False,
    group_desc: str | None = None,
    device_id: _C.device | None = None,
    sort_ranks: bool = True,
) -> Any:
    """A group of these ranks, which wait for each other. The rest get `GroupMember.NON_GROUP_MEMBER` at once."""
    world = _get_default_group()
    _refuse_options("new_group", pg_options=pg_options)
    members = list(world._ranks if ranks is None else map(int, ranks))
    if len(set(members)) != len(members) or not set(members) <= set(world._ranks):
        raise ValueError(f"new_group: expected different ranks from 0 to {world.size() - 1}, but got {members}")
    name = world._backend if backend is None else _backends.resolve(backend)
    seconds = seconds_in(_world.timeout if timeout is None else timeout)
    if world.rank() not in members:
        return None if use_local_synchronization else _NON_MEMBER
    members = sorted(members) if sort_ranks else members
    return ProcessGroup(_subgroup(members, seconds), members, name, group_desc or "undefined")


def new_subgroups_by_enumeration(
    ranks_per_subgroup_list: Sequence[Sequence[int]],
    timeout: timedelta | None = None,
    backend: str | None = None,
    pg_options: object = None,
    group_desc: str | None = None,
) -> tuple[ProcessGroup | None, list[Any]]:
    """Makes a group of each list. Returns the one that has this rank, if any, and all of them."""
    listed = [rank for ranks in ranks_per_subgroup_list for rank in ranks]
    if not listed or len(set(listed)) != len(listed):
        raise ValueError(f"expected lists of ranks with no rank twice, but got {ranks_per_subgroup_list}")
    groups = [
        new_group(ranks, timeout, backend, pg_options, group_desc=group_desc) for ranks in ranks_per_subgroup_list
    ]
    return next((each for each in groups if isinstance(each, ProcessGroup)), None), groups


def new_subgroups(
    group_size: int | None = None,
    group: ProcessGroup | None = None,
    timeout: timedelta | None = None,
    backend: str | None = None,
    pg_options: object = None,
    group_desc: str | None = None,
) -> tuple[ProcessGroup | None, list[Any]]:
    """Cuts a group into runs of `group_size` ranks. Returns the one that has this rank, and all of them."""
    ranks = get_process_group_ranks(group)
    if group_size is None or group_size <= 0 or len(ranks) % group_size:
        raise ValueError(f"new_subgroups: group_size must divide the {len(ranks)} ranks, but got {group_size}")
    runs = [ranks[start : start + group_size] for start in range(0, len(ranks), group_size)]
    return new_subgroups_by_enumeration(runs, timeout, backend, pg_options, group_desc)


def is_initialized() -> bool:
    """Whether there is a default group."""
    return _world.default is not None


def get_rank(group: ProcessGroup | None = None) -> int:
    """This process's rank within the group, or -1 if it is not a member."""
    found = member_of(group)
    return -1 if found is None else found.rank()


def get_world_size(group: ProcessGroup | None = None) -> int:
    """The number of ranks in the group, or -1 if this process is not one of them."""
    found = member_of(group)
    return -1 if found is None else found.size()


def get_backend(group: ProcessGroup | None = None) -> str:
    """The name that the group was asked for by."""
    return _require_member(group).name()


def get_process_group_ranks(group: ProcessGroup | None = None) -> list[int]:
    """The global rank of each member."""
    return list(_require_member(group)._ranks)


def get_global_rank(group: ProcessGroup | None, group_rank: int) -> int:
    """The global rank of a member."""
    ranks = _require_member(group)._ranks
    if not 0 <= group_rank < len(ranks):
        raise ValueError(f"there is no rank {group_rank} in a group of {len(ranks)}")
    return ranks[group_rank]


def get_group_rank(group: ProcessGroup | None, global_rank: int) -> int:
    """The rank within the group of a global one."""
    ranks = _require_member(group)._ranks
    if global_rank not in ranks:
        raise ValueError(f"rank {global_rank} is not in the group, whose ranks are {ranks}")
    return ranks.index(global_rank)


def get_node_local_rank(fallback_rank: int | None = None) -> int:
    """This process's number among the ranks of its machine."""
    found = os.environ.get("LOCAL_RANK", fallback_rank)
    if found is None:
        raise RuntimeError("LOCAL_RANK is not set, as no launcher started this process. Pass a fallback_rank.")
    return int(found)


def barrier(
    group: ProcessGroup | None = None,
    async_op: bool = False,
    device_ids: Sequence[int] | None = None,
    timeout: timedelta | None = None,
) -> Work | None:
    """Waits until every rank has called it, and the group's earlier collectives have ended."""
    if (found := member_of(group, "barrier")) is None:
        return None
    native = found._native if _gpu.backend is None else _gpu.backend.settled_host(found._native)
    return Work([native.barrier_within(seconds_in(timeout)) if timeout else native.barrier()], [])._handle_if(async_op)


def monitored_barrier(
    group: ProcessGroup | None = None, timeout: timedelta | float | None = None, wait_all_ranks: bool = False
) -> None:
    """A barrier. Like every collective here, it names all the ranks that have not come when the time is up."""
    barrier(group, timeout=timedelta(seconds=timeout) if isinstance(timeout, int | float) else timeout)
