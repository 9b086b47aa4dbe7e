"""The seed and state of the generator that operators use by default.

A seed gives the same numbers at any thread count and on any processor, but not those that PyTorch gives for it.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator

from rushlight import cuda
from rushlight._C import Generator, Tensor, default_generator
from rushlight._gpu import DeviceLike, devices_in_use

__all__ = ["get_rng_state", "initial_seed", "manual_seed", "seed", "set_rng_state"]


def manual_seed(seed: int) -> Generator:
    """Starts the stream of this seed on every device, and returns the CPU's default generator."""
    cuda.manual_seed_all(seed)
    return default_generator.manual_seed(int(seed))


def seed() -> int:
    """Starts the stream of an unpredictable seed on every device, and returns that."""
    return manual_seed(default_generator.seed()).initial_seed()


def initial_seed() -> int:
    """The seed of the current stream."""
    return default_generator.initial_seed()


def get_rng_state() -> Tensor:
    """The seed and the place in its stream, as a tensor of bytes."""
    return default_generator.get_state()


def set_rng_state(new_state: Tensor) -> None:
    """Returns to a state that `get_rng_state` gave."""
    default_generator.set_state(new_state)


def _states(devices: Iterable[DeviceLike] | None = None) -> list[tuple[Generator, Tensor]]:
    """The default generators of the CPU and of these GPUs, or of those in use, each with its state."""
    gpus = map(cuda.random._generator, devices_in_use() if devices is None else devices)
    return [(generator, generator.get_state()) for generator in (default_generator, *gpus)]


def _restore(states: list[tuple[Generator, Tensor]]) -> None:
    for generator, state in states:
        generator.set_state(state)


@contextlib.contextmanager
def fork_rng(
    devices: Iterable[DeviceLike] | None = None, enabled: bool = True, *, device_type: str | None = None
) -> Iterator[None]:
    """A block after which the default generators are back in the states that they had before.

    `devices` names the GPUs whose generators are restored beside the CPU's. By default those are all of them.
    """
    states = _states(range(cuda.device_count()) if devices is None else devices) if enabled else []
    try:
        yield
    finally:
        _restore(states)
