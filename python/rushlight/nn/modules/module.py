"""The base class of layers and models."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

from rushlight import _C
from rushlight._C import Tensor
from rushlight.nn.modules import _conversion, _hooks, _members, _state, _text
from rushlight.nn.modules._hooks import Hook, Hooks, Marks, add_hook
from rushlight.nn.modules._hooks import backward as _global_backward_hooks
from rushlight.nn.modules._hooks import backward_pre as _global_backward_pre_hooks
from rushlight.nn.modules._hooks import forward as _global_forward_hooks
from rushlight.nn.modules._hooks import forward_pre as _global_forward_pre_hooks
from rushlight.nn.modules._state import IncompatibleKeys as _IncompatibleKeys
from rushlight.nn.parameter import Buffer, Parameter, _clear_gradients, is_lazy
from rushlight.utils.hooks import RemovableHandle

# transformers reads this.
_EXTRA_STATE_KEY_SUFFIX = _state.EXTRA_STATE

__all__ = [
    "Module",
    "register_module_buffer_registration_hook",
    "register_module_forward_hook",
    "register_module_forward_pre_hook",
    "register_module_full_backward_hook",
    "register_module_full_backward_pre_hook",
    "register_module_module_registration_hook",
    "register_module_parameter_registration_hook",
]


def _fresh_attributes() -> dict[str, Any]:
    return {
        "training": True,
        "_parameters": {},
        "_buffers": {},
        "_modules": {},
        "_non_persistent_buffers_set": set(),
        "_forward_pre_hooks": OrderedDict(),
        "_forward_pre_hooks_with_kwargs": OrderedDict(),
        "_forward_hooks": OrderedDict(),
        "_forward_hooks_with_kwargs": OrderedDict(),
        "_forward_hooks_always_called": OrderedDict(),
        "_backward_pre_hooks": OrderedDict(),
        "_backward_hooks": OrderedDict(),
        "_state_dict_pre_hooks": OrderedDict(),
        "_state_dict_hooks": OrderedDict(),
        "_load_state_dict_pre_hooks": OrderedDict(),
        "_load_state_dict_post_hooks": OrderedDict(),
    }


class Module:
    """A piece of a network. Subclass it, assign its parameters and submodules in `__init__`, and define `forward`."""

    #: Whether `__init__` goes on to the next class in the resolution order, for use with mix-ins.
    call_super_init = False
    #: Saved with a state dict, so that `_load_from_state_dict` can recognise an older format.
    _version = 1
    #: What `compile` leaves.
    _compiled_plans: Any = None

    training: bool
    _parameters: dict[str, Parameter | None]
    _buffers: dict[str, Tensor | None]
    _modules: dict[str, Module | None]
    _non_persistent_buffers_set: set[str]
    _forward_pre_hooks: Hooks
    _forward_pre_hooks_with_kwargs: Marks
    _forward_hooks: Hooks
    _forward_hooks_with_kwargs: Marks
    _forward_hooks_always_called: Marks
    _backward_pre_hooks: Hooks
    _backward_hooks: Hooks
    _state_dict_pre_hooks: Hooks
    _state_dict_hooks: Hooks
    _load_state_dict_pre_hooks: Hooks
    _load_state_dict_post_hooks: Hooks

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.__dict__.update(_fresh_attributes())
        if self.call_super_init:
            super().__init__(*args, **kwargs)
        elif args or kwargs:
            raise TypeError(f"{type(self).__name__}.__init__() takes no arguments, but got {[*args, *kwargs]}")

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(_fresh_attributes() | state)
        _members.mark_weights(self)

    # Calling

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """The computation. Call the module itself rather than this, or its hooks are skipped."""
        raise NotImplementedError(f"{type(self).__name__} cannot be called, because it does not define forward")

    def compile(self, **settings: Any) -> None:
        """Compiles this module in place, so its state dict keeps its keys. `rushlight.compile` has the settings."""
        from rushlight import compiler

        wrapper = compiler.compile(self, **settings)
        self.__dict__["_compiled_plans"] = None if wrapper is self else wrapper._compiled_plans

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._compiled_plans is not None:
            return self._compiled_plans.call(_hooks.HookedCall(self, args, kwargs).run, (), {})
        if (
            self._forward_pre_hooks
            or self._forward_hooks
            or self._backward_pre_hooks
            or self._backward_hooks
            or _global_forward_pre_hooks
            or _global_forward_hooks
            or _global_backward_pre_hooks
            or _global_backward_hooks
        ):
            return _hooks.HookedCall(self, args, kwargs).run()
        return self.forward(*args, **kwargs)

    def register_forward_pre_hook(
        self, hook: Hook, *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Runs `hook(module, args)` before `forward`. It may return new arguments.

        With `with_kwargs` it is `hook(module, args, kwargs)`, and may return both as a pair.
        """
        return add_hook(
            self._forward_pre_hooks, hook, (self._forward_pre_hooks_with_kwargs, with_kwargs), prepend=prepend
        )

    def register_forward_hook(
        self, hook: Hook, *, prepend: bool = False, with_kwargs: bool = False, always_call: bool = False
    ) -> RemovableHandle:
        """Runs `hook(module, args, output)` after `forward`. It may return a new output.

        `with_kwargs` puts `kwargs` after `args`. With `always_call` the hook runs even if the call raises.
        """
        marks = (self._forward_hooks_with_kwargs, with_kwargs), (self._forward_hooks_always_called, always_call)
        return add_hook(self._forward_hooks, hook, *marks, prepend=prepend)

    def register_full_backward_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Runs `hook(module, grad_output)` when the outputs' gradients are known. It may return new ones."""
        return add_hook(self._backward_pre_hooks, hook, prepend=prepend)

    def register_full_backward_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Runs `hook(module, grad_input, grad_output)` when the positional inputs' gradients are known.

        It may return a new `grad_input`.
        """
        return add_hook(self._backward_hooks, hook, prepend=prepend)

    def register_backward_hook(self, hook: Hook) -> RemovableHandle:
        """Runs `hook(module, grad_input, grad_output)` for the last operator of `forward` alone.

        So `grad_input` depends on how the layer is split into operators. Prefer `register_full_backward_hook`.
        """
        return self.register_forward_hook(_hooks.HookOnLastOperator(hook))

    # Members

    def __getattr__(self, name: str) -> Any:
        # Nothing is cached among the ordinary attributes, because libraries write to these tables directly.
        own = self.__dict__
        if name in own.get("_parameters", ()):
            return own["_parameters"][name]
        if name in own.get("_modules", ()):
            return own["_modules"][name]
        if name in own.get("_buffers", ()):
            return own["_buffers"][name]
        raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'")

    def __setattr__(self, name: str, value: Any) -> None:
        table = _members.table_holding(self, name)
        if isinstance(value, Parameter):
            _members.vacate(self, name, "_parameters")
            self.register_parameter(name, value)
        elif table == "_parameters":
            self.register_parameter(name, value)
        elif isinstance(value, Module) or table == "_modules":
            _members.check_kind(value, Module, "child module", name)
            _members.vacate(self, name, "_modules")
            _members.enter(self, "_modules", name, value, _hooks.module_registration)
        elif isinstance(value, Buffer):
            _members.vacate(self, name, "_buffers")
            self.register_buffer(name, value, value.persistent)
        elif table == "_buffers":
            self.register_buffer(name, value, name not in self._non_persistent_buffers_set)
        else:
            super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        table = _members.table_holding(self, name)
        if table is None:
            super().__delattr__(name)
        else:
            del self.__dict__[table][name]
            self._non_persistent_buffers_set.discard(name)

    def __dir__(self) -> list[str]:
        names = {*super().__dir__(), *self._parameters, *self._buffers, *self._modules}
        return sorted(name for name in names if not name[:1].isdigit())

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Adds a parameter. None reserves the name, and stays out of iteration and state dicts."""
        _members.check_name(self, "_parameters", name)
        _members.check_kind(param, Parameter, "parameter", name)
        if param is None:
            self._parameters[name] = None
        elif not param.is_leaf:
            raise ValueError(f"cannot assign a non-leaf tensor as parameter '{name}': compute it in forward() instead")
        else:
            _members.enter(self, "_parameters", name, param, _hooks.parameter_registration)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Adds a tensor that moves with the module but is not trained. It is in state dicts if `persistent`."""
        _members.check_name(self, "_buffers", name)
        _members.check_kind(tensor, Tensor, "buffer", name)
        _members.enter(self, "_buffers", name, tensor, _hooks.buffer_registration)
        transient = self._non_persistent_buffers_set
        (transient.discard if persistent else transient.add)(name)

    def add_module(self, name: str, module: Module | None) -> None:
        """Adds a child."""
        _members.check_kind(module, Module, "child module", name)
        _members.check_name(self, "_modules", name)
        _members.enter(self, "_modules", name, module, _hooks.module_registration)

    def register_module(self, name: str, module: Module | None) -> None:
        """The same as `add_module`."""
        self.add_module(name, module)

    def get_submodule(self, target: str) -> Module:
        """The module at a dotted path such as "layer1.0.conv1". The empty path is this one."""
        module = self
        for name in target.split(".") if target else ():
            module = _members.member(module, name, Module)
        return module

    def set_submodule(self, target: str, module: Module, strict: bool = False) -> None:
        """Puts `module` at a dotted path whose parent exists. With `strict` it must replace one."""
        if not target or not isinstance(module, Module):
            raise ValueError(f"expected a path and a Module, but got {target!r} and {type(module).__name__}")
        path, _, name = target.rpartition(".")
        parent = self.get_submodule(path)
        if strict or hasattr(parent, name):
            _members.member(parent, name, Module)
        setattr(parent, name, module)

    def get_parameter(self, target: str) -> Parameter:
        """The parameter at a dotted path."""
        path, _, name = target.rpartition(".")
        parameter: Parameter = _members.member(self.get_submodule(path), name, Parameter)
        return parameter

    def get_buffer(self, target: str) -> Tensor:
        """The buffer at a dotted path."""
        path, _, name = target.rpartition(".")
        owner = self.get_submodule(path)
        if name not in owner._buffers:
            raise AttributeError(f"{owner._get_name()} has no buffer '{name}'")
        buffer: Tensor = getattr(owner, name)
        return buffer

    # Walking the tree

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """The direct submodules with their names, each once."""
        seen = set()
        for name, child in self._modules.items():
            if child is not None and child not in seen:
                seen.add(child)
                yield name, child

    def named_modules(
        self, memo: set[Module] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """This module and all below it with their paths, parents first. Those in `memo` are passed over."""
        memo = set() if memo is None else memo
        if self in memo:
            return
        if remove_duplicate:
            memo.add(self)
        yield prefix, self
        for name, child in self._modules.items():
            if child is not None:
                yield from child.named_modules(memo, _members.dotted(prefix, name), remove_duplicate)

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """The parameters with their paths."""
        return _members.named_tensors(self, "_parameters", prefix, recurse, remove_duplicate)

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """The buffers with their paths."""
        return _members.named_tensors(self, "_buffers", prefix, recurse, remove_duplicate)

    def children(self) -> Iterator[Module]:
        """The direct submodules, each once."""
        return (child for _, child in self.named_children())

    def modules(self, remove_duplicate: bool = True) -> Iterator[Module]:
        """This module and all below it, parents first."""
        return (module for _, module in self.named_modules(remove_duplicate=remove_duplicate))

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """The parameters, each once."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """The buffers, each once."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Calls `fn` on every module below this one, children first, and then on this one."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def train(self, mode: bool = True) -> Self:
        """Sets `training` on the whole tree. Dropout and batch norm go by it."""
        if not isinstance(mode, bool):
            raise ValueError(f"the training mode must be a bool, but got {mode!r}")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """The same as `train(False)`."""
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freezes or unfreezes every parameter."""
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drops every parameter's gradient, or fills it with zeros."""
        _clear_gradients(self.parameters(), set_to_none)

    # Conversions

    def _apply(self, fn: _conversion.Conversion, recurse: bool = True) -> Self:
        for child in self.children() if recurse else ():
            child._apply(fn)
        _conversion.convert_own_tensors(self, fn)
        return self

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Converts the parameters, their gradients and the buffers in place, with the arguments of `Tensor.to`.

        A dtype applies to floating-point tensors only, and a memory format to those with 4 or 5 dimensions.
        """
        return self._apply(_conversion.conversion_for(*args, **kwargs))

    def to_empty(self, *, device: _C.device | str | int | None, recurse: bool = True) -> Self:
        """Gives every tensor uninitialised memory on `device`."""
        return self._apply(lambda tensor: _C.ops.empty_like(tensor, device=device), recurse=recurse)

    def type(self, dst_type: _C.dtype | str) -> Self:
        """Converts every tensor, integers included."""
        return self._apply(lambda tensor: tensor.type(dst_type))

    def share_memory(self) -> Self:
        """Moves every tensor, gradients included, to memory that other processes can share."""
        from rushlight.multiprocessing import reductions

        tensors = [*self.parameters(), *self.buffers()]
        if any(map(is_lazy, tensors)):
            raise RuntimeError("share_memory: a lazy module has no memory to share until its first forward pass")
        grads = [parameter.grad for parameter in self.parameters()]
        reductions._share([*tensors, *(grad for grad in grads if grad is not None and not grad.is_sparse)])
        return self

    def cpu(self) -> Self:
        """Moves every tensor to the CPU."""
        return self._apply(_conversion.conversion_for("cpu"))

    def cuda(self, device: _C.device | str | int | None = None) -> Self:
        """Moves every tensor to a GPU."""
        return self._apply(lambda tensor: tensor.cuda(device))

    def float(self) -> Self:
        """Converts the floating-point tensors to float32."""
        return self._apply(_conversion.of_floats(_C.float32))

    def double(self) -> Self:
        """Converts the floating-point tensors to float64."""
        return self._apply(_conversion.of_floats(_C.float64))

    def half(self) -> Self:
        """Converts the floating-point tensors to float16."""
        return self._apply(_conversion.of_floats(_C.float16))

    def bfloat16(self) -> Self:
        """Converts the floating-point tensors to bfloat16."""
        return self._apply(_conversion.of_floats(_C.bfloat16))

    # State dicts

    def state_dict(self, destination: Any = None, prefix: str = "", keep_vars: bool = False) -> dict[str, Any]:
        """The parameters and persistent buffers by path. They share the module's memory.

        They are detached unless `keep_vars`.
        """
        saved: dict[str, Any] = _state.save_tree(self, destination, prefix, keep_vars)
        return saved

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> _IncompatibleKeys:
        """Copies a state dict's values into the module, or with `assign` adopts its tensors.

        Returns the missing and the unexpected keys. If `strict`, any of either is an error.
        """
        return _state.load_tree(self, state_dict, strict, assign)

    def get_extra_state(self) -> Any:
        """Override this and `set_extra_state` to keep any picklable object in state dicts."""
        raise RuntimeError(f"{self._get_name()} does not define get_extra_state")

    def set_extra_state(self, state: Any) -> None:
        """Override this to take back what `get_extra_state` returned."""
        raise RuntimeError(f"{self._get_name()} does not define set_extra_state")

    def _overrides(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(Module, method)

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        _state.save_own(self, destination, prefix, keep_vars)

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        for hook in list(self._load_state_dict_pre_hooks.values()):
            hook(state_dict, prefix, local_metadata, strict, missing_keys, unexpected_keys, error_msgs)
        keys = _state.load_own(self, state_dict, prefix, local_metadata.get(_state.ASSIGNS, False), error_msgs)
        if strict:
            missing_keys += keys.missing_keys
            unexpected_keys += keys.unexpected_keys

    def register_state_dict_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Runs `hook(module, prefix, keep_vars)` before this module is saved."""
        return add_hook(self._state_dict_pre_hooks, hook)

    def register_state_dict_post_hook(self, hook: Hook) -> RemovableHandle:
        """Runs `hook(module, state_dict, prefix, local_metadata)` after this module and its children are saved."""
        return add_hook(self._state_dict_hooks, _state.InPlaceHook(hook))

    def _register_state_dict_hook(self, hook: Hook) -> RemovableHandle:
        return add_hook(self._state_dict_hooks, hook)

    def register_load_state_dict_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Runs `hook` before this module is loaded, with the module and the arguments of `_load_from_state_dict`."""
        return self._register_load_state_dict_pre_hook(hook, with_module=True)

    def _register_load_state_dict_pre_hook(self, hook: Hook, with_module: bool = False) -> RemovableHandle:
        return add_hook(self._load_state_dict_pre_hooks, _hooks.HookWithModule(hook, self) if with_module else hook)

    def register_load_state_dict_post_hook(self, hook: Hook) -> RemovableHandle:
        """Runs `hook(module, incompatible_keys)` once this module and its children are loaded. It may edit the keys."""
        return add_hook(self._load_state_dict_post_hooks, hook)

    # Printing

    def _get_name(self) -> str:
        return type(self).__name__

    def extra_repr(self) -> str:
        """Override this to show the module's own settings in its repr."""
        return ""

    def __repr__(self) -> str:
        children = ((name, repr(child)) for name, child in self._modules.items())
        return _text.outline(self._get_name(), self.extra_repr(), children)


