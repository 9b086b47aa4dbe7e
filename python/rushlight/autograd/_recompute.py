"""A stretch of a forward pass whose saved tensors are dropped, and made again when a backward pass first asks.

The graph is recorded as usual, but holds an empty slot for each saved tensor. A second run of the function saves the
same tensors in the same order, and they fill the slots.
"""

from __future__ import annotations

import contextlib
import os
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from rushlight._C import Tensor, ops
from rushlight.amp import autocast_mode
from rushlight.autograd.function import Function, FunctionCtx
from rushlight.autograd.grad_mode import enable_grad
from rushlight.autograd.graph import saved_tensors_hooks
from rushlight.random import _restore, _states


class CheckpointError(RuntimeError):
    """A checkpointed function did not do the same when it was run again."""


class _Complete(BaseException):
    """Ends a second run once every slot is full. It is no Exception, so that the function does not catch it."""


class Circumstances:
    """What a second run needs to be like the first: autocast's settings, and if asked, the random streams."""

    def __init__(self, preserve_rng_state: bool) -> None:
        self._rng_states = _states() if preserve_rng_state else []
        self._autocast = autocast_mode._Settings.current()

    @contextlib.contextmanager
    def replaying(self) -> Iterator[None]:
        """Records operations, and draws the same numbers again without moving the program's own stream."""
        current = _states() if self._rng_states else []
        try:
            _restore(self._rng_states)
            with enable_grad(), self._autocast.applied():
                yield
        finally:
            _restore(current)


def _map_leaves(change: Callable[[Any], Any], value: Any) -> Any:
    """Rebuilds plain lists, tuples and dicts. Any other object is a leaf."""
    if type(value) in (list, tuple):
        return type(value)(_map_leaves(change, item) for item in value)
    if type(value) is dict:
        return {key: _map_leaves(change, item) for key, item in value.items()}
    return change(value)


def distinct_tensors(arguments: Any) -> list[Tensor]:
    found: dict[int, Tensor] = {}
    _map_leaves(lambda value: isinstance(value, Tensor) and found.setdefault(id(value), value), arguments)
    return list(found.values())


class _Hole(int):
    """The number of the tensor that belongs here."""


class Arguments:
    """A call's arguments without their `distinct_tensors`. A tensor that is passed twice comes back as one object."""

    def __init__(self, arguments: Any) -> None:
        holes = {id(tensor): _Hole(index) for index, tensor in enumerate(distinct_tensors(arguments))}
        self._arguments = _map_leaves(lambda value: holes.get(id(value), value), arguments)

    def filled(self, tensors: Any) -> Any:
        return _map_leaves(lambda value: tensors[value] if isinstance(value, _Hole) else value, self._arguments)


def cut_off(tensors: tuple[Tensor, ...]) -> list[Tensor]:
    """The same tensors as leaves, so that a second run leaves no trace in the first one's graph."""
    return [tensor.detach().requires_grad_() if tensor.requires_grad else tensor for tensor in tensors]


class CheckpointInputs(Function):
    """A node that only saves. Through it, inputs get the check for later writes, and reach any enclosing hooks."""

    @staticmethod
    def forward(ctx: FunctionCtx, anchor: Tensor, *tensors: Tensor) -> Tensor:
        ctx.save_for_backward(*tensors)
        return anchor.detach()


def _caller() -> str:
    import traceback

    package = os.path.dirname(os.path.dirname(__file__)) + os.sep
    frame, line = next(
        entry for entry in traceback.walk_stack(None) if not entry[0].f_code.co_filename.startswith(package)
    )
    return f"{frame.f_code.co_filename}:{line}"


class _Slot:
    __slots__ = ("__weakref__", "tensor", "version")

    def __init__(self) -> None:
        self.tensor: Tensor | None = None
        self.version = 0


