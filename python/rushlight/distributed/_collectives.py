"""Collectives on tensors. All ranks of a group call the same ones in the same order, and get an error if they do not.

With `async_op`, each returns a `Work` at once. A rank such as `src` is global, and `group_src` counts within the group.
"""

from __future__ import annotations

import enum
from collections.abc import Sequence

import rushlight
from rushlight._C import Tensor
from rushlight.distributed._groups import ProcessGroup, member_of, peer_in
from rushlight.distributed._work import Work


class ReduceOp(enum.Enum):
    """How the ranks' values are combined."""

    SUM = 0
    AVG = 1
    PRODUCT = 2
    MIN = 3
    MAX = 4
    BAND = 5
    BOR = 6
    BXOR = 7


reduce_op = ReduceOp


def _number(op: ReduceOp) -> int:
    if not isinstance(op, ReduceOp):
        raise TypeError(f"op must be a ReduceOp, but got {op!r}")
    return op.value


def checked(tensor: Tensor) -> Tensor:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"expected a tensor, but got {type(tensor).__name__}")
    return tensor


def _listed(tensors: Sequence[Tensor] | None) -> list[Tensor]:
    if not isinstance(tensors, list | tuple):
        raise TypeError(f"expected a list of tensors, but got {type(tensors).__name__}")
    return [checked(tensor) for tensor in tensors]


def _root_list(group: ProcessGroup, root: int, tensors: Sequence[Tensor] | None, name: str) -> list[Tensor]:
    if (group.rank() == root) != bool(tensors):
        raise ValueError(f"{name} must be given on the root, and nowhere else")
    return _listed(tensors or [])


def _pieces(whole: Tensor, count: int, sizes: Sequence[int] | None = None) -> list[Tensor]:
    """Views of a tensor, one for each rank, along its first dimension."""
    if sizes:
        if len(sizes) != count:
            raise RuntimeError(f"expected a split size for each of {count} ranks, but got {list(sizes)}")
        return list(whole.detach().split(list(sizes)))
    if count == 1:
        return [whole.detach()]
    if whole.dim() == 0 or len(whole) % count:
        raise RuntimeError(f"the first dimension of the shape {list(whole.shape)} cannot be shared by {count} ranks")
    return list(whole.detach().tensor_split(count))


def _slots(whole: Tensor, part: Tensor, count: int) -> list[Tensor]:
    """The places of `count` tensors like `part` in one that has them joined or stacked."""
    if checked(whole).numel() != checked(part).numel() * count:
        raise RuntimeError(f"the shape {list(whole.shape)} does not hold {count} tensors of {list(part.shape)}")
    fits = whole.dim() > 0 and len(whole) % count == 0
    return _pieces(whole if fits or count == 1 else whole.detach().view(-1), count)


def broadcast(
    tensor: Tensor,
    src: int | None = None,
    group: ProcessGroup | None = None,
    async_op: bool = False,
    group_src: int | None = None,
) -> Work | None:
    """Copies the source's tensor into every other rank's."""
    if (found := member_of(group, "broadcast")) is None:
        return None
    root = peer_in(found, "src", src, group_src)
    # Programs send buffers that mostly agree already, such as a mask that the forward pass has saved. Through `data`
    # the version stays, or else the backward pass would fail on every rank but the source.
    return Work([found._native.broadcast(checked(tensor).data, root)], [tensor])._handle_if(async_op)


def _sum_sparse(tensor: Tensor, op: ReduceOp, group: ProcessGroup) -> Work:
    if op is not ReduceOp.SUM:
        raise RuntimeError(f"all_reduce: sparse tensors can only be summed, but got {op}")
    own = tensor.detach().coalesce()
    form = rushlight.tensor([own._nnz(), own.sparse_dim(), *own.shape], device="cpu")
    forms = form.new_empty(group.size(), len(form))
    all_gather_single(forms, form, group)
    if not (forms[:, 1:] == form[1:]).all():
        raise RuntimeError(f"all_reduce: the ranks' sparse dimensions and shapes differ: {forms[:, 1:].tolist()}")
    counts = forms[:, 0].tolist()
    indices = own.indices().new_empty(own.sparse_dim(), sum(counts))
    values = own.values().new_empty(sum(counts), *own.values().shape[1:])
    parts = [
        group._native.all_gather(indices.split(counts, 1), own.indices()),
        group._native.all_gather(values.split(counts), own.values()),
    ]

    def finish() -> None:
        with rushlight.no_grad():
            tensor.copy_(rushlight.sparse_coo_tensor(indices, values, own.shape).coalesce())

    return Work(parts, [tensor], finish)