def register_module_forward_pre_hook(hook: Hook) -> RemovableHandle:
    """`Module.register_forward_pre_hook` for every module."""
    return add_hook(_global_forward_pre_hooks, hook)


def register_module_forward_hook(
    hook: Hook, *, with_kwargs: bool = False, always_call: bool = False
) -> RemovableHandle:
    """`Module.register_forward_hook` for every module."""
    marks = (_hooks.forward_with_kwargs, with_kwargs), (_hooks.forward_always_called, always_call)
    return add_hook(_global_forward_hooks, hook, *marks)


def register_module_full_backward_pre_hook(hook: Hook) -> RemovableHandle:
    """`Module.register_full_backward_pre_hook` for every module."""
    return add_hook(_global_backward_pre_hooks, hook)


def register_module_full_backward_hook(hook: Hook) -> RemovableHandle:
    """`Module.register_full_backward_hook` for every module."""
    return add_hook(_global_backward_hooks, hook)


def register_module_parameter_registration_hook(hook: Hook) -> RemovableHandle:
    """Runs `hook(module, name, parameter)` when any module gains a parameter. It may return a substitute."""
    return add_hook(_hooks.parameter_registration, hook)


def register_module_buffer_registration_hook(hook: Hook) -> RemovableHandle:
    """Runs `hook(module, name, buffer)` when any module gains a buffer. It may return a substitute."""
    return add_hook(_hooks.buffer_registration, hook)


def register_module_module_registration_hook(hook: Hook) -> RemovableHandle:
    """Runs `hook(module, name, child)` when any module gains a child. It may return a substitute."""
    return add_hook(_hooks.module_registration, hook)
