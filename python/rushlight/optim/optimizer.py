"""The base class of optimizers."""

from __future__ import annotations

import copy
import functools
import warnings
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from rushlight import _C, _spans
from rushlight._C import Tensor
from rushlight.nn.modules._hooks import Hook, Hooks, add_hook
from rushlight.nn.parameter import _clear_gradients
from rushlight.utils.hooks import RemovableHandle

__all__ = ["Optimizer", "ParamsT", "register_optimizer_step_post_hook", "register_optimizer_step_pre_hook", "required"]

ParamsT = Iterable[Tensor] | Iterable[tuple[str, Tensor]] | Iterable[dict[str, Any]]


class _Required:
    def __repr__(self) -> str:
        return "<required parameter>"


#: As a default, makes each parameter group give the option itself.
required = _Required()

_global_pre_hooks: Hooks = OrderedDict()
_global_post_hooks: Hooks = OrderedDict()
# The ids of the optimizers whose step hooks are under way, so that `super().step()` does not run them again.
_stepping: set[int] = set()


def _with_step_hooks(step: Hook) -> Hook:
    @functools.wraps(step)
    def hooked(*args: Any, **kwargs: Any) -> Any:
        optimizer = args[0]
        if _C._is_profiling():
            from rushlight.profiler import _models

            if id(optimizer) not in _models.stepping:
                return _models.profiled_step(hooked, *args, **kwargs)
        own = optimizer.__dict__
        own_before, own_after = own.get("_optimizer_step_pre_hooks"), own.get("_optimizer_step_post_hooks")
        if not (own_before or own_after or _global_pre_hooks or _global_post_hooks) or id(optimizer) in _stepping:
            return step(*args, **kwargs)
        before = [*_global_pre_hooks.values(), *optimizer._hooks("step_pre").values()]
        after = [*optimizer._hooks("step_post").values(), *_global_post_hooks.values()]
        _stepping.add(id(optimizer))
        try:
            for hook in before:
                both = hook(optimizer, args, kwargs)
                if isinstance(both, tuple) and len(both) == 2:
                    args, kwargs = both
                elif both is not None:
                    raise RuntimeError(f"a step pre-hook must return None or (args, kwargs), but got {both!r}")
            result = step(*args, **kwargs)
            for hook in after:
                hook(optimizer, args, kwargs)
            return result
        finally:
            _stepping.remove(id(optimizer))

    hooked.__dict__["hooked"] = True
    return hooked


def _state_for(param: Tensor, value: Any, key: object = None) -> Any:
    """A copy of saved state, on the parameter's device and with its dtype and layout."""
    if isinstance(value, dict):
        return {name: _state_for(param, item, name) for name, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_state_for(param, item) for item in value)
    if not isinstance(value, Tensor):
        return copy.deepcopy(value)
    if key in ("step", "mu_product", "eta", "mu"):
        return value.detach().clone()
    dtype = param.dtype if value.is_floating_point() and param.is_floating_point() else value.dtype
    if value.shape == param.shape:
        return _C.ops.empty_like(param, dtype=dtype).copy_(value.detach())
    return value.detach().to(param.device, dtype, copy=True)


