"""Tables of hooks, and a call of a module that has some."""

from __future__ import annotations

import warnings
import weakref
from collections import OrderedDict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from rushlight._C import Tensor
from rushlight.nn.modules._gradient_watch import GradientWatch
from rushlight.utils.hooks import RemovableHandle

if TYPE_CHECKING:
    from rushlight.nn.modules.module import Module

Hook = Callable[..., Any]
Hooks = OrderedDict[int, Hook]
Marks = OrderedDict[int, bool]

# These apply to every module, before its own.
forward_pre: Hooks = OrderedDict()
forward: Hooks = OrderedDict()
forward_with_kwargs: Marks = OrderedDict()
forward_always_called: Marks = OrderedDict()
backward_pre: Hooks = OrderedDict()
backward: Hooks = OrderedDict()
parameter_registration: Hooks = OrderedDict()
buffer_registration: Hooks = OrderedDict()
module_registration: Hooks = OrderedDict()


def add_hook(table: Hooks, hook: Hook, *marks: tuple[Marks, bool], prepend: bool = False) -> RemovableHandle:
    """Enters a hook in `table`, and its key in each table of marks that is paired with True."""
    if not callable(hook):
        raise TypeError(f"a hook must be callable, but got {type(hook).__name__}")
    marked = [keys for keys, applies in marks if applies]
    handle = RemovableHandle(table, extra_dict=marked)
    table[handle.id] = hook
    table.move_to_end(handle.id, last=not prepend)
    for keys in marked:
        keys[handle.id] = True
    return handle


class HookWithModule:
    """Passes a module to a hook that the module owns, without making a reference cycle."""

    def __init__(self, hook: Hook, module: Module) -> None:
        self.hook = hook
        self.module = weakref.ref(module)

    def __call__(self, *args: Any) -> Any:
        module = self.module()
        if module is None:
            raise RuntimeError("the module that this hook was registered on no longer exists")
        return self.hook(module, *args)

    def __reduce__(self) -> tuple[Any, ...]:
        return HookWithModule, (self.hook, self.module())


class HookOnLastOperator:
    """A forward hook that puts a backward hook on the node that made a module's first output."""

    def __init__(self, hook: Hook) -> None:
        self.hook = hook

    def __call__(self, module: Module, args: Any, output: Any) -> None:
        while not isinstance(output, Tensor):
            if not isinstance(output, dict | list | tuple) or not output:
                raise TypeError(f"a backward hook needs a tensor among the outputs, but got {output!r}")
            output = next(iter(output.values() if isinstance(output, dict) else output))
        if output.grad_fn is not None:
            output.grad_fn.register_hook(HookWithModule(self.hook, module))


class HookedCall:
    """One call of a module. It works from copies of the tables, because a hook may add or remove hooks."""

    def __init__(self, module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.module = module
        self.args = args
        self.kwargs = kwargs
        self.output: Any = None
        self.started: set[int] = set()

    def run(self) -> Any:
        try:
            return self._run_all()
        except Exception:
            self._run_always_called()
            raise

    def _run_all(self) -> Any:
        module = self.module
        for key, hook in [*forward_pre.items(), *module._forward_pre_hooks.items()]:
            self._run_pre_hook(key, hook)
        watch = None
        before = [*backward_pre.values(), *module._backward_pre_hooks.values()]
        after = [*backward.values(), *module._backward_hooks.values()]
        if before or after:
            watch = GradientWatch(module, before, after)
            self.args = watch.enter(self.args)
        self.output = module.forward(*self.args, **self.kwargs)
        for key, hook in self._post_hooks():
            self._run_post_hook(key, hook)
        return self.output if watch is None else watch.leave(self.output)

    def _post_hooks(self) -> list[tuple[int, Hook]]:
        return [*forward.items(), *self.module._forward_hooks.items()]

    def _run_pre_hook(self, key: int, hook: Hook) -> None:
        if key not in self.module._forward_pre_hooks_with_kwargs:
            args = hook(self.module, self.args)
            if args is not None:
                self.args = args if isinstance(args, tuple) else (args,)
            return
        both = hook(self.module, self.args, self.kwargs)
        if both is None:
            return
        if not isinstance(both, tuple) or len(both) != 2:
            raise RuntimeError(f"a forward pre-hook with kwargs must return None or (args, kwargs), but got {both!r}")
        self.args, self.kwargs = both

    def _run_post_hook(self, key: int, hook: Hook) -> None:
        self.started.add(key)
        if key in forward_with_kwargs or key in self.module._forward_hooks_with_kwargs:
            output = hook(self.module, self.args, self.kwargs, self.output)
        else:
            output = hook(self.module, self.args, self.output)
        if output is not None:
            self.output = output

    def _run_always_called(self) -> None:
        owed = {*forward_always_called, *self.module._forward_hooks_always_called} - self.started
        for key, hook in self._post_hooks():
            if key not in owed:
                continue
            try:
                self._run_post_hook(key, hook)
            except Exception as error:
                warnings.warn(
                    f"a forward hook with always_call=True raised {error!r}, which gives way to the call's own error",
                    stacklevel=4,
                )
