"""The wrapper that programs written before tensors could require gradients still use."""

from rushlight._C import Tensor


class _VariableType(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor)

    def __call__(cls, data: Tensor, requires_grad: bool = False) -> Tensor:
        return Tensor._make_subclass(Tensor, data, requires_grad)


class Variable(metaclass=_VariableType):
    """Calling it gives a leaf that shares a tensor's memory. Every tensor is an instance."""
