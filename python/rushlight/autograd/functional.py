"""Derivatives of functions from tensors to tensors.

`func` takes the tensors of `inputs`, which is one tensor or a tuple, and returns one tensor or a tuple. Results are
nested as those are. With `create_graph` they can be differentiated in turn. A derivative that the graph does not have
is zero, or with `strict` an error.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight._C import Tensor, ops
from rushlight.autograd._passes import grad
from rushlight.autograd.grad_mode import enable_grad

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vhp", "vjp"]

_Tuple = tuple[Tensor, ...]
_Tensors = Tensor | _Tuple
_Func = Callable[..., Any]


def _checked_tuple(value: Any, what: str) -> _Tuple:
    items = value if isinstance(value, tuple) else (value,)
    for item in items:
        if not isinstance(item, Tensor):
            raise TypeError(f"{what} must be a Tensor or a tuple of Tensors, but found a {type(item).__name__}")
    return items


def _nested_as(model: object, items: tuple[Any, ...]) -> Any:
    return items if isinstance(model, tuple) else items[0]


class _Call:
    """One recorded call of a user's function. Use it with gradients enabled."""

    def __init__(self, name: str, func: _Func, inputs: _Tensors, create_graph: bool, strict: bool) -> None:
        self.name, self.create_graph, self.strict = name, create_graph, strict
        # New tensors, so that one that is passed twice, or that `func` also closes over, counts once in each place.
        self.inputs = tuple(
            tensor.view_as(tensor) if create_graph and tensor.requires_grad else tensor.detach().requires_grad_()
            for tensor in _checked_tuple(inputs, f"{name}: inputs")
        )
        self.returned = func(*self.inputs)
        self.outputs = _checked_tuple(self.returned, f"{name}: the function's result")

    def finished(self, tensors: _Tuple, model: object) -> Any:
        return _nested_as(model, tensors if self.create_graph else tuple(tensor.detach() for tensor in tensors))

    def value(self) -> Any:
        return self.finished(self.outputs, self.returned)

    def vectors(self, v: _Tensors | None, partners: _Tuple, kind: str) -> _Tuple:
        """`v` as a tuple with the shapes of `partners`, which are the function's inputs or its outputs."""
        shapes = [list(partner.shape) for partner in partners]
        if v is None:
            if len(partners) != 1 or partners[0].numel() != 1:
                raise RuntimeError(f"{self.name}: v is implied only for one {kind} of one element, not for {shapes}")
            return (ops.ones_like(partners[0]),)
        vectors = _checked_tuple(v, f"{self.name}: v")
        if (given := [list(vector.shape) for vector in vectors]) != shapes:
            raise RuntimeError(f"{self.name}: v must have the shapes of the {kind}s, {shapes}, but has {given}")
        return vectors

    def refuse_if_strict(self, fault: str) -> None:
        if self.strict:
            raise RuntimeError(f"{self.name}: {fault}. Pass strict=False to get zeros for such derivatives.")

    def pull_back(self, outputs: _Tuple, seeds: _Tuple, inputs: _Tuple, *, record: bool, keep: bool = False) -> _Tuple:
        """The gradient of each of `inputs`. With `keep`, the graph stays for another pass."""
        live = [index for index, output in enumerate(outputs) if output.requires_grad]
        if len(live) < len(outputs):
            self.refuse_if_strict("a result is independent of the inputs")
        roots, root_seeds = [outputs[index] for index in live], [seeds[index] for index in live]
        found: tuple[Tensor | None, ...] = grad(roots, inputs, root_seeds, keep or record, record, allow_unused=True)
        if any(gradient is None for gradient in found):
            self.refuse_if_strict("a result is independent of one of the inputs")
        grads = tuple(ops.zeros_like(x) if g is None else g for x, g in zip(inputs, found, strict=True))
        if record and not all(gradient.requires_grad for gradient in grads):
            self.refuse_if_strict("a derivative is independent of the inputs")
        return grads

    def gradient(self) -> _Tuple:
        """The recorded gradient of a function that returns one number."""
        if isinstance(self.returned, tuple) or self.returned.numel() != 1:
            got = "a tuple" if isinstance(self.returned, tuple) else f"the shape {list(self.returned.shape)}"
            raise RuntimeError(f"{self.name}: the function must return a Tensor with a single element, not {got}")
        return self.pull_back(self.outputs, (ops.ones_like(self.returned),), self.inputs, record=True)

    def push_forward(self, outputs: _Tuple, tangents: _Tuple) -> _Tuple:
        # A pull-back is linear in its seeds, with the transposed Jacobian, so its own pull-back multiplies by the
        # Jacobian, whatever the seeds' values.
        seeds = tuple(ops.zeros_like(output, requires_grad=True) for output in outputs)
        grads = self.pull_back(outputs, seeds, self.inputs, record=True)
        return self.pull_back(grads, tangents, seeds, record=self.create_graph)

    def jacobians(self, output: Tensor) -> _Tuple:
        """The Jacobian of `output` for each input."""
        rows = []
        for index in range(output.numel()):
            seed = output.new_zeros(output.numel())
            seed[index] = 1
            seeds = (seed.view(output.shape),)
            rows.append(self.pull_back((output,), seeds, self.inputs, record=self.create_graph, keep=True))
        return tuple(
            (ops.stack([row[index] for row in rows]) if rows else tensor.new_zeros(0)).reshape(
                output.shape + tensor.shape
            )
            for index, tensor in enumerate(self.inputs)
        )


