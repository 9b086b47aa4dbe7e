"""Corners of views and `.data` that random programs do not reach."""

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
        return m.autograd.grad((base * base).sum() + view.sum(), (weight, view))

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


@pytest.mark.parametrize("m", [rushlight, torch], ids=["rushlight", "torch"])
def test_assigning_data_keeps_the_version_that_earlier_aliases_share(m):
    weight = m.ones(3, requires_grad=True)
    alias = weight.detach()
    weight.data -= 3
    loss = (weight * weight).sum()
    alias.mul_(2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("m", [rushlight, torch], ids=["rushlight", "torch"])
def test_parameters_in_one_flat_buffer_keep_separate_versions(m):
    first, second, flat = m.ones(2, requires_grad=True), m.ones(2, requires_grad=True), m.arange(4.0)
    first.data, second.data = flat[:2], flat[2:]
    loss = (first * first).sum()
    with m.no_grad():
        second.add_(1)
    loss.backward()
    assert first.grad.tolist() == [0, 2]


def test_a_gradient_follows_a_leaf_whose_dtype_changed_after_the_forward_pass():
    weight = rushlight.ones(2, requires_grad=True)
    loss = (weight * 3).sum()
    weight.data = weight.data.double()
    loss.backward()
    assert (weight.grad.tolist(), weight.grad.dtype) == ([3, 3], rushlight.float64)
