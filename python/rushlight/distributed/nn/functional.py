"""Collectives that gradients pass through, to any order. Every rank must run the backward pass too.

A rank's input gets the gradient of the sum of all ranks' losses.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight import _C, distributed
from rushlight._C import Tensor
from rushlight.autograd import Function
from rushlight.distributed import ReduceOp

__all__ = [
    "all_gather",
    "all_reduce",
    "all_to_all",
    "all_to_all_single",
    "broadcast",
    "gather",
    "reduce",
    "reduce_scatter",
    "scatter",
]


def _check_linear(op: Any, tensors: Sequence[Tensor]) -> None:
    is_recorded = _C.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
    if is_recorded and op not in (ReduceOp.SUM, ReduceOp.AVG):
        raise NotImplementedError(f"only a sum or an average over ranks has a gradient, but got {op}")


def _on_rank(rank: int, there: Tensor, elsewhere: Tensor | int) -> Tensor:
    """Not a branch: a backward pass must reach the collective behind `there` on every rank."""
    return _C.ops.where(_C.tensor(distributed.get_rank() == rank, device=there.device), there, elsewhere)


class _AllReduce(Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor, op: Any, group: Any) -> Tensor:
        ctx.op, ctx.group = op, group
        distributed.all_reduce(result := tensor.clone(), op, group)
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Any, ...]:
        return _AllReduce.apply(grad, ctx.op, ctx.group), None, None


class _Broadcast(Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor, src: int, group: Any) -> Tensor:
        ctx.src, ctx.group = src, group
        distributed.broadcast(result := tensor.clone(), src, group)
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Any, ...]:
        return _on_rank(ctx.src, all_reduce(grad, group=ctx.group), 0), None, None


class _AllGather(Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor, group: Any) -> tuple[Tensor, ...]:
        ctx.group = group
        results = [_C.ops.empty_like(tensor) for _ in range(distributed.get_world_size(group))]
        distributed.all_gather(results, tensor, group)
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Any, ...]:
        return _ReduceScatter.apply(ReduceOp.SUM, ctx.group, *grads), None


class _ReduceScatter(Function):
    @staticmethod
    def forward(ctx: Any, op: Any, group: Any, *tensors: Tensor) -> Tensor:
        ctx.op, ctx.group = op, group
        result = _C.ops.empty_like(tensors[0])
        distributed.reduce_scatter(result, list(tensors), op, group)
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Any, ...]:
        share = grad / distributed.get_world_size(ctx.group) if ctx.op == ReduceOp.AVG else grad
        return None, None, *all_gather(share, ctx.group)


class _AllToAll(Function):
    @staticmethod
    def forward(ctx: Any, shapes: list[_C.Size], group: Any, *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.shapes, ctx.group = [tensor.shape for tensor in tensors], group
        results = [tensors[0].new_empty(shape) for shape in shapes]
        distributed.all_to_all(results, list(tensors), group)
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Any, ...]:
        return None, None, *_AllToAll.apply(ctx.shapes, ctx.group, *grads)


def all_reduce(tensor: Tensor, op: Any = ReduceOp.SUM, group: Any = None) -> Tensor:
    """The reduction of all ranks' tensors, as a new one."""
    _check_linear(op, [tensor])
    result: Tensor = _AllReduce.apply(tensor, op, group)
    return result


def broadcast(tensor: Tensor, src: int, group: Any = None) -> Tensor:
    """A copy of rank `src`'s tensor."""
    result: Tensor = _Broadcast.apply(tensor, src, group)
    return result


def all_gather(tensor: Tensor, group: Any = None) -> tuple[Tensor, ...]:
    """Each rank's tensor. All have one shape."""
    return tuple(_AllGather.apply(tensor, group))


def reduce(tensor: Tensor, dst: int, op: Any = ReduceOp.SUM, group: Any = None) -> Tensor:
    """As `all_reduce` on rank `dst`. The others get their own values, which pass no gradient."""
    return _on_rank(dst, all_reduce(tensor, op, group), tensor.detach())


def gather(tensor: Tensor, dst: int = 0, group: Any = None) -> tuple[Tensor, ...]:
    """As `all_gather` on rank `dst`. The others get zeros."""
    return tuple(_on_rank(dst, part, 0) for part in all_gather(tensor, group))


def scatter(tensors: Sequence[Tensor], src: int = 0, group: Any = None) -> Tensor:
    """This rank's entry in the list of rank `src`. Every rank passes a list of the same shapes."""
    result: Tensor = _ReduceScatter.apply(ReduceOp.SUM, group, *(_on_rank(src, tensor, 0) for tensor in tensors))
    return result


def reduce_scatter(output: Tensor, input_list: Sequence[Tensor], op: Any = ReduceOp.SUM, group: Any = None) -> Tensor:
    """Writes to `output` the reduction of the entries that all ranks have for this one, and returns it."""
    _check_linear(op, input_list)
    return output.copy_(_ReduceScatter.apply(op, group, *input_list))


def all_to_all(
    output_tensor_list: Sequence[Tensor], input_tensor_list: Sequence[Tensor], group: Any = None
) -> tuple[Tensor, ...]:
    """Sends each rank its entry of the input, writes what they send to the outputs, and returns those."""
    received = _AllToAll.apply([output.shape for output in output_tensor_list], group, *input_tensor_list)
    return tuple(output.copy_(values) for output, values in zip(output_tensor_list, received, strict=True))


def all_to_all_single(
    output: Tensor,
    input: Tensor,
    output_split_sizes: Sequence[int] | None = None,
    input_split_sizes: Sequence[int] | None = None,
    group: Any = None,
) -> Tensor:
    """As `all_to_all`, on parts of the first dimension, which by default are equal."""
    ranks = distributed.get_world_size(group)

    def parts(tensor: Tensor, sizes: Sequence[int] | None) -> Sequence[Tensor]:
        return tensor.split(list(sizes or [len(tensor) // ranks] * ranks))

    shapes = [part.shape for part in parts(output, output_split_sizes)]
    return output.copy_(_C.ops.cat(_AllToAll.apply(shapes, group, *parts(input, input_split_sizes))))