def all_reduce(
    tensor: Tensor, op: ReduceOp = ReduceOp.SUM, group: ProcessGroup | None = None, async_op: bool = False
) -> Work | None:
    """Combines the ranks' tensors in place. Every rank gets the same bits."""
    if (found := member_of(group, "all_reduce")) is None:
        return None
    if checked(tensor).is_sparse:
        return _sum_sparse(tensor, op, found)._handle_if(async_op)
    return Work([found._native.all_reduce(tensor, _number(op))], [tensor])._handle_if(async_op)


def all_reduce_coalesced(
    tensors: Sequence[Tensor] | Tensor,
    op: ReduceOp = ReduceOp.SUM,
    group: ProcessGroup | None = None,
    async_op: bool = False,
) -> Work | None:
    """`all_reduce` on each tensor."""
    if (found := member_of(group, "all_reduce_coalesced")) is None:
        return None
    tensors = _listed([tensors] if isinstance(tensors, Tensor) else tensors)
    return Work([found._native.all_reduce(tensor, _number(op)) for tensor in tensors], tensors)._handle_if(async_op)


def reduce(
    tensor: Tensor,
    dst: int | None = None,
    op: ReduceOp = ReduceOp.SUM,
    group: ProcessGroup | None = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Work | None:
    """Combines the ranks' tensors into the destination's. The others stay as they are."""
    if (found := member_of(group, "reduce")) is None:
        return None
    root = peer_in(found, "dst", dst, group_dst)
    return Work([found._native.reduce(checked(tensor), _number(op), root)], [tensor])._handle_if(async_op)


def all_gather(
    tensor_list: Sequence[Tensor], tensor: Tensor, group: ProcessGroup | None = None, async_op: bool = False
) -> Work | None:
    """Fills the list with each rank's tensor. Their sizes may differ."""
    if (found := member_of(group, "all_gather")) is None:
        return None
    return Work([found._native.all_gather(_listed(tensor_list), checked(tensor))], tensor_list)._handle_if(async_op)


def all_gather_single(
    output_tensor: Tensor, input_tensor: Tensor, group: ProcessGroup | None = None, async_op: bool = False
) -> Work | None:
    """Fills the output with each rank's input, joined or stacked along the first dimension."""
    if (found := member_of(group, "all_gather_single")) is None:
        return None
    slots = _slots(output_tensor, input_tensor, found.size())
    return Work([found._native.all_gather(slots, input_tensor)], [output_tensor])._handle_if(async_op)


def all_gather_coalesced(
    output_tensor_lists: Sequence[Sequence[Tensor]],
    input_tensor_list: Sequence[Tensor],
    group: ProcessGroup | None = None,
    async_op: bool = False,
) -> Work | None:
    """Fills `output_tensor_lists[r]` with the inputs of rank `r`."""
    if (found := member_of(group, "all_gather_coalesced")) is None:
        return None
    inputs, outputs = _listed(input_tensor_list), [_listed(tensors) for tensors in output_tensor_lists]
    if any(len(tensors) != len(inputs) for tensors in outputs):
        raise ValueError(f"each list of outputs needs {len(inputs)} tensors, but they have {list(map(len, outputs))}")
    parts = [found._native.all_gather([row[index] for row in outputs], tensor) for index, tensor in enumerate(inputs)]
    return Work(parts, [tensor for row in outputs for tensor in row])._handle_if(async_op)


def gather(
    tensor: Tensor,
    gather_list: Sequence[Tensor] | None = None,
    dst: int | None = None,
    group: ProcessGroup | None = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Work | None:
    """Fills the list of the destination, by default rank 0, with each rank's tensor."""
    if (found := member_of(group, "gather")) is None:
        return None
    root = peer_in(found, "dst", 0 if dst is None and group_dst is None else dst, group_dst)
    outputs = _root_list(found, root, gather_list, "gather_list")
    return Work([found._native.gather(outputs, checked(tensor), root)], outputs)._handle_if(async_op)


def gather_single(
    tensor: Tensor,
    gather_tensor: Tensor | None = None,
    dst: int | None = None,
    group: ProcessGroup | None = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Work | None:
    """As `gather`, into one tensor. Other ranks than the destination may pass one too, which is left alone."""
    if (found := member_of(group, "gather_single")) is None:
        return None
    root = peer_in(found, "dst", 0 if dst is None and group_dst is None else dst, group_dst)
    outputs = [gather_tensor] if found.rank() == root and gather_tensor is not None else []
    outputs = _root_list(found, root, outputs, "gather_tensor")
    slots = _slots(outputs[0], tensor, found.size()) if outputs else []
    return Work([found._native.gather(slots, checked(tensor), root)], outputs)._handle_if(async_op)


def scatter(
    tensor: Tensor,
    scatter_list: Sequence[Tensor] | None = None,
    src: int | None = None,
    group: ProcessGroup | None = None,
    async_op: bool = False,
    group_src: int | None = None,
) -> Work | None:
    """Fills each rank's tensor from the list of the source, by default rank 0."""
    if (found := member_of(group, "scatter")) is None:
        return None
    root = peer_in(found, "src", 0 if src is None and group_src is None else src, group_src)
    inputs = _root_list(found, root, scatter_list, "scatter_list")
    return Work([found._native.scatter(checked(tensor), inputs, root)], [tensor])._handle_if(async_op)


def reduce_scatter(
    output: Tensor,
    input_list: Sequence[Tensor],
    op: ReduceOp = ReduceOp.SUM,
    group: ProcessGroup | None = None,
    async_op: bool = False,
) -> Work | None:
    """Combines everyone's `input_list[r]` into the output of rank `r`."""
    if (found := member_of(group, "reduce_scatter")) is None:
        return None
    part = found._native.reduce_scatter(checked(output), _listed(input_list), _number(op))
    return Work([part], [output])._handle_if(async_op)


def reduce_scatter_single(
    output: Tensor,
    input: Tensor,
    op: ReduceOp = ReduceOp.SUM,
    group: ProcessGroup | None = None,
    async_op: bool = False,
) -> Work | None:
    """As `reduce_scatter`, with the inputs joined or stacked along the first dimension."""
    if (found := member_of(group, "reduce_scatter_single")) is None:
        return None
    return reduce_scatter(output, _slots(input, output, found.size()), op, found, async_op)


def all_to_all(
    output_tensor_list: Sequence[Tensor],
    input_tensor_list: Sequence[Tensor],
    group: ProcessGroup | None = None,
    async_op: bool = False,
) -> Work | None:
    """Sends input `r` to rank `r`, and fills output `r` from it."""
    if (found := member_of(group, "all_to_all")) is None:
        return None
    part = found._native.all_to_all(_listed(output_tensor_list), _listed(input_tensor_list))
    return Work([part], output_tensor_list)._handle_if(async_op)


def all_to_all_single(
    output: Tensor,
    input: Tensor,
    output_split_sizes: Sequence[int] | None = None,
    input_split_sizes: Sequence[int] | None = None,
    group: ProcessGroup | None = None,
    async_op: bool = False,
) -> Work | None:
    """As `all_to_all`, on tensors that are split along the first dimension, by default evenly."""
    if (found := member_of(group, "all_to_all_single")) is None:
        return None
    outputs = _pieces(checked(output), found.size(), output_split_sizes)
    inputs = _pieces(checked(input), found.size(), input_split_sizes)
    return Work([found._native.all_to_all(outputs, inputs)], [output])._handle_if(async_op)


all_gather_into_tensor = all_gather_single
gather_into_tensor = gather_single
reduce_scatter_tensor = reduce_scatter_single
