"""Settings of the process that permit or demand something of kernels.

On the CPU, every kernel repeats its result on the same inputs and threads, and float32 products keep all of their
precision. So these settings only affect a GPU.
"""

from __future__ import annotations

from rushlight import _gpu

__all__ = [
    "are_deterministic_algorithms_enabled",
    "get_deterministic_debug_mode",
    "get_float32_matmul_precision",
    "get_num_interop_threads",
    "is_deterministic_algorithms_warn_only_enabled",
    "set_deterministic_debug_mode",
    "set_float32_matmul_precision",
    "set_flush_denormal",
    "set_num_interop_threads",
    "use_deterministic_algorithms",
]

_DEBUG_MODES = ("default", "warn", "error")
_PRECISIONS = ("highest", "high", "medium")

_is_deterministic = False
_only_warns = False
_precision = "highest"
_interop_threads = 1


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Asks that the same inputs always give the same results, which on the CPU they do in any case."""
    global _is_deterministic, _only_warns
    if not (isinstance(mode, bool) and isinstance(warn_only, bool)):
        raise TypeError(f"use_deterministic_algorithms: expected bools, but got {mode!r} and {warn_only!r}")
    _is_deterministic, _only_warns = mode, warn_only
    _gpu.set_switch("deterministic", mode)


def are_deterministic_algorithms_enabled() -> bool:
    """The `mode` that `use_deterministic_algorithms` was last given."""
    return _is_deterministic


def is_deterministic_algorithms_warn_only_enabled() -> bool:
    """The `warn_only` that `use_deterministic_algorithms` was last given."""
    return _only_warns


def set_deterministic_debug_mode(debug_mode: int | str) -> None:
    """As `use_deterministic_algorithms`: 0 or 'default' is off, 1 or 'warn' only warns, and 2 or 'error' is on."""
    if not isinstance(debug_mode, int | str):
        raise TypeError(f"the debug mode must be an int or a str, not {type(debug_mode).__name__}")
    if debug_mode not in (0, 1, 2, *_DEBUG_MODES):
        raise RuntimeError(f"the debug mode must be 0, 1, 2 or one of {_DEBUG_MODES}, but got {debug_mode!r}")
    level = _DEBUG_MODES.index(debug_mode) if isinstance(debug_mode, str) else debug_mode
    use_deterministic_algorithms(level > 0, warn_only=level == 1)


def get_deterministic_debug_mode() -> int:
    """The number that `set_deterministic_debug_mode` has for the present setting."""
    return (1 if _only_warns else 2) if _is_deterministic else 0


def set_float32_matmul_precision(precision: str) -> None:
    """Permits float32 products to lose precision for speed, if 'high' or 'medium'. On the CPU they never do."""
    global _precision
    if precision not in _PRECISIONS:
        raise RuntimeError(f"the precision must be one of {_PRECISIONS}, but got {precision!r}")
    _precision = precision
    _gpu.set_switch("matmul.allow_tf32", precision != "highest")


def get_float32_matmul_precision() -> str:
    """What `set_float32_matmul_precision` was last given."""
    return _precision


def set_num_interop_threads(count: int, /) -> None:
    """Limits the threads that run operators side by side. Rushlight starts none for that."""
    global _interop_threads
    if not isinstance(count, int) or count < 1:
        raise RuntimeError(f"set_num_interop_threads: expected a positive integer, but got {count!r}")
    _interop_threads = count


def get_num_interop_threads() -> int:
    """What `set_num_interop_threads` was last given."""
    return _interop_threads


def set_flush_denormal(mode: bool, /) -> bool:
    """Whether subnormal numbers now behave as asked. Rushlight always keeps them."""
    return not mode
