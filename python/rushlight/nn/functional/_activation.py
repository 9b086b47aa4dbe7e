"""The activation functions."""

from __future__ import annotations

from rushlight._C import Tensor, ops

__all__ = [
    "celu",
    "celu_",
    "elu",
    "elu_",
    "gelu",
    "glu",
    "hardshrink",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "hardtanh_",
    "leaky_relu",
    "leaky_relu_",
    "logsigmoid",
    "mish",
    "prelu",
    "relu",
    "relu6",
    "relu_",
    "rrelu",
    "rrelu_",
    "selu",
    "selu_",
    "sigmoid",
    "silu",
    "softplus",
    "softshrink",
    "softsign",
    "tanh",
    "tanhshrink",
    "threshold",
    "threshold_",
]

celu_ = ops.celu_
elu_ = ops.elu_
hardshrink = ops.hardshrink
hardtanh_ = ops.hardtanh_
leaky_relu_ = ops.leaky_relu_
prelu = ops.prelu
relu_ = ops.relu_
rrelu_ = ops.rrelu_
selu_ = ops.selu_
sigmoid = ops.sigmoid
tanh = ops.tanh
threshold_ = ops.threshold_


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """max(input, 0)."""
    return (ops.relu_ if inplace else ops.relu)(input)


def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """Limits the elements to the range from 0 to 6."""
    return hardtanh(input, 0, 6, inplace)


def hardtanh(input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> Tensor:
    """Limits the elements to the range from min_val to max_val."""
    return (ops.hardtanh_ if inplace else ops.hardtanh)(input, min_val, max_val)


def threshold(input: Tensor, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """Replaces the elements that are not above threshold with value."""
    return (ops.threshold_ if inplace else ops.threshold)(input, threshold, value)


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """input where it is positive, and negative_slope * input elsewhere."""
    return (ops.leaky_relu_ if inplace else ops.leaky_relu)(input, negative_slope)


def rrelu(
    input: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False, inplace: bool = False
) -> Tensor:
    """A leaky ReLU whose slopes are drawn from lower to upper in training, and are otherwise their mean."""
    return (ops.rrelu_ if inplace else ops.rrelu)(input, lower, upper, bool(training))


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """input where it is positive, and alpha * (exp(input) - 1) elsewhere."""
    return (ops.elu_ if inplace else ops.elu)(input, alpha)


def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """The scaled ELU of self-normalising networks: about 1.0507 * elu(input, 1.6733)."""
    return (ops.selu_ if inplace else ops.selu)(input)


def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """input where it is positive, and alpha * (exp(input / alpha) - 1) elsewhere."""
    return (ops.celu_ if inplace else ops.celu)(input, alpha)


def gelu(input: Tensor, approximate: str = "none", *, out: Tensor | None = None) -> Tensor:
    """input times the standard normal distribution function of it, which approximate="tanh" estimates by a tanh."""
    return ops.gelu(input, approximate=approximate, out=out)


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """input * sigmoid(input)."""
    return (ops.silu_ if inplace else ops.silu)(input)


def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """input * tanh(softplus(input))."""
    return (ops.mish_ if inplace else ops.mish)(input)


def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """relu6(input + 3) / 6."""
    return (ops.hardsigmoid_ if inplace else ops.hardsigmoid)(input)


def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """input * hardsigmoid(input)."""
    return (ops.hardswish_ if inplace else ops.hardswish)(input)


def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0, *, out: Tensor | None = None) -> Tensor:
    """log(1 + exp(beta * input)) / beta, or input itself where beta * input is above threshold."""
    return ops.softplus(input, beta, threshold, out=out)


def logsigmoid(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """log(sigmoid(input)), finite for every finite input."""
    result = ops.logsigmoid(input, out=out)
    return result.contiguous() if out is None else result


def softsign(input: Tensor) -> Tensor:
    """input / (1 + |input|)."""
    return ops.softsign(input)


def softshrink(input: Tensor, lambd: float = 0.5, *, out: Tensor | None = None) -> Tensor:
    """Moves each element toward 0 by lambd, but not past it."""
    return ops.softshrink(input, lambd, out=out)


def tanhshrink(input: Tensor) -> Tensor:
    """input - tanh(input)."""
    return ops.tanhshrink(input)


def glu(input: Tensor, dim: int = -1) -> Tensor:
    """The first half of input along dim, times the sigmoid of the second half."""
    return ops.glu(input, dim)
