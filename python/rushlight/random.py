"""The seed and state of the generator that operators use by default.

A seed gives the same numbers at any thread count and on any processor, but not those that PyTorch gives for it.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator

from rushlight._C import Generator, Tensor, default_generator

__all__ = ["get_rng_state", "initial_seed", "manual_seed", "seed", "set_rng_state"]


def manual_seed(seed: int) -> Generator:
    """Starts the stream of this seed, and returns the default generator."""
    return default_generator.manual_seed(int(seed))


def seed() -> int:
    """Starts the stream of an unpredictable seed, and returns that."""
    return default_generator.seed()


def initial_seed() -> int:
    """The seed of the current stream."""
    return default_generator.initial_seed()


def get_rng_state() -> Tensor:
    """The seed and the place in its stream, as a tensor of bytes."""
    return default_generator.get_state()


def set_rng_state(new_state: Tensor) -> None:
    """Returns to a state that `get_rng_state` gave."""
    default_generator.set_state(new_state)


@contextlib.contextmanager
def fork_rng(
    devices: Iterable[object] | None = None, enabled: bool = True, *, device_type: str | None = None
) -> Iterator[None]:
    """A block after which the default generator is back in the state that it had before.

    `devices` and `device_type` name accelerators whose generators are restored too. There are none.
    """
    if not enabled:
        yield
        return
    if accelerators := list(devices or ()):
        raise RuntimeError(f"fork_rng: only the CPU has a generator, but got the devices {accelerators}")
    state = get_rng_state()
    try:
        yield
    finally:
        set_rng_state(state)
