"""Module's protocol: members, conversions, state dicts and copies."""

import copy
import pickle
from collections import OrderedDict

import pytest
from oracle import assert_matches
from scenarios import raised, sample, scenario, with_fixed_weights

import rushlight
from rushlight import _C


def network(fw):
    """Has a shared layer, a tied weight, empty slots and a transient buffer."""
    nn = fw.nn
    root, shared = nn.Module(), nn.Linear(2, 2)
    root.body = nn.Sequential(nn.Conv2d(2, 3, 2), nn.BatchNorm2d(3), shared)
    root.again = shared
    root.head = nn.Linear(2, 2, bias=False)
    root.head.weight = shared.weight
    root.scale = nn.Parameter(fw.ones(2))
    root.register_buffer("count", fw.tensor([1, 2]))
    root.register_buffer("cache", fw.ones(1), persistent=False)
    root.register_buffer("no_buffer", None)
    root.add_module("no_child", None)
    return with_fixed_weights(fw, root)


def tables(module):
    return [list(table) for table in (module._parameters, module._buffers, module._modules, module.state_dict())]


@scenario
def test_assignment_moves_a_name_between_the_tables(fw):
    nn = fw.nn
    module = nn.Module()
    module.first, module.second = nn.Parameter(fw.ones(1)), nn.Parameter(fw.ones(1))
    for value in (nn.Buffer(fw.ones(1), persistent=False), fw.zeros(2), None, nn.Buffer(fw.ones(3)), nn.ReLU(), None):
        module.x = value
        yield tables(module), "x" in vars(module), module.x is value
    module.y = 1
    module.x = module.y = module.first = nn.Parameter(fw.zeros(1))
    module.second = None
    module.plain = fw.ones(1)
    yield tables(module), [name in dir(module) for name in ("x", "second", "plain", "forward")]
    del module.x, module.plain
    yield tables(module), hasattr(module, "x"), raised(delattr, module, "x")


@scenario
def test_bad_members_are_refused(fw):
    nn, module = fw.nn, network(fw)
    for name in ("scale", "body", "count"):
        yield raised(setattr, module, name, 1.5)
    yield raised(setattr, module, "scale", fw.ones(2)), raised(setattr, module, "scale", nn.ReLU())
    for register in (module.register_parameter, module.register_buffer, module.add_module):
        yield [raised(register, name, None) for name in (1, "", "a.b", "training", "forward")]
        yield raised(register, "new", "text")
    yield raised(module.register_buffer, "scale", fw.ones(1)), raised(module, 1), raised(module.train, "no")
    yield raised(nn.Module, 1), raised(nn.Module, a=1), raised(getattr, module, "absent")
    unborn = nn.Module.__new__(nn.Module)
    yield raised(setattr, unborn, "w", nn.Parameter()), raised(setattr, unborn, "m", nn.ReLU())
    yield raised(unborn.register_buffer, "b", None), tables(module)


@scenario
def test_parameters_and_buffers_are_tensors(fw):
    nn, data = fw.nn, fw.ones(2)
    parameter = nn.Parameter(data)
    data.add_(1)
    yield parameter, parameter.is_leaf, data.requires_grad, type(parameter * 2) is fw.Tensor, nn.Parameter()
    yield nn.Parameter(parameter * 2).is_leaf, raised(nn.Parameter, fw.tensor([1]))
    buffer = nn.Buffer(data)
    yield isinstance(buffer, nn.Buffer), isinstance(data, nn.Buffer), type(buffer) is fw.Tensor, buffer.persistent


@scenario
def test_parameter_repr(fw):
    yield repr(fw.nn.Parameter(fw.ones(2))), repr(fw.nn.Parameter(fw.ones(2).double(), requires_grad=False))


@pytest.mark.parametrize("options", [{}, {"prefix": "net"}, {"recurse": False}, {"remove_duplicate": False}], ids=str)
@scenario
def test_iteration(fw, options):
    module = network(fw)
    yield list(module.named_parameters(**options)), list(module.named_buffers(**options))
    yield [name for name, _ in module.named_modules(**{k: v for k, v in options.items() if k != "recurse"})]
    yield [name for name, _ in module.named_children()], list(module.parameters(False)), list(module.buffers())
    visited = []
    module.apply(lambda child: visited.append(type(child).__name__))
    yield visited, [child.training for child in module.eval().modules()], repr(module)


