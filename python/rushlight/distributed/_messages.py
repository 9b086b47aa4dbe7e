"""Tensors from one rank to another. The receiver's must have the sender's dtype and number of elements."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from rushlight._C import Tensor
from rushlight.distributed._collectives import checked
from rushlight.distributed._groups import ProcessGroup, _require_member, get_global_rank, member_of, peer_in
from rushlight.distributed._work import Work


def isend(
    tensor: Tensor,
    dst: int | None = None,
    group: ProcessGroup | None = None,
    tag: int = 0,
    group_dst: int | None = None,
) -> Work | None:
    """Starts to send. Messages to one rank under one tag arrive in order."""
    if (found := member_of(group, "send")) is None:
        return None
    return Work([found._native.send(checked(tensor), peer_in(found, "dst", dst, group_dst), tag)], [tensor])


def irecv(
    tensor: Tensor,
    src: int | None = None,
    group: ProcessGroup | None = None,
    tag: int = 0,
    group_src: int | None = None,
) -> Work | None:
    """Starts to receive, by default from whichever rank sends first under this tag."""
    if (found := member_of(group, "recv")) is None:
        return None
    source = None if src is None and group_src is None else peer_in(found, "src", src, group_src)
    return Work([found._native.receive(checked(tensor), source, tag)], [tensor])


def send(
    tensor: Tensor,
    dst: int | None = None,
    group: ProcessGroup | None = None,
    tag: int = 0,
    group_dst: int | None = None,
) -> None:
    """As `isend`, and waits until the tensor may be changed."""
    if work := isend(tensor, dst, group, tag, group_dst):
        work.wait()


def recv(
    tensor: Tensor,
    src: int | None = None,
    group: ProcessGroup | None = None,
    tag: int = 0,
    group_src: int | None = None,
) -> int:
    """As `irecv`, and waits. Returns the sender's global rank, or -1 outside the group."""
    if (work := irecv(tensor, src, group, tag, group_src)) is None:
        return -1
    work.wait()
    return get_global_rank(group, work.source_rank())


class P2POp:
    """One call of `isend` or `irecv`, for `batch_isend_irecv`."""

    def __init__(
        self,
        op: Callable[..., Work | None],
        tensor: Tensor,
        peer: int | None = None,
        group: ProcessGroup | None = None,
        tag: int = 0,
        group_peer: int | None = None,
    ) -> None:
        if op not in (isend, irecv):
            raise ValueError(f"P2POp: op must be isend or irecv, but got {op!r}")
        self.op, self.tensor, self.tag = op, checked(tensor), tag
        self.group = _require_member(group)
        self.group_peer = peer_in(self.group, "peer", peer, group_peer)
        self.peer = get_global_rank(self.group, self.group_peer)


def batch_isend_irecv(p2p_op_list: Sequence[P2POp]) -> list[Work]:
    """Starts all of the operations, and returns the handle of each."""
    if not isinstance(p2p_op_list, list | tuple) or not all(isinstance(each, P2POp) for each in p2p_op_list):
        raise ValueError(f"batch_isend_irecv: expected a list of P2POp, but got {p2p_op_list!r}")
    return [work for each in p2p_op_list if (work := each.op(each.tensor, each.peer, each.group, each.tag))]
