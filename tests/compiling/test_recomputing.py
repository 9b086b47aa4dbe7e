"""A compiled forward pass drops the results of batch norms that only the backward pass would read."""

import numpy as np
import pytest
import torch
from installation import needs_usual_build
from oracle import to_numpy

import rushlight

SHAPE = (4, 8, 128, 128)
BYTES = 4 * int(np.prod(SHAPE))


class Blocks:
    """Two residual blocks. It keeps the values whose numbers are in `shown`."""

    def __init__(self, m, training=True, shown=()):
        rng = np.random.default_rng(0)
        draw = lambda *shape: m.tensor(rng.standard_normal(shape), dtype=m.float32, requires_grad=True)
        self.m, self.training, self.shown, self.kept = m, training, shown, []
        self.layers = [(draw(8, 8, 1, 1), draw(8), draw(8)) for _ in range(4)]
        self.x = draw(*SHAPE)
        self.parameters = [tensor for layer in self.layers for tensor in layer]

    def __call__(self):
        m, x, F = self.m, self.x, self.m.nn.functional
        for number, (filters, weight, bias) in enumerate(self.layers):
            skipped = x if number % 2 == 0 else skipped  # noqa: F821
            x = F.batch_norm(F.conv2d(x, filters), m.zeros(8), m.ones(8), weight, bias, self.training)
            x = F.relu(x + skipped if number % 2 else x)
            if number in self.shown:
                self.kept.append(x)
        return x[:, 1:].square().mean()


def _gradients(blocks, loss, **options):
    return blocks.m.autograd.grad(loss, blocks.parameters, **options)


def _assert_equal(got, want):
    for a, b in zip(got, want, strict=True):
        np.testing.assert_array_equal(to_numpy(a), to_numpy(b))


def _assert_close(got, want):
    scale = max(float(tensor.detach().abs().max()) for tensor in want)
    for a, b in zip(got, want, strict=True):
        np.testing.assert_allclose(to_numpy(a), to_numpy(b), atol=2e-4 * scale)


def _values_held_after(forward):
    before = rushlight._C._memory_stats()["in_use"]
    loss = forward()
    return round((rushlight._C._memory_stats()["in_use"] - before) / BYTES), loss


@needs_usual_build
@pytest.mark.parametrize("training", [True, False])
def test_it_holds_less_and_gives_pytorchs_gradients(training):
    ours, theirs = Blocks(rushlight, training), Blocks(torch, training)
    eager, _ = _values_held_after(ours)
    compiled, loss = _values_held_after(rushlight.compile(ours.__call__))
    # Of the four results, the second adds the caller's tensor, which could change.
    assert (eager, compiled) == (8, 5)
    _assert_close(_gradients(ours, loss), _gradients(theirs, theirs()))


@needs_usual_build
def test_a_value_that_the_program_holds_is_kept():
    eager, compiled = Blocks(rushlight, shown=(0, 3)), Blocks(rushlight, shown=(0, 3))
    eager()
    held, loss = _values_held_after(rushlight.compile(compiled.__call__))
    assert held == 7
    _assert_equal(compiled.kept, eager.kept)
    compiled.kept[0].detach().zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_bias_may_change_before_the_backward_pass():
    blocks = Blocks(rushlight)
    forward = rushlight.compile(blocks.__call__)
    want, loss = _gradients(blocks, forward()), forward()
    with rushlight.no_grad():
        for _, _, bias in blocks.layers:
            bias += 1
    _assert_equal(_gradients(blocks, loss), want)


def test_a_graph_serves_twice_and_for_a_second_derivative():
    def derivatives(blocks, loss):
        first = _gradients(blocks, loss, retain_graph=True)
        again = _gradients(blocks, loss, create_graph=True)
        return first, again, _gradients(blocks, sum(grad.square().sum() for grad in again))

    ours, theirs = Blocks(rushlight), Blocks(torch)
    found = derivatives(ours, rushlight.compile(ours.__call__)())
    for got, want in zip(found, derivatives(theirs, theirs()), strict=True):
        _assert_close(got, want)


def test_dropping_the_graph_frees_everything():
    blocks = Blocks(rushlight)
    forward = rushlight.compile(blocks.__call__)
    assert _values_held_after(lambda: forward().item())[0] == 0
