"""Averaging a bucket as it is, or in 16 bits."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight import _C, kvstore
from rushlight._C import Tensor
from rushlight.distributed._grad_bucket import GradBucket
from rushlight.futures import Future

__all__ = [
    "allreduce_hook",
    "bf16_compress_hook",
    "bf16_compress_wrapper",
    "fp16_compress_hook",
    "fp16_compress_wrapper",
]

_Hook = Callable[[Any, GradBucket], Future[Tensor]]


def _store_for(hook: _Hook, process_group: Any, own: _C._KVStore) -> _C._KVStore:
    """The store that does what one of these hooks does. `own` is the model's."""
    store = own if process_group is None else _C._KVStore.of_group(kvstore._group_or_default(process_group)._native)
    dtype = _COMPRESSIONS[hook]
    return store if dtype is None else store.compressing(dtype)


def _average(hook: _Hook, process_group: Any, bucket: GradBucket) -> Future[Tensor]:
    store, values = _store_for(hook, process_group, bucket._store), bucket.buffer()
    # Before the sum, which could overflow in 16 bits.
    exchange = store.pushpull(f"bucket.{bucket.index()}", values.div_(store.size))

    def wait() -> Tensor:
        exchange.wait()
        return values

    return Future._after(wait)


def allreduce_hook(process_group: Any, bucket: GradBucket) -> Future[Tensor]:
    """Averages the bucket over `process_group`, or if that is None over the model's ranks."""
    return _average(allreduce_hook, process_group, bucket)


def fp16_compress_hook(process_group: Any, bucket: GradBucket) -> Future[Tensor]:
    """As `allreduce_hook`, but the values travel as float16."""
    return _average(fp16_compress_hook, process_group, bucket)


def bf16_compress_hook(process_group: Any, bucket: GradBucket) -> Future[Tensor]:
    """As `allreduce_hook`, but the values travel as bfloat16."""
    return _average(bf16_compress_hook, process_group, bucket)


_COMPRESSIONS: dict[_Hook, _C.dtype | None] = {
    allreduce_hook: None,
    fp16_compress_hook: _C.float16,
    bf16_compress_hook: _C.bfloat16,
}


def _narrowing(hook: _Hook, dtype: _C.dtype) -> _Hook:
    def narrowing_hook(state: Any, bucket: GradBucket) -> Future[Tensor]:
        wide = bucket.buffer()
        if wide.is_complex():
            return hook(state, bucket)
        bucket.set_buffer(wide.to(dtype))
        return hook(state, bucket).then(lambda done: wide.copy_(done.value()))

    return narrowing_hook


def fp16_compress_wrapper(hook: _Hook) -> _Hook:
    """A hook that gives `hook` the bucket in float16, and widens its result."""
    return _narrowing(hook, _C.float16)


def bf16_compress_wrapper(hook: _Hook) -> _Hook:
    """A hook that gives `hook` the bucket in bfloat16, and widens its result."""
    return _narrowing(hook, _C.bfloat16)
