"""The state of every random stream that a training run is likely to draw from, in a form that a checkpoint can hold."""

from __future__ import annotations

import random
from collections.abc import Iterator
from typing import Any

import numpy as np

from rushlight import _C, cuda
from rushlight._gpu import devices_in_use


def parts_of(data: Any) -> list[Any]:
    """A data loader with its dataset and samplers, or whatever takes their place."""
    found = [data, *(getattr(data, name, None) for name in ("dataset", "sampler", "batch_sampler"))]
    found.append(getattr(found[-1], "sampler", None))
    return list({id(part): part for part in found if part is not None}.values())


def _generators(sources: list[Any]) -> list[_C.Generator]:
    own = [getattr(part, "generator", None) for data in sources for part in parts_of(data)]
    return [_C.default_generator, *(generator for generator in own if isinstance(generator, _C.Generator))]


def capture(sources: list[Any]) -> dict[str, Any]:
    """Of Rushlight, Python and NumPy, and of the generators of the data loaders among `sources`."""
    name, keys, *rest = np.random.get_state()
    return {
        "rushlight": [generator.get_state() for generator in _generators(sources)],
        "cuda": {index: cuda.get_rng_state(index) for index in devices_in_use()},
        "python": random.getstate(),
        "numpy": (name, np.asarray(keys).tolist(), *rest),
    }


def restore(state: dict[str, Any], sources: list[Any]) -> None:
    generators = _generators(sources)
    if len(generators) != len(state["rushlight"]):
        raise ValueError("the data loaders do not have the same generators as those of the run that was saved")
    for generator, saved in zip(generators, state["rushlight"], strict=True):
        generator.set_state(saved)
    for index, saved in state.get("cuda", {}).items():
        if index in devices_in_use():
            cuda.set_rng_state(saved, index)
    random.setstate(state["python"])
    np.random.set_state(state["numpy"])


class Trail:
    """The default generator's state before each batch of an epoch was fetched.

    A sampler or a shuffling stream may draw from it as it goes, between the draws of dropout, which a replay lacks.
    """

    def __init__(self) -> None:
        self._states = bytearray()

    def follow(self, batches: Iterator[Any]) -> Iterator[Any]:
        while True:
            state = _C.default_generator.get_state()
            try:
                batch = next(batches)
            except StopIteration:
                return
            self._states.extend(state.tolist())
            yield batch

    def replay(self, batches: Iterator[Any], count: int) -> int:
        """Passes over `count` batches, and returns how many there were."""
        states = self.state_dict()["states"]
        for done in range(count):
            _C.default_generator.set_state(states[done])
            try:
                next(batches)
            except StopIteration:
                return done
        return count

    def state_dict(self) -> dict[str, Any]:
        states = np.array(self._states, np.uint8).reshape(-1, len(_C.default_generator.get_state()))
        return {"states": _C.from_numpy(states)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._states = bytearray(state["states"].numpy())
