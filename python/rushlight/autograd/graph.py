"""The recorded graph, and how it keeps the tensors that it saves."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight import _C
from rushlight._C import Tensor

__all__ = ["Node", "save_on_cpu", "saved_tensors_hooks"]

Node = _C._Node


class saved_tensors_hooks:
    """Within it, the graph keeps `pack_hook(tensor)` in place of each tensor that an operator or a Function saves.

    A backward pass gets the tensor from `unpack_hook(packed)`, whenever it runs. Only the current thread's innermost
    pair applies. A pack hook that keeps the tensor inside another object should keep `tensor.detach()`, or the graph
    holds itself alive until a backward pass frees it.

    >>> x = torch.tensor([1.0, 2.0], requires_grad=True)
    >>> with torch.autograd.graph.saved_tensors_hooks(torch.Tensor.bfloat16, torch.Tensor.float):
    ...     loss = (x * x).sum()
    >>> torch.autograd.grad(loss, x)
    (tensor([2., 4.]),)
    """

    def __init__(self, pack_hook: Callable[[Tensor], Any], unpack_hook: Callable[[Any], Tensor]) -> None:
        if not (callable(pack_hook) and callable(unpack_hook)):
            raise TypeError(f"saved_tensors_hooks: expected two functions, but got {pack_hook!r} and {unpack_hook!r}")
        self.pack_hook = pack_hook
        self.unpack_hook = unpack_hook

    def __enter__(self) -> None:
        _C._push_saved_tensors_hooks(self.pack_hook, self.unpack_hook)

    def __exit__(self, *exception: object) -> None:
        _C._pop_saved_tensors_hooks()


class save_on_cpu(saved_tensors_hooks):
    """Within it, saved tensors wait on the CPU, and return to their device for the backward pass.

    `pin_memory` and `device_type` are hints for copies to an accelerator, and change nothing without one.
    """

    def __init__(self, pin_memory: bool = False, device_type: str = "cuda") -> None:
        # The graph itself moves an unpacked tensor to the device of the saved one.
        super().__init__(Tensor.cpu, Tensor.detach)
