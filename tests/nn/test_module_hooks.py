"""Forward, backward and registration hooks of modules."""

import pytest
from scenarios import raised, sample, scenario, with_fixed_weights


def scaler(fw):
    class Scale(fw.nn.Module):
        def forward(self, x, by=2, fails=False):
            if fails:
                raise ZeroDivisionError
            return x * by

    return Scale()


@scenario
def test_forward_hooks_run_in_order_and_replace_values(fw):
    module, everywhere, log = scaler(fw), fw.nn.modules.module, []
    module.register_forward_pre_hook(lambda m, args: args[0] + 1)
    module.register_forward_pre_hook(lambda m, args, kw: (args, kw | {"by": args[0]}), with_kwargs=True, prepend=True)
    module.register_forward_hook(lambda m, args, out: out - 7)
    handle = module.register_forward_hook(lambda m, args, kw, out: out * kw["by"], with_kwargs=True, prepend=True)
    once = module.register_forward_hook(lambda m, args, out: (log.append("once"), once.remove())[1])
    with (
        everywhere.register_module_forward_pre_hook(lambda m, args: log.append(args)),
        everywhere.register_module_forward_hook(lambda m, *rest: log.append(rest), with_kwargs=True),
    ):
        yield module(5), scaler(fw)(1)
    handle.remove()
    yield module(5), log, len(module._forward_hooks), len(module._forward_hooks_with_kwargs)
    module.register_forward_pre_hook(lambda m, args, kw: 1, with_kwargs=True)
    yield raised(module, 1)


@scenario
def test_always_called_hooks_run_once_when_the_call_fails(fw):
    module, log = scaler(fw), []
    module.register_forward_hook(lambda m, args, out: log.append(("first", out)), always_call=True)
    module.register_forward_hook(lambda m, args, out: out / 0)
    module.register_forward_hook(lambda m, args, out: log.append(("last", out)), always_call=True)
    yield raised(module, 1, fails=True), raised(module, 1), log


@pytest.mark.parametrize("input_requires_grad", [False, True])
@scenario
def test_backward_hooks_see_and_replace_gradients(fw, input_requires_grad):
    layer, log = with_fixed_weights(fw, fw.nn.Linear(2, 3)), []
    layer.register_full_backward_pre_hook(lambda m, out: (out[0] * 2,))
    layer.register_full_backward_hook(lambda m, into, out: log.append((m is layer, into, out)))
    if input_requires_grad:
        layer.register_full_backward_hook(lambda m, into, out: (into[0] + 1,), prepend=True)
    x = sample(fw, 4, 2).requires_grad_(input_requires_grad)
    with fw.nn.modules.module.register_module_full_backward_hook(lambda m, into, out: log.append(into)):
        loss = (layer(x) * sample(fw, 4, 3)).sum()
    with fw.no_grad():
        yield layer(x)
    loss.backward(retain_graph=True)
    loss.backward()
    yield log, x.grad, layer.weight.grad


@scenario
def test_backward_hooks_with_several_inputs_and_outputs(fw):
    class Mix(fw.nn.Module):
        def forward(self, a, number, b, c):
            return a * b * c, number, a * a

    module, log = Mix(), []
    module.register_full_backward_hook(lambda m, into, out: log.append((into, out)))
    a, b, c = sample(fw, 2).requires_grad_(), sample(fw, 2, seed=1), sample(fw, 2, seed=2).requires_grad_()
    (slope,) = fw.autograd.grad(module(a, 3, b, c)[0].sum(), a, create_graph=True)
    yield log, fw.autograd.grad(slope.sum(), c)
    module.register_full_backward_hook(lambda m, into, out: into[:1])
    yield raised(module(a, 3, b, c)[0].sum().backward)


@scenario
def test_writing_over_a_watched_tensor_raises(fw):
    layer = fw.nn.Linear(2, 2)
    layer.register_full_backward_hook(lambda *args: None)
    yield raised(layer(sample(fw, 1, 2).requires_grad_()).mul_, 2)


@scenario
def test_registration_hooks(fw):
    everywhere, log = fw.nn.modules.module, []
    with (
        everywhere.register_module_parameter_registration_hook(lambda m, name, value: log.append(name)),
        everywhere.register_module_buffer_registration_hook(lambda m, name, value: value + 1),
        everywhere.register_module_module_registration_hook(lambda m, name, value: fw.nn.Identity()),
    ):
        module = fw.nn.Linear(1, 1, bias=False)
        module.register_buffer("b", fw.ones(1))
        module.child = fw.nn.ReLU()
    yield log, module.b, repr(module)


@scenario
def test_backward_hooks_outlive_the_last_name_for_their_module(fw):
    layer, log = fw.nn.Linear(2, 2), []
    layer.register_full_backward_hook(lambda m, into, out: log.append(m.in_features))
    loss = layer(fw.ones(2, requires_grad=True)).sum()
    del layer
    loss.backward()
    yield log


@scenario
def test_the_older_backward_hook_sees_the_last_operator(fw):
    model, log = with_fixed_weights(fw, fw.nn.Sequential(fw.nn.Conv2d(2, 3, 2), fw.nn.ReLU(inplace=True))), []
    handle = model[0].register_backward_hook(lambda m, grad_input, grad_output: log.append((grad_input, grad_output)))
    model[1].register_backward_hook(lambda m, grad_input, grad_output: (grad_input[0].clamp(min=0),))
    x = sample(fw, 1, 2, 4, 4).requires_grad_()
    model(x).backward(sample(fw, 1, 3, 3, 3))
    handle.remove()
    model(x).sum().backward()
    yield log, x.grad