@scenario
def test_paths(fw):
    module = network(fw)
    yield module.get_submodule("") is module, module.get_submodule("body.1") is module.body[1]
    yield module.get_parameter("body.0.bias"), module.get_buffer("body.1.running_var")
    for getter in (module.get_submodule, module.get_parameter, module.get_buffer):
        yield [raised(getter, path) for path in ("absent", "body.7.weight", "training", "scale.data")]
    module.set_submodule("body.1", fw.nn.ReLU(), strict=True)
    module.set_submodule("body.extra", fw.nn.Identity())
    yield repr(module), raised(module.set_submodule, "new", fw.nn.ReLU(), strict=True)
    yield raised(module.set_submodule, "", module), raised(module.set_submodule, "a", 1)
    yield raised(module.set_submodule, "scale", fw.nn.ReLU())


@pytest.mark.parametrize(
    "convert",
    [
        lambda fw, m: m.double(),
        lambda fw, m: m.half().float().cpu(),
        lambda fw, m: m.bfloat16(),
        lambda fw, m: m.to(fw.float64, True),
        lambda fw, m: m.to("cpu", fw.float16),
        lambda fw, m: m.to(fw.ones(1).double()),
        lambda fw, m: m.to(device=fw.device("cpu"), dtype=fw.float64, non_blocking=True),
        lambda fw, m: m.to(memory_format=fw.channels_last),
        lambda fw, m: m.type(fw.float64),
    ],
)
@scenario
def test_conversions_keep_identity_and_take_gradients_along(fw, convert):
    module = network(fw)
    parameters = list(module.parameters())
    sum((parameter * parameter).sum() for parameter in parameters).backward()
    grads = [parameter.grad for parameter in parameters]
    yield convert(fw, module) is module, module.state_dict(), grads
    yield [
        (a is b, a.grad is g, a.stride(), g.stride())
        for a, b, g in zip(module.parameters(), parameters, grads, strict=True)
    ]
    sum(parameter.sum() for parameter in parameters).backward()
    yield [parameter.grad for parameter in parameters]


@scenario
def test_meta_device(fw):
    layer = with_fixed_weights(fw, fw.nn.Linear(2, 3))
    old, saved = layer.weight, layer.state_dict()
    yield layer.to("meta").weight.is_meta, old, raised(layer.to, fw.int32)
    yield str(layer.to_empty(device="cpu").weight.device), layer.weight.requires_grad
    planned = fw.nn.Linear(2, 3, device="meta")
    planned.bias.requires_grad_(False)
    planned.load_state_dict(saved, assign=True)
    saved["weight"].add_(1)
    yield [(p, p.requires_grad, isinstance(p, fw.nn.Parameter)) for p in planned.parameters()]


@scenario
def test_zero_grad_and_freezing(fw):
    layer = with_fixed_weights(fw, fw.nn.Linear(2, 2))
    (layer(sample(fw, 3, 2)) ** 2).sum().backward(create_graph=True)
    layer.zero_grad(set_to_none=False)
    yield layer.weight.grad, layer.weight.grad.requires_grad
    layer.zero_grad()
    yield layer.weight.grad, [p.requires_grad for p in layer.requires_grad_(False).parameters()]


@scenario
def test_state_dict(fw):
    module = network(fw)
    saved = module.state_dict(prefix="net.")
    yield saved, saved._metadata, type(saved) is OrderedDict, saved["net.scale"].requires_grad
    saved["net.scale"].zero_()
    yield module.scale, module.state_dict(keep_vars=True)["scale"] is module.scale
    yield module.head.state_dict(destination={"kept": 1})


@scenario
def test_load_state_dict(fw):
    module = network(fw)
    saved = {key: value.double() + 1 for key, value in module.state_dict().items()}
    yield repr(module.load_state_dict(saved)), module.state_dict()
    del saved["body.0.bias"], saved["scale"], saved["body.1.num_batches_tracked"]
    saved |= {key: fw.ones(1) for key in ("cache", "body.0.other", "body.9.weight", "head.bias", "count.x", "head")}
    result = module.load_state_dict(saved, strict=False)
    yield result.missing_keys, result.unexpected_keys, repr(result)
    with pytest.raises(RuntimeError) as error:
        module.load_state_dict(saved)
    yield str(error.value), raised(module.load_state_dict, [1])
    for bad in (fw.ones(1), fw.ones(1, 2), [1.0, 2.0], fw.ones(2, device="meta")):
        yield raised(module.load_state_dict, {"scale": bad}, strict=False), module.scale


