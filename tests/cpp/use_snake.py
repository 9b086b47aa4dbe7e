"""Uses the examples' operator as a built-in one is used: use_snake.py LIBRARY."""

import pickle
import sys

import pytest

import rushlight
from rushlight.testing import assert_close

for _ in range(2):
    rushlight.ops.load_library(sys.argv[1])
snake = rushlight.ops.example.snake
assert dir(rushlight.ops.example) == ["snake"] and "frequency=1" in snake.__doc__
assert pickle.loads(pickle.dumps(snake)) is snake


def formula(x, frequency=1):
    return x + (frequency * x).sin() ** 2 / frequency


class Model(rushlight.nn.Module):
    """The convolution's result has a hidden layout, and is large enough for the kernel to run without the GIL."""

    def __init__(self):
        super().__init__()
        self.conv = rushlight.nn.Conv2d(3, 32, 3)

    def forward(self, images, activation=snake):
        return activation(self.conv(images).relu(), 2) + 1


rushlight.manual_seed(0)
x = rushlight.randn(3, 4, dtype=rushlight.float64, requires_grad=True)
assert_close(snake(x.T, frequency=3), formula(x.T, 3))
assert rushlight.autograd.gradcheck(snake, x) and rushlight.autograd.gradgradcheck(snake, x)
assert snake(x.to("meta")).shape == x.shape
with pytest.raises(ValueError, match="example::snake: the frequency cannot be 0"):
    snake(x, 0)
with pytest.raises(TypeError, match="float32 or float64"):
    snake(x.long())
with pytest.raises(TypeError, match="'input' must be a Tensor"):
    snake(1)

model, images = Model(), rushlight.randn(4, 3, 32, 32)
want = model(images, formula)
assert_close(model(images), want)
compiled = rushlight.compile(model)
for _ in range(3):
    assert_close(got := compiled(images), want)
assert_close(*(rushlight.autograd.grad(y.mean(), model.conv.weight) for y in (got, want)))
rushlight.graph.save(rushlight.graph.capture(model, images[:2], {"images": [0]}), "model.safetensors")
assert_close(rushlight.graph.load("model.safetensors")(images), want)
