import math

import pytest
from scenarios import raised, sample, scenario


def parameters(fw):
    made = [fw.nn.Parameter(fw.zeros(shape)) for shape in ((3, 4), (5,), ())]
    for seed, parameter in enumerate(made):
        parameter.grad = sample(fw, *parameter.shape, seed=seed)
    return [*made, fw.nn.Parameter(fw.zeros(2))]


@pytest.mark.parametrize("max_norm", [0.5, 100])
@pytest.mark.parametrize("order", [1, 2, 3.5, math.inf, "inf"])
@scenario
def test_clip_by_norm(fw, max_norm, order):
    params = parameters(fw)
    yield fw.nn.utils.clip_grad_norm_(iter(params), max_norm, order), [p.grad for p in params]


@scenario
def test_clip_without_a_finite_norm(fw):
    params, clip = parameters(fw), fw.nn.utils.clip_grad_norm_
    yield clip(params[-1], 1)
    params[2].grad.fill_(math.nan)
    yield raised(clip, params, 1, error_if_nonfinite=True), clip(params, 1), [p.grad for p in params]


@scenario
def test_clip_by_value(fw):
    params = parameters(fw)
    yield fw.nn.utils.clip_grad_value_(params, 0.3), [p.grad for p in params]