class Optimizer:
    """Updates parameters from their gradients. A subclass gives the options' `defaults` and defines `step`.

    `params` holds tensors, (name, tensor) pairs, or dicts that each have "params" and any options for those.
    """

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if not hasattr(cls.step, "hooked") and cls.step is not Optimizer.step:
            cls.step = _with_step_hooks(cls.step)  # type: ignore[method-assign]

    def __init__(self, params: ParamsT, defaults: dict[str, Any]) -> None:
        if isinstance(params, Tensor):
            raise TypeError("params must be an iterable of Tensors or of dicts, but got a single Tensor")
        self.defaults = defaults
        self.state: defaultdict[Tensor, Any] = defaultdict(dict)
        self.param_groups: list[dict[str, Any]] = []
        entries: list[Any] = list(params)
        if not entries:
            raise ValueError("optimizer got an empty parameter list")
        for group in entries if isinstance(entries[0], dict) else [{"params": entries}]:
            self.add_param_group(group)

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("defaults", "state", "param_groups")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """`load_state_dict` also ends here, so a subclass can bring older state up to date in one place."""
        self.__dict__.update(state)

    def __repr__(self) -> str:
        sections = [
            f"\nParameter Group {number}\n"
            + "".join(f"    {key}: {group[key]}\n" for key in sorted(group.keys() - {"params"}))
            for number, group in enumerate(self.param_groups)
        ]
        return f"{type(self).__name__} ({''.join(sections)})"

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Updates the parameters once. A `closure` first computes their gradients; its result is returned."""
        raise NotImplementedError(f"{type(self).__name__} does not define step")

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drops every parameter's gradient, or fills it with zeros."""
        if not _C._is_profiling():
            return self._zero_grad(set_to_none)
        with _spans.Span(_spans.OPTIMIZER, f"Optimizer.zero_grad#{type(self).__name__}.zero_grad"):
            return self._zero_grad(set_to_none)

    def _zero_grad(self, set_to_none: bool) -> None:
        for group in self.param_groups:
            _clear_gradients(group["params"], set_to_none)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Adds parameters with options of their own. The dict is kept, and gains the defaults that it lacks."""
        if not isinstance(param_group, dict):
            raise TypeError(f"a parameter group must be a dict, but got {type(param_group).__name__}")
        given = param_group["params"]
        if isinstance(given, set):
            raise TypeError("parameters need an order that is the same in every run, which a set lacks: use a list")
        entries = [given] if isinstance(given, Tensor) else list(given)
        names = [entry[0] for entry in entries if isinstance(entry, tuple)]
        params = [entry[1] if isinstance(entry, tuple) else entry for entry in entries]
        is_named = bool(names) or "param_names" in param_group
        if 0 < len(names) < len(params) or any(("param_names" in group) != is_named for group in self.param_groups):
            raise ValueError("either all of an optimizer's parameters have names, or none has")
        self._check_new_parameters(params)
        for option, default in self.defaults.items():
            if default is required and option not in param_group:
                raise ValueError(f"a parameter group does not give the required option {option}")
        param_group["params"] = params
        if names:
            param_group["param_names"] = names
        for option, default in self.defaults.items():
            param_group.setdefault(option, default)
        self.param_groups.append(param_group)

    def _check_new_parameters(self, params: list[Any]) -> None:
        for param in params:
            if not isinstance(param, Tensor):
                raise TypeError(f"an optimizer can only optimize Tensors, but got {type(param).__name__}")
            if not (param.is_leaf or param.retains_grad or self.defaults.get("differentiable")):
                raise ValueError(f"can't optimize a non-leaf Tensor (of shape {list(param.shape)})")
        distinct = set(params)
        if any(not distinct.isdisjoint(group["params"]) for group in self.param_groups):
            raise ValueError("a parameter cannot be in more than one parameter group")
        if len(distinct) < len(params):
            warnings.warn("a parameter group has duplicate parameters, which each step updates twice", stacklevel=4)

    def state_dict(self) -> dict[str, Any]:
        """The options and the state, with parameters replaced by their numbers. The state is shared, not copied."""
        for hook in list(self._hooks("state_dict_pre").values()):
            hook(self)
        numbers: dict[Tensor, int] = {}
        for number, param in enumerate(param for group in self.param_groups for param in group["params"]):
            numbers.setdefault(param, number)
        saved = {
            "state": {numbers[key] if isinstance(key, Tensor) else key: value for key, value in self.state.items()},
            "param_groups": [
                {key: value for key, value in group.items() if key != "params"}
                | {"params": [numbers[param] for param in group["params"]]}
                for group in self.param_groups
            ],
        }
        return self._passed_through("state_dict_post", saved)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Takes copies of the options and the state in a `state_dict`. Parameters are matched by their order."""
        state_dict = self._passed_through("load_state_dict_pre", dict(state_dict))
        groups = copy.deepcopy(state_dict["param_groups"])
        saved_sizes, sizes = ([len(group["params"]) for group in side] for side in (groups, self.param_groups))
        if saved_sizes != sizes:
            raise ValueError(f"the state dict has parameter groups of sizes {saved_sizes}, but the optimizer {sizes}")
        params: dict[Any, Tensor] = {}
        for saved, own in zip(groups, self.param_groups, strict=True):
            params.update(zip(saved["params"], own["params"], strict=True))
            saved["params"] = own["params"]
            if "param_names" in own:
                saved.setdefault("param_names", own["param_names"])
        state: defaultdict[Any, Any] = defaultdict(dict)
        for key, value in state_dict["state"].items():
            state[params.get(key, key)] = _state_for(params[key], value) if key in params else value
        self.__setstate__({"state": state, "param_groups": groups})
        for hook in list(self._hooks("load_state_dict_post").values()):
            hook(self)

    def _hooks(self, kind: str) -> Hooks:
        # Made on first use, because unpickling and some subclasses bypass `__init__`.
        hooks: Hooks = self.__dict__.setdefault(f"_optimizer_{kind}_hooks", OrderedDict())
        return hooks

    def _passed_through(self, kind: str, state_dict: dict[str, Any]) -> dict[str, Any]:
        for hook in list(self._hooks(kind).values()):
            substitute = hook(self, state_dict)
            if substitute is not None:
                state_dict = substitute
        return state_dict

    def register_step_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Runs `hook(optimizer, args, kwargs)` before each step. It may return new `(args, kwargs)`."""
        return add_hook(self._hooks("step_pre"), hook)

    def register_step_post_hook(self, hook: Hook) -> RemovableHandle:
        """Runs `hook(optimizer, args, kwargs)` after each step."""
        return add_hook(self._hooks("step_post"), hook)

    def register_state_dict_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Runs `hook(optimizer)` before `state_dict`."""
        return add_hook(self._hooks("state_dict_pre"), hook, prepend=prepend)

    def register_state_dict_post_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Runs `hook(optimizer, state_dict)` after `state_dict`. It may return another."""
        return add_hook(self._hooks("state_dict_post"), hook, prepend=prepend)

    def register_load_state_dict_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Runs `hook(optimizer, state_dict)` on a shallow copy before `load_state_dict`. It may return another."""
        return add_hook(self._hooks("load_state_dict_pre"), hook, prepend=prepend)

    def register_load_state_dict_post_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Runs `hook(optimizer)` after `load_state_dict`."""
        return add_hook(self._hooks("load_state_dict_post"), hook, prepend=prepend)


def register_optimizer_step_pre_hook(hook: Hook) -> RemovableHandle:
    """`Optimizer.register_step_pre_hook` for every optimizer."""
    return add_hook(_global_pre_hooks, hook)


def register_optimizer_step_post_hook(hook: Hook) -> RemovableHandle:
    """`Optimizer.register_step_post_hook` for every optimizer."""
    return add_hook(_global_post_hooks, hook)
