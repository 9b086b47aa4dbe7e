"""Tracing a fault in a backward pass to the forward line behind it."""

from __future__ import annotations

from rushlight import _C

__all__ = ["detect_anomaly", "set_detect_anomaly"]


def _switch(enabled: bool, check_nan: bool) -> tuple[bool, bool]:
    previous = _C.is_anomaly_enabled(), _C.is_anomaly_check_nan_enabled()
    _C.set_anomaly_enabled(bool(enabled), bool(check_nan))
    return previous


class detect_anomaly:
    """Within it, an error in a backward pass comes after a warning with the traceback of the forward call.

    With `check_nan`, a NaN in any gradient is such an error. Both passes must run within it. It holds for all threads
    and slows every operation, so it is for debugging only.

    >>> x = torch.zeros(1, requires_grad=True)
    >>> with torch.autograd.detect_anomaly():
    ...     (x.sqrt() * 0).backward()
    Traceback (most recent call last):
    RuntimeError: Function 'SqrtBackward0' returned nan values in its 0th output.
    """

    def __init__(self, check_nan: bool = True) -> None:
        self._check_nan = check_nan
        self._previous: list[tuple[bool, bool]] = []

    def __enter__(self) -> None:
        self._previous.append(_switch(True, self._check_nan))

    def __exit__(self, *exception: object) -> None:
        _switch(*self._previous.pop())


class set_detect_anomaly:
    """Turns `detect_anomaly` on or off at once. As a context manager, it restores the earlier setting afterwards."""

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        self._previous = _switch(mode, check_nan)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        _switch(*self._previous)
