"""Each GPU's default generator. A seed gives the same counters there as on the CPU, and not PyTorch's numbers."""

from __future__ import annotations

from collections.abc import Iterable

from rushlight import _gpu
from rushlight._C import Generator, Tensor
from rushlight._gpu import DeviceLike, device_count, index_of, usable

__all__ = [
    "get_rng_state",
    "get_rng_state_all",
    "initial_seed",
    "manual_seed",
    "manual_seed_all",
    "seed",
    "seed_all",
    "set_rng_state",
    "set_rng_state_all",
]


def _generator(device: DeviceLike) -> Generator:
    index = index_of(device)
    usable().check_device(index)
    generator: Generator = usable().default_generator(index)
    return generator


def manual_seed(seed: int) -> None:
    """Seeds the current GPU's generator. Without a GPU it does nothing."""
    # Neither this nor the next starts the driver, which a forked child could then not use.
    if (backend := _gpu.backend) is not None:
        backend.default_generator(backend.current_device()).manual_seed(int(seed))


def manual_seed_all(seed: int) -> None:
    """Seeds every GPU's generator. Without a GPU it does nothing."""
    if _gpu.backend is not None:
        _gpu.backend.seed_all(Generator().manual_seed(int(seed)).initial_seed())


def seed() -> None:
    """Gives the current GPU's generator an unpredictable seed. Without a GPU it does nothing."""
    manual_seed(Generator().seed())


def seed_all() -> None:
    """Gives every GPU's generator the same unpredictable seed. Without a GPU it does nothing."""
    manual_seed_all(Generator().seed())


def initial_seed() -> int:
    """The seed of the current GPU's generator."""
    return _generator(None).initial_seed()


def get_rng_state(device: DeviceLike = "cuda") -> Tensor:
    """The seed and the place in its stream, as a tensor of bytes on the CPU."""
    return _generator(device).get_state()


def set_rng_state(new_state: Tensor, device: DeviceLike = "cuda") -> None:
    """Returns to a state that `get_rng_state` gave."""
    _generator(device).set_state(new_state)


def get_rng_state_all() -> list[Tensor]:
    """The state of each GPU's generator."""
    return [get_rng_state(index) for index in range(device_count())]


def set_rng_state_all(new_states: Iterable[Tensor]) -> None:
    """Returns to the states that `get_rng_state_all` gave."""
    for index, state in enumerate(new_states):
        set_rng_state(state, index)
