"""Corners of writing through views that random programs do not reach."""

import pytest
import torch
from oracle import assert_matches

import rushlight


def _both(program):
    assert_matches(program(rushlight), program(torch))


def _matrix(m):
    weight = m.arange(9.0).view(3, 3).requires_grad_()
    return weight, weight * 1


def test_the_gradient_of_a_base_does_not_pass_through_a_written_view():
    def program(m):
        weight, base = _matrix(m)
        view = base[0].mul_(2)
        view.register_hook(lambda grad: grad * 3)
        return m.autograd.grad((base * base).sum() + view.sum(), weight)

    _both(program)


def test_a_view_transposed_without_gradients_still_gets_its_gradient_back_in_order():
    def program(m):
        weight, base = _matrix(m)
        view = base[:]
        with m.no_grad():
            view.t_()
        return m.autograd.grad(view[0].sum(), weight)

    _both(program)


@pytest.mark.parametrize("m", [rushlight, torch], ids=["rushlight", "torch"])
def test_a_view_made_without_gradients_cannot_be_changed_with_them(m):
    _, base = _matrix(m)
    with m.no_grad():
        view = base[0]
    with pytest.raises(RuntimeError, match="no_grad"):
        view.mul_(2)
