"""Changes the dtype, device or memory format of a module's tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

from rushlight import _C
from rushlight._C import Tensor
from rushlight.autograd import no_grad
from rushlight.nn.modules import _members
from rushlight.nn.parameter import Parameter, UninitializedTensorMixin, is_lazy

if TYPE_CHECKING:
    from rushlight.nn.modules.module import Module

Conversion = Callable[[Tensor], Tensor]


def conversion_for(*args: Any, **kwargs: Any) -> Conversion:
    """What `Module.to` does to each tensor, given its arguments."""
    if args and isinstance(args[0], _C.dtype):
        return _conversion(None, *args, **kwargs)
    if args and isinstance(args[0], Tensor):
        return _conversion(args[0].device, args[0].dtype, *args[1:], **kwargs)
    if "tensor" in kwargs:
        return conversion_for(kwargs.pop("tensor"), *args, **kwargs)
    return _conversion(*args, **kwargs)


def _conversion(
    device: _C.device | str | int | None = None,
    dtype: _C.dtype | None = None,
    non_blocking: bool = False,
    *,
    memory_format: _C.memory_format | None = None,
) -> Conversion:
    if dtype is not None and not (isinstance(dtype, _C.dtype) and dtype.to_real().is_floating_point):
        raise TypeError(f"Module.to only accepts floating point or complex dtypes, but got {dtype}")
    place = None if device is None else _C.device(device)
    return lambda tensor: tensor.to(
        place,
        dtype if tensor.dtype.to_real().is_floating_point else None,
        non_blocking,
        memory_format=memory_format if tensor.dim() in (4, 5) else None,
    )


def of_floats(dtype: _C.dtype) -> Conversion:
    """Unlike `to`, it leaves complex tensors alone."""
    return lambda tensor: tensor.to(dtype) if tensor.is_floating_point() else tensor


def convert_own_tensors(module: Module, convert: Conversion) -> None:
    for name, parameter in module._parameters.items():
        if parameter is not None:
            module._parameters[name] = _converted(parameter, convert)
    for name, buffer in module._buffers.items():
        if buffer is not None:
            module._buffers[name] = _converted_lazy(buffer, convert) if is_lazy(buffer) else convert(buffer)
    _members.mark_weights(module)


def _converted_lazy(tensor: UninitializedTensorMixin, convert: Conversion) -> Tensor:
    data = convert(_C.ops.empty(0, dtype=tensor.dtype, device=tensor.device))
    if data.is_meta != tensor.is_meta:
        return tensor._remade(data.device, data.dtype)
    tensor.data = data
    return tensor


def _converted(parameter: Parameter, convert: Conversion) -> Parameter:
    """The same object with new contents, so that optimizers and other owners follow."""
    if is_lazy(parameter):
        return cast("Parameter", _converted_lazy(parameter, convert))
    grad = parameter.grad
    with no_grad():
        data = convert(parameter)
        grad_data = None if grad is None else convert(grad)
    # Other owners must not lose their values to the meta device, and have none to keep when coming from it.
    if data.is_meta != parameter.is_meta:
        parameter = Parameter(data, parameter.requires_grad)
        parameter.grad = grad_data
        return parameter
    if data is not parameter:
        parameter.data = data
    if grad is not None and grad_data is not None and grad_data is not grad:
        grad.data = grad_data
    return parameter