class Region:
    """One checkpointed call. The graph owns it through its slots."""

    def __init__(
        self,
        function: Callable[..., Any],
        context: contextlib.AbstractContextManager[Any],
        *,
        preserve_rng_state: bool,
        compares: bool,
        debug: bool,
        stops_early: bool,
    ) -> None:
        self._function, self._context = function, context
        self._compares, self._debug, self._stops_early = compares, debug, stops_early
        self._circumstances = Circumstances(preserve_rng_state)
        self._slots: list[weakref.ref[_Slot]] = []
        self._forms: list[tuple[Any, ...]] = []
        self._lines: list[str] = []
        self._leaves: dict[int, tuple[weakref.ref[Tensor], int]] = {}
        self._is_recorded = False

    def record(self, args: tuple[Any, ...], kwargs: dict[str, Any], context: Any) -> Any:
        """The first run."""
        self._arguments, tensors = Arguments((args, kwargs)), distinct_tensors((args, kwargs))
        self._inputs = CheckpointInputs.apply(ops.empty(0, requires_grad=True), *tensors).grad_fn
        with saved_tensors_hooks(self._pack, self._unpack), context:
            result = self._function(*args, **kwargs)
        self._is_recorded = True
        return result

    def _pack(self, tensor: Tensor) -> _Slot:
        slot = _Slot()
        self._slots.append(weakref.ref(slot))
        self._forms.append((tensor.shape, tensor.dtype, tensor.device))
        if self._debug:
            self._lines.append(_caller())
        root = tensor if tensor._base is None else tensor._base
        if root.requires_grad and root.is_leaf:
            self._leaves[id(root)] = weakref.ref(root), root._version
        return slot

    def _unpack(self, slot: _Slot) -> Tensor:
        if slot.tensor is None:
            self._run_again()
        tensor, slot.tensor = slot.tensor, None
        assert tensor is not None
        _check_unchanged(tensor, slot.version)
        return tensor

    def _run_again(self) -> None:
        # Weights are not among the arguments, and new ones would give the gradient of another function.
        leaves = {key: leaf for key, (reference, _) in self._leaves.items() if (leaf := reference()) is not None}
        for key, leaf in leaves.items():
            _check_unchanged(leaf, self._leaves[key][1])
        args, kwargs = self._arguments.filled(cut_off(self._inputs.saved_tensors))
        # A backward pass inside the function gets here before the first run has ended.
        stops = self._stops_early or not self._is_recorded
        count = 0

        def fill(tensor: Tensor) -> Tensor:
            nonlocal count
            if count < len(self._slots):
                self._compare(count, tensor)
                if (slot := self._slots[count]()) is not None:
                    slot.tensor, slot.version = tensor.detach(), tensor._version
            count += 1
            if stops and count >= len(self._slots):
                raise _Complete
            return tensor

        with contextlib.suppress(_Complete), self._circumstances.replaying(), self._context:
            with saved_tensors_hooks(fill, Tensor.detach):
                self._function(*args, **kwargs)
        if count < len(self._slots) or (count > len(self._slots) and not stops):
            raise self._difference(f"it saved {len(self._slots)} tensors at first, and then {count}")
        # The function may itself write to a weight, as an embedding with max_norm does.
        self._leaves.update((key, (weakref.ref(leaf), leaf._version)) for key, leaf in leaves.items())

    def _compare(self, index: int, tensor: Tensor) -> None:
        form = tensor.shape, tensor.dtype, tensor.device
        if self._compares and form != self._forms[index]:
            first, second = (
                f"{dtype} {list(shape)} on {device}" for shape, dtype, device in (self._forms[index], form)
            )
            where = f", at {_caller()}" if self._debug else ""
            raise self._difference(f"saved tensor {index} was {first} at first, and then {second}{where}")

    def _difference(self, detail: str) -> CheckpointError:
        for slot in filter(None, (reference() for reference in self._slots)):
            slot.tensor = None
        lines = "".join(f"\n  {index}: {line}" for index, line in enumerate(self._lines))
        return CheckpointError(
            f"checkpoint: the recomputation differs from the forward pass: {detail}. The function must not depend on "
            "state that changes between the two. "
            + (f"The forward pass saved its tensors at:{lines}" if self._debug else "Pass debug=True to see the lines.")
        )


def _check_unchanged(tensor: Tensor, version: int) -> None:
    if tensor._version != version:
        raise RuntimeError(
            f"checkpoint: a {tensor.dtype} tensor of shape {list(tensor.shape)} that the backward pass needs has been "
            f"modified by an inplace operation: it was saved at version {version} and is at version {tensor._version}"
        )
