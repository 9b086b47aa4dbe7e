"""Regions in which products run in 16 bits and losses in float32, on the current thread."""

from __future__ import annotations

import contextlib
import functools
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any, Self, TypeVar, cast

from rushlight import _C
from rushlight._C import Tensor
from rushlight._gpu import device_count

__all__ = [
    "autocast",
    "get_autocast_cpu_dtype",
    "get_autocast_dtype",
    "get_autocast_gpu_dtype",
    "is_autocast_cpu_enabled",
    "is_autocast_enabled",
    "set_autocast_dtype",
    "set_autocast_enabled",
]

_Function = TypeVar("_Function", bound=Callable[..., Any])

_DEVICES = ("cpu", "cuda")
# Programs name these in regions that they turn off. No tensor can be on one.
_ABSENT_DEVICES = ("hpu", "mps", "xla", "xpu")


def is_autocast_available(device_type: str) -> bool:
    """Whether `autocast` knows this type of device."""
    return device_type in _DEVICES + _ABSENT_DEVICES


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    """Whether autocast is on for this type of device."""
    return device_type not in _ABSENT_DEVICES and _C._is_autocast_enabled(device_type)


def get_autocast_dtype(device_type: str) -> _C.dtype:
    """The 16-bit dtype that autocast uses, or would use, on this type of device."""
    return _C.float16 if device_type in _ABSENT_DEVICES else _C._get_autocast_dtype(device_type)


def set_autocast_enabled(device_type: str | bool, enabled: bool | None = None) -> None:
    """Turns autocast on or off for a type of device. Given only a bool, it does so for "cuda"."""
    if isinstance(device_type, bool):
        _C._set_autocast_enabled("cuda", device_type)
    elif enabled is None:
        raise TypeError("set_autocast_enabled: the required argument 'enabled' is missing")
    else:
        _C._set_autocast_enabled(device_type, enabled)


def set_autocast_dtype(device_type: str, dtype: _C.dtype) -> None:
    """Sets the 16-bit dtype that autocast uses on this type of device."""
    _C._set_autocast_dtype(device_type, dtype)


def is_autocast_cpu_enabled() -> bool:
    """`is_autocast_enabled("cpu")`."""
    return is_autocast_enabled("cpu")


def get_autocast_cpu_dtype() -> _C.dtype:
    """`get_autocast_dtype("cpu")`."""
    return get_autocast_dtype("cpu")


def get_autocast_gpu_dtype() -> _C.dtype:
    """`get_autocast_dtype("cuda")`."""
    return get_autocast_dtype("cuda")


class _Regions(threading.local):
    def __init__(self) -> None:
        self.outer: list[_Settings] = []


_regions = _Regions()


class _Settings:
    """All of a thread's settings."""

    def __init__(self, devices: dict[str, tuple[bool, _C.dtype]], is_caching: bool) -> None:
        self.devices, self.is_caching = devices, is_caching

    @staticmethod
    def current() -> _Settings:
        devices = {device: (is_autocast_enabled(device), get_autocast_dtype(device)) for device in _DEVICES}
        return _Settings(devices, _C.is_autocast_cache_enabled())

    def _set(self) -> None:
        for device, (enabled, dtype) in self.devices.items():
            _C._set_autocast_enabled(device, enabled)
            _C._set_autocast_dtype(device, dtype)
        _C.set_autocast_cache_enabled(self.is_caching)

    def enter(self) -> None:
        _regions.outer.append(self.current())
        self._set()

    @staticmethod
    def leave() -> None:
        _regions.outer.pop()._set()
        if not _regions.outer:
            _C.clear_autocast_cache()

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        self.enter()
        try:
            yield
        finally:
            self.leave()


class autocast:
    """Within it, products, convolutions and attention on `device_type` run in `dtype`, and losses in float32.

    Other operators follow their inputs, and float64 tensors, in-place forms and `out=` are left alone. It is a context
    manager and a decorator. `cache_enabled` converts each weight once for the whole region.

    >>> with torch.autocast("cpu"):
    ...     (torch.ones(2, 2) @ torch.ones(2, 2)).dtype
    rushlight.bfloat16
    """

    def __init__(
        self, device_type: str, dtype: _C.dtype | None = None, enabled: bool = True, cache_enabled: bool | None = None
    ) -> None:
        if not isinstance(device_type, str):
            raise ValueError(f"autocast: expected device_type to be a string, but got {type(device_type).__name__}")
        self.device = device_type.partition(":")[0]
        if not is_autocast_available(self.device):
            raise RuntimeError(f"autocast: unsupported device_type {device_type!r}")
        self.fast_dtype = get_autocast_dtype(self.device) if dtype is None else dtype
        if enabled and self.device != "cpu" and not (self.device == "cuda" and device_count()):
            warnings.warn(f"autocast is turned off: no {self.device} device is available", stacklevel=2)
            enabled = False
        if enabled and self.fast_dtype not in (_C.bfloat16, _C.float16):
            warnings.warn(f"autocast is turned off: it supports bfloat16 and float16, not {dtype}", stacklevel=2)
            enabled = False
        self._enabled, self._cache_enabled = bool(enabled), cache_enabled

    def __enter__(self) -> Self:
        settings = _Settings.current()
        if self.device in _DEVICES:
            settings.devices[self.device] = self._enabled, self.fast_dtype
        if self._cache_enabled is not None:
            settings.is_caching = self._cache_enabled
        settings.enter()
        return self

    def __exit__(self, *exception: object) -> None:
        _Settings.leave()

    def __call__(self, function: _Function) -> _Function:
        @functools.wraps(function)
        def within(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        return cast(_Function, within)


def _converted(value: Any, device_type: str, dtype: _C.dtype) -> Any:
    if isinstance(value, Tensor):
        is_eligible = value.is_floating_point() and value.dtype != _C.float64 and value.device.type == device_type
        return value.to(dtype) if is_eligible else value
    if type(value) in (list, tuple):
        return type(value)(_converted(item, device_type, dtype) for item in value)
    if isinstance(value, dict):
        return {key: _converted(item, device_type, dtype) for key, item in value.items()}
    return value


def custom_fwd(fwd: Any = None, *, device_type: str, cast_inputs: _C.dtype | None = None) -> Any:
    """Decorates a `Function`'s forward. With `cast_inputs`, under autocast it gets that dtype, and autocast is off."""
    if fwd is None:
        return functools.partial(custom_fwd, device_type=device_type, cast_inputs=cast_inputs)

    @functools.wraps(fwd)
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        converts = cast_inputs is not None and is_autocast_enabled(device_type)
        if cast_inputs is not None and converts:
            args, kwargs = _converted((args, kwargs), device_type, cast_inputs)
        with autocast(device_type, enabled=False) if converts else contextlib.nullcontext():
            ctx._autocast_settings = _Settings.current()
            return fwd(ctx, *args, **kwargs)

    return forward


def custom_bwd(bwd: Any = None, *, device_type: str) -> Any:
    """Decorates a `Function`'s backward, which then runs with the settings of the forward that `custom_fwd` made."""
    if bwd is None:
        return functools.partial(custom_bwd, device_type=device_type)

    @functools.wraps(bwd)
    def backward(ctx: Any, *grads: Any) -> Any:
        with ctx._autocast_settings.applied():
            return bwd(ctx, *grads)

    return backward