def _check_strategy(name: str, strategy: str) -> None:
    if strategy == "forward-mode":
        raise NotImplementedError(f"{name}: forward mode is not supported. 'reverse-mode' gives the same result.")
    if strategy != "reverse-mode":
        raise ValueError(f"{name}: the strategy must be 'reverse-mode' or 'forward-mode', not {strategy!r}")


@enable_grad()
def vjp(
    func: _Func, inputs: _Tensors, v: _Tensors | None = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """Returns the function's result, and `v`, which is shaped as that result is, times the Jacobian.

    >>> torch.autograd.functional.vjp(lambda x: x.cumsum(0), torch.ones(3), torch.ones(3))
    (tensor([1., 2., 3.]), tensor([3., 2., 1.]))
    """
    call = _Call("vjp", func, inputs, create_graph, strict)
    product = call.pull_back(call.outputs, call.vectors(v, call.outputs, "output"), call.inputs, record=create_graph)
    return call.value(), call.finished(product, inputs)


@enable_grad()
def jvp(
    func: _Func, inputs: _Tensors, v: _Tensors | None = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """Returns the function's result, and the Jacobian times `v`, which is shaped as `inputs` is.

    It takes two backward passes, so the function must be differentiable twice.

    >>> torch.autograd.functional.jvp(lambda x: x.cumsum(0), torch.zeros(3), torch.ones(3))
    (tensor([0., 0., 0.]), tensor([1., 2., 3.]))
    """
    call = _Call("jvp", func, inputs, create_graph, strict)
    product = call.push_forward(call.outputs, call.vectors(v, call.inputs, "input"))
    return call.value(), call.finished(product, call.returned)


@enable_grad()
def jacobian(
    func: _Func,
    inputs: _Tensors,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    """The Jacobian: entry `[i][j]` has the shape of output `i` followed by that of input `j`.

    It takes one backward pass for each element of the outputs, with or without the hint `vectorize`.

    >>> torch.autograd.functional.jacobian(lambda x: x * x.sum(), torch.tensor([1.0, 2.0]))
    tensor([[4., 1.],
            [2., 5.]])
    """
    _check_strategy("jacobian", strategy)
    call = _Call("jacobian", func, inputs, create_graph, strict)
    return _nested_as(call.returned, tuple(call.finished(call.jacobians(output), inputs) for output in call.outputs))


@enable_grad()
def hessian(
    func: _Func,
    inputs: _Tensors,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:
    """The Hessian of a function that returns one number: the `jacobian` of its gradient.

    >>> torch.autograd.functional.hessian(lambda x: x[0] ** 2 * x[1], torch.tensor([1.0, 3.0]))
    tensor([[6., 2.],
            [2., 0.]])
    """
    _check_strategy("hessian", outer_jacobian_strategy)
    call = _Call("hessian", func, inputs, create_graph, strict)
    return _nested_as(inputs, tuple(call.finished(call.jacobians(part), inputs) for part in call.gradient()))


@enable_grad()
def vhp(
    func: _Func, inputs: _Tensors, v: _Tensors | None = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """Returns the one number that the function gives, and `v`, which is shaped as `inputs` is, times the Hessian.

    >>> torch.autograd.functional.vhp(lambda x: (x**3).sum(), torch.tensor([1.0, 2.0]), torch.ones(2))
    (tensor(9.), tensor([ 6., 12.]))
    """
    call = _Call("vhp", func, inputs, create_graph, strict)
    product = call.pull_back(call.gradient(), call.vectors(v, call.inputs, "input"), call.inputs, record=create_graph)
    return call.value(), call.finished(product, inputs)


@enable_grad()
def hvp(
    func: _Func, inputs: _Tensors, v: _Tensors | None = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """As `vhp`, with the Hessian times `v`. Where the Hessian is symmetric, `vhp` gives the same in one pass fewer."""
    call = _Call("hvp", func, inputs, create_graph, strict)
    product = call.push_forward(call.gradient(), call.vectors(v, call.inputs, "input"))
    return call.value(), call.finished(product, inputs)
