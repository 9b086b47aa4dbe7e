"""The entries of PyTorch's `op_db`, and how to reach each in either framework by its public name."""

import types
import warnings

import torch

import rushlight

with warnings.catch_warnings(action="ignore"):
    from torch.testing._internal.common_methods_invocations import op_db

_SEEDING_WRAPPER = "wrapper_set_seed"


def find(framework, path):
    """What a dotted path below the package names, or None."""
    found = framework
    for part in path.split("."):
        found = getattr(found, part, None)
    return found


def public_path(entry):
    """Where PyTorch's users find the operator: as a function, a member of Tensor or an in-place method. Or None."""
    if any(part.startswith("_") and not part.endswith("__") for part in entry.name.split(".")):
        return None
    if callable(find(torch, entry.name)):
        return entry.name
    return next((path for path in (f"Tensor.{entry.name}", f"Tensor.{entry.name}_") if find(torch, path)), None)


def is_offered(entry):
    return find(rushlight, public_path(entry)) is not None


def is_adapter(entry):
    """Whether the entry calls the operator through a function of its own, to reorder arguments for instance."""
    return isinstance(entry.op, types.FunctionType) and entry.op.__module__.startswith("torch.testing")


def may_draw(entry):
    """Whether some samples may draw random numbers."""
    return is_adapter(entry) and _SEEDING_WRAPPER in entry.op.__code__.co_names


def is_repeatable(entry):
    return not (may_draw(entry) or entry.has_nondeterministic_output)


def rebind(function, framework):
    """A function of the suite's, made to call `framework` wherever it names `torch`, and to leave the seed alone."""
    names = {name: function.__globals__[name] for name in function.__code__.co_names if name in function.__globals__}
    names |= {"torch": framework, _SEEDING_WRAPPER: lambda op, *args, **kwargs: op(*args, **kwargs)}
    return types.FunctionType(function.__code__, names, closure=function.__closure__, argdefs=function.__defaults__)


def operator(entry, framework):
    return rebind(entry.op, framework) if is_adapter(entry) else find(framework, public_path(entry))


def other_paths(entry):
    """The paths that take the same samples in both frameworks: the method, the in-place method and the aliases."""
    paths = []
    for name, method, in_place in [
        (entry.name, entry.method_variant, entry.inplace_variant),
        *((alias.name, alias.method_variant, alias.inplace_variant) for alias in entry.aliases),
    ]:
        if name != entry.name and not is_adapter(entry):
            paths.append(name)
        for path, variant in ((f"Tensor.{name}", method), (f"Tensor.{name}_", in_place)):
            if variant is not None and variant is find(torch, path):
                paths.append(path)
    return [path for path in paths if path != public_path(entry) and find(rushlight, path) is not None]


def samples(entry, dtype=torch.float32, requires_grad=False):
    torch.manual_seed(0)
    return list(entry.sample_inputs_func(entry, "cpu", dtype, requires_grad))


def reference_samples(entry, dtype):
    """The longer list that some entries have, with extreme values, large tensors and mixed dtypes."""
    torch.manual_seed(0)
    return list(entry.reference_inputs_func(entry, "cpu", dtype, False))


def error_samples(entry):
    torch.manual_seed(0)
    return [error.sample_input for error in entry.error_inputs_func(entry, "cpu")] if entry.error_inputs_func else []


PUBLIC = [entry for entry in op_db if public_path(entry) and torch.float32 in entry.supported_dtypes("cpu")]
OFFERED = [entry for entry in PUBLIC if is_offered(entry)]
