"""Collectives on Python objects. They travel as pickles, which can run code, unless `weights_only` is set."""

from __future__ import annotations

import io
import pickle
from collections.abc import Sequence
from typing import Any

import rushlight
from rushlight._C import Tensor
from rushlight.distributed import _collectives, _messages
from rushlight.distributed._groups import ProcessGroup, member_of, peer_in


def _over(data: bytearray) -> Tensor:
    tensor: Tensor = rushlight.frombuffer(data, dtype=rushlight.uint8)
    return tensor


def _pack(value: object, weights_only: bool) -> Tensor:
    stream = io.BytesIO()
    (rushlight.save if weights_only else pickle.dump)(value, stream)
    return _over(bytearray(stream.getbuffer()))


def _unpack(data: bytearray, weights_only: bool) -> Any:
    return rushlight.load(io.BytesIO(data), weights_only=True) if weights_only else pickle.loads(data)


def _lengths(*values: int) -> Tensor:
    tensor: Tensor = rushlight.tensor(values, dtype=rushlight.int64, device="cpu")
    return tensor


def _check_length(objects: Sequence[object] | None, length: int, name: str) -> None:
    if objects is None or len(objects) != length:
        raise ValueError(f"{name} must be a list of {length}, but got {objects if objects is None else len(objects)}")


def _gather_lengths(packed: Tensor, group: ProcessGroup) -> list[int]:
    lengths = _lengths(*[0] * group.size())
    _collectives.all_gather_single(lengths, _lengths(len(packed)), group)
    return list(lengths.tolist())


def all_gather_object(
    object_list: list[Any], obj: object, group: ProcessGroup | None = None, weights_only: bool = False
) -> None:
    """Fills the list with each rank's object."""
    if (found := member_of(group, "all_gather_object")) is None:
        return
    if len(object_list) < found.size():
        _check_length(object_list, found.size(), "object_list")
    packed = _pack(obj, weights_only)
    buffers = [bytearray(length) for length in _gather_lengths(packed, found)]
    _collectives.all_gather([_over(buffer) for buffer in buffers], packed, found)
    object_list[: found.size()] = [_unpack(buffer, weights_only) for buffer in buffers]


def gather_object(
    obj: object,
    object_gather_list: list[Any] | None = None,
    dst: int | None = None,
    group: ProcessGroup | None = None,
    group_dst: int | None = None,
    weights_only: bool = False,
) -> None:
    """Fills the list of the destination, by default rank 0, with each rank's object."""
    if (found := member_of(group, "gather_object")) is None:
        return
    root = peer_in(found, "dst", 0 if dst is None and group_dst is None else dst, group_dst)
    if found.rank() == root:
        _check_length(object_gather_list, found.size(), "object_gather_list")
    elif object_gather_list:
        raise ValueError("object_gather_list must be given on the root, and nowhere else")
    packed = _pack(obj, weights_only)
    lengths = _gather_lengths(packed, found)
    buffers = [bytearray(length) for length in lengths] if object_gather_list else []
    _collectives.gather(packed, [_over(buffer) for buffer in buffers], group=found, group_dst=root)
    if object_gather_list:
        object_gather_list[:] = [_unpack(buffer, weights_only) for buffer in buffers]


def broadcast_object_list(
    object_list: list[Any],
    src: int | None = None,
    group: ProcessGroup | None = None,
    device: object = None,
    group_src: int | None = None,
    weights_only: bool = False,
) -> None:
    """Fills every rank's list from that of the source, by default rank 0. The lists have one length."""
    if (found := member_of(group, "broadcast_object_list")) is None:
        return
    root = peer_in(found, "src", 0 if src is None and group_src is None else src, group_src)
    if found.rank() == root:
        packed = _pack(list(object_list), weights_only)
        _collectives.broadcast(_lengths(len(packed)), group=found, group_src=root)
        _collectives.broadcast(packed, group=found, group_src=root)
        return
    _collectives.broadcast(length := _lengths(0), group=found, group_src=root)
    _collectives.broadcast(_over(buffer := bytearray(int(length))), group=found, group_src=root)
    objects = _unpack(buffer, weights_only)
    _check_length(object_list, len(objects), "object_list")
    object_list[:] = objects


def scatter_object_list(
    scatter_object_output_list: list[Any],
    scatter_object_input_list: Sequence[object] | None = None,
    src: int | None = None,
    group: ProcessGroup | None = None,
    group_src: int | None = None,
    weights_only: bool = False,
) -> None:
    """Puts one of the source's objects first in each rank's output list."""
    if (found := member_of(group, "scatter_object_list")) is None:
        return
    if not isinstance(scatter_object_output_list, list) or not scatter_object_output_list:
        raise ValueError("scatter_object_output_list must be a list with room for one object")
    root = peer_in(found, "src", 0 if src is None and group_src is None else src, group_src)
    packed = []
    if found.rank() == root:
        _check_length(scatter_object_input_list, found.size(), "scatter_object_input_list")
        packed = [_pack(each, weights_only) for each in scatter_object_input_list or ()]
    _collectives.scatter(length := _lengths(0), [_lengths(len(each)) for each in packed], group=found, group_src=root)
    _collectives.scatter(_over(buffer := bytearray(int(length))), packed, group=found, group_src=root)
    scatter_object_output_list[0] = _unpack(buffer, weights_only)


def send_object_list(
    object_list: Sequence[object],
    dst: int | None = None,
    group: ProcessGroup | None = None,
    device: object = None,
    group_dst: int | None = None,
    use_batch: bool = False,
    weights_only: bool = False,
) -> None:
    """Sends objects to a rank that calls `recv_object_list`."""
    packed = _pack(list(object_list), weights_only)
    for tensor in (_lengths(len(packed)), packed):
        _messages.send(tensor, dst, group, group_dst=group_dst)


def recv_object_list(
    object_list: list[Any],
    src: int | None = None,
    group: ProcessGroup | None = None,
    device: object = None,
    group_src: int | None = None,
    use_batch: bool = False,
    weights_only: bool = False,
) -> int:
    """Fills the list from another of the same length. Returns the sender's global rank, or -1 outside the group."""
    source = _messages.recv(length := _lengths(0), src, group, group_src=group_src)
    if source >= 0:
        _messages.recv(_over(buffer := bytearray(int(length))), source, group)
        objects = _unpack(buffer, weights_only)
        _check_length(object_list, len(objects), "object_list")
        object_list[:] = objects
    return source