@scenario
def test_extra_state_and_state_hooks(fw):
    class Noted(fw.nn.Linear):
        _version, note = 3, "old"

        def get_extra_state(self):
            return self.note

        def set_extra_state(self, state):
            self.note = state

    log, layer = [], with_fixed_weights(fw, Noted(1, 1))
    module = fw.nn.Sequential(layer)
    layer.register_state_dict_pre_hook(lambda m, *rest: log.append((m is layer, rest)))
    layer.register_state_dict_post_hook(lambda m, saved, prefix, meta: saved.update({"0.b": saved.pop("0.bias")}))
    saved = module.state_dict()
    yield saved, raised(module.load_state_dict, saved)

    def rename(m, entries, prefix, meta, *rest):
        log.append((m is layer, prefix, meta))
        entries[prefix + "bias"] = entries.pop(prefix + "b")

    layer.register_load_state_dict_pre_hook(rename)
    module.register_load_state_dict_post_hook(lambda m, keys: keys.unexpected_keys.clear())
    saved.update({"0._extra_state": "new", "stray": 1})
    yield module.load_state_dict(saved), layer.note, log, list(saved)
    module.register_state_dict_post_hook(lambda *args: {})
    yield raised(module.state_dict)


def mark_loaded(module, *args):
    module.was_loaded = True


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda module: pickle.loads(pickle.dumps(module))])
@scenario
def test_copies_are_independent_and_keep_ties(fw, duplicate):
    module = network(fw).eval()
    module.scale.requires_grad_(False)
    module.register_load_state_dict_pre_hook(mark_loaded)
    twin = duplicate(module)
    yield twin.state_dict(), twin.training, twin.head.weight is twin.again.weight, twin.again is twin.body[2]
    yield [(type(p) is fw.nn.Parameter, p.requires_grad) for p in twin.parameters()]
    twin.load_state_dict({key: value * 0 for key, value in module.state_dict().items()})
    yield module.state_dict(), hasattr(twin, "was_loaded"), hasattr(module, "was_loaded")


def test_convolution_weights_stay_channels_last_in_memory():
    before = _C._layout_conversions()
    layer = rushlight.nn.Conv2d(4, 6, 3)
    for name in ("kaiming_normal_", "xavier_uniform_", "trunc_normal_", "orthogonal_", "dirac_", "ones_"):
        getattr(rushlight.nn.init, name)(layer.weight)
    saved = {"weight": sample(rushlight, 6, 4, 3, 3), "bias": sample(rushlight, 6)}
    layer.load_state_dict(saved)
    twin = copy.deepcopy(layer.double().cpu()).float()
    assert _C._has_hidden_layout(layer.weight)
    assert _C._has_hidden_layout(twin.weight)
    assert _C._layout_conversions() == before
    assert twin.weight.is_contiguous()
    assert_matches(twin.weight.tolist(), saved["weight"].tolist())


def test_init_reaches_a_mix_in_on_request():
    class Counted:
        def __init__(self, start):
            self.start = start

    class Both(rushlight.nn.Module, Counted):
        call_super_init = True

    assert Both(3).start == 3


@scenario
def test_parameters_go_to_a_vector_and_back(fw):
    model = with_fixed_weights(fw, fw.nn.Sequential(fw.nn.Conv2d(2, 3, 2), fw.nn.Flatten(), fw.nn.Linear(12, 2)))
    vector = fw.nn.utils.parameters_to_vector(model.parameters())
    yield vector
    fw.nn.utils.vector_to_parameters(vector.detach().flip(0), model.parameters())
    yield model(sample(fw, 1, 2, 3, 3))


@scenario
def test_a_script_that_looks_for_a_gpu_finds_none(fw):
    yield fw.cuda.is_available(), fw.backends.mps.is_available(), fw.backends.cudnn.is_available()
