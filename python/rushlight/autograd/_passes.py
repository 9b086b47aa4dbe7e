"""Backward passes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar, overload

from rushlight import _C
from rushlight._C import Tensor

_Key = TypeVar("_Key")
_Tensors = Tensor | Iterable[Tensor]
_Gradients = Tensor | Iterable[Tensor | None] | None


def _as_tuple(tensors: Tensor | Iterable[Any]) -> tuple[Any, ...]:
    if isinstance(tensors, Tensor):
        return (tensors,)
    return tuple(tensors.values() if isinstance(tensors, Mapping) else tensors)


def _roots_and_seeds(outputs: _Tensors, gradients: _Gradients) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    roots = _as_tuple(outputs)
    return roots, (None,) * len(roots) if gradients is None else _as_tuple(gradients)


def backward(
    tensors: _Tensors,
    grad_tensors: _Gradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    inputs: _Tensors | Mapping[Any, Tensor] | None = None,
) -> None:
    """Adds the gradient of `tensors` to the `grad` of every leaf that they depend on, or only to that of `inputs`.

    `grad_tensors` has the gradient of each tensor; None stands for 1 where a tensor has one element. The pass frees
    the graph's saved tensors unless `retain_graph`, which defaults to `create_graph`. With `create_graph` the pass is
    recorded, so that its results can be differentiated.
    """
    roots, seeds = _roots_and_seeds(tensors, grad_tensors)
    retains = create_graph if retain_graph is None else retain_graph
    _C._backward(roots, seeds, None if inputs is None else _as_tuple(inputs), bool(retains), bool(create_graph))


@overload
def grad(  # type: ignore[overload-overlap]
    outputs: _Tensors,
    inputs: Mapping[_Key, Tensor],
    grad_outputs: _Gradients = ...,
    retain_graph: bool | None = ...,
    create_graph: bool = ...,
    only_inputs: bool = ...,
    allow_unused: bool | None = ...,
    is_grads_batched: bool = ...,
    materialize_grads: bool = ...,
) -> dict[_Key, Tensor]: ...
@overload
def grad(
    outputs: _Tensors,
    inputs: _Tensors,
    grad_outputs: _Gradients = ...,
    retain_graph: bool | None = ...,
    create_graph: bool = ...,
    only_inputs: bool = ...,
    allow_unused: bool | None = ...,
    is_grads_batched: bool = ...,
    materialize_grads: bool = ...,
) -> tuple[Tensor, ...]: ...
def grad(
    outputs: _Tensors,
    inputs: _Tensors | Mapping[Any, Tensor],
    grad_outputs: _Gradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> tuple[Tensor, ...] | dict[Any, Tensor]:
    """Returns the gradient of `outputs` with respect to each of `inputs`, as a dict if `inputs` is one.

    An input that the outputs do not depend on is an error, unless `allow_unused` asks for None in its place or
    `materialize_grads` for zeros. The other arguments are as for `backward`.

    >>> x = torch.tensor(2.0, requires_grad=True)
    >>> (slope,) = torch.autograd.grad(x**3, x, create_graph=True)
    >>> torch.autograd.grad(slope, x)
    (tensor(12.),)
    """
    if not only_inputs:
        raise NotImplementedError("grad: only_inputs=False is not supported. Use backward() to fill other gradients.")
    if is_grads_batched:
        raise NotImplementedError("grad: is_grads_batched is not supported. Call grad once for each vector.")
    if materialize_grads and allow_unused is False:
        raise ValueError("grad: materialize_grads=True needs allow_unused to be True or left out")
    roots, seeds = _roots_and_seeds(outputs, grad_outputs)
    targets = _as_tuple(inputs)
    retains = create_graph if retain_graph is None else retain_graph
    grads = list(_C._grad(roots, seeds, targets, bool(retains), bool(create_graph)))
    for index, target in enumerate(targets):
        if grads[index] is None and materialize_grads:
            grads[index] = _C.ops.zeros_like(target, requires_grad=bool(create_graph))
        elif grads[index] is None and not allow_unused:
            raise RuntimeError(
                f"grad: input {index} appears to not have been used in the graph. "
                "Pass allow_unused=True to get None for it."
            )
    return dict(zip(inputs, grads, strict=True)) if isinstance(inputs, Mapping) else tuple(grads)
